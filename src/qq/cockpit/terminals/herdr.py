"""herdr, through its socket: one JSON line each way, one request to a connection."""

import json
import os
import socket
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from qq.cockpit.terminals.base import HISTORY_LINES, Pane
from qq.core import programs
from qq.core.errors import Outcome, QQError


class Herdr:
    name = "herdr"

    def __init__(self, address: str) -> None:
        self.address = address

    def _request(self, method: str, **params: Any) -> Any:
        request = {"id": f"qq-{os.urandom(4).hex()}", "method": method, "params": params}
        try:
            with socket.socket(socket.AF_UNIX) as connection:
                connection.settimeout(30)
                connection.connect(self.address)
                connection.sendall(json.dumps(request).encode() + b"\n")
                with connection.makefile("rb") as lines:
                    reply = json.loads(lines.readline())
        except (OSError, ValueError) as error:
            message = f"herdr does not answer at {self.address} ({error}). Is it running?"
            raise QQError(message, Outcome.FAILED) from None
        if "error" in reply:
            raise QQError(f"herdr refused {method}: {reply['error']['message']}", Outcome.FAILED)
        return reply["result"]

    def caller(self) -> str | None:
        """Returns the caller's pane by today's id, which changes when it moves to another space."""
        first_id = os.environ.get("HERDR_ACTIVE_PANE_ID") or os.environ.get("HERDR_PANE_ID")
        if not first_id:
            return None
        current = self._request("pane.current", caller_pane_id=first_id)
        return str(current["pane"]["pane_id"])

    def panes(self) -> list[Pane]:
        snapshot = self._request("session.snapshot")["snapshot"]
        spaces = {space["workspace_id"]: space for space in snapshot["workspaces"]}
        names = {agent["pane_id"]: agent.get("name") for agent in snapshot["agents"]}
        found = []
        for pane in snapshot["panes"]:
            id = pane["pane_id"]
            space = spaces[pane["workspace_id"]]
            try:
                running = self._request("pane.process_info", pane_id=id)["process_info"]
            except QQError:
                continue  # closed since the snapshot
            found.append(
                Pane(
                    id=id,
                    tab=pane["tab_id"],
                    space=pane["workspace_id"],
                    space_name=space["label"],
                    home=space.get("tokens", {}).get("qq_home", ""),
                    name=names.get(id) or pane.get("label") or "",
                    folder=pane.get("foreground_cwd") or pane.get("cwd") or "",
                    pid=running.get("shell_pid") or 0,
                    focused=id == snapshot.get("focused_pane_id"),
                    agent=pane.get("agent") or "",
                    status=pane["agent_status"],
                )
            )
        return found

    def open_space(self, name: str, folder: Path, home: str) -> str:
        made = self._request("workspace.create", cwd=str(folder), label=name, focus=False)
        space: str = made["workspace"]["workspace_id"]
        tokens = {"qq_home": home}
        self._request("workspace.report_metadata", workspace_id=space, source="qq", tokens=tokens)
        return space

    def open_tab(self, space: str, name: str, folder: Path, argv: Sequence[str]) -> str:
        # A layout is the one request that starts an argv. The others start a shell.
        root = {"type": "pane", "label": name, "cwd": str(folder), "command": list(argv)}
        made = self._request(
            "layout.apply", workspace_id=space, tab_label=name, root=root, focus=False
        )
        return str(made["layout"]["root"]["pane_id"])

    def split(self, beside: Pane, folder: Path, argv: Sequence[str]) -> str:
        pane = self.open_tab(beside.space, "qq", folder, argv)
        try:
            return self.pull(pane, beside)
        except QQError:
            self.close(pane)
            raise

    def pull(self, pane: str, beside: Pane) -> str:
        to = {"type": "tab", "tab_id": beside.tab, "target_pane_id": beside.id, "split": "right"}
        # herdr moves nothing into or out of a zoomed tab.
        for zoomed in (None, beside.id, pane):
            if zoomed:
                self._request("pane.zoom", pane_id=zoomed, mode="off")
            reply = self._request("pane.move", pane_id=pane, destination=to, focus=False)
            moved = reply["move_result"]
            if moved["changed"]:
                return str(moved["pane"]["pane_id"])
        raise QQError(f"herdr did not move pane {pane}: {moved.get('reason')}.", Outcome.FAILED)

    def focus(self, pane: str) -> None:
        self._request("pane.focus", pane_id=pane)

    def focus_space(self, space: str) -> None:
        self._request("workspace.focus", workspace_id=space)

    def attach_command(self, space: str) -> list[str]:
        if os.environ.get("HERDR_SOCKET_PATH"):
            return []
        return [str(programs.require("herdr"))]

    def read(self, pane: str) -> str:
        found = self._request(
            "pane.read", pane_id=pane, source="recent_unwrapped", lines=HISTORY_LINES
        )
        return str(found["read"]["text"])

    def submit(self, pane: str, text: str) -> None:
        self._request("agent.prompt", target=pane, text=text)

    def close(self, pane: str) -> None:
        self._request("pane.close", pane_id=pane)

    def notify(self, text: str) -> None:
        self._request("notification.show", title="qq", body=text)


def running() -> Herdr | None:
    """Returns herdr's default session, if it answers."""
    config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    herdr = Herdr(str(config / "herdr" / "herdr.sock"))
    with suppress(QQError):
        herdr._request("ping")
        return herdr
    return None
