"""tmux 3.2 or later."""

import os
from collections.abc import Sequence
from pathlib import Path

from qq.cockpit.terminals.base import HISTORY, Pane
from qq.core import process, programs
from qq.core.errors import Outcome, QQError

_FIELDS = (
    "pane_id", "window_id", "session_id", "session_name", "@qq_home", "@qq_name",
    "pane_current_path", "pane_pid", "pane_dead", "pane_active", "window_active",
    "window_bell_flag", "session_attached", "session_activity",
)  # fmt: skip
_NO_SERVER = (b"no server running", b"No such file or directory", b"no current target")
# A server keeps the environment it was started in, and would put every later Pi in one trace.
_TRACE = ("QQ_TRACE_ID", "PI_ROOT_SPAN_ID", "PI_PARENT_SPAN_ID")


class Tmux:
    name = "tmux"

    def __init__(self) -> None:
        self.address = os.environ.get("TMUX", "").rsplit(",", 1)[0]

    def caller(self) -> str | None:
        return os.environ.get("TMUX_PANE") if self.address else None

    def _run(
        self,
        *commands: Sequence[str],
        folder: Path | None = None,
        stdin: bytes = b"",
        check: bool = True,
    ) -> process.Finished:
        """A new pane starts in `folder`. Given as `-c`, it would be read as a format."""
        argv: list[str | Path] = [programs.require("tmux"), "-u"]
        for command in commands:
            # tmux takes a `;` at the end of any argument for the end of a command.
            argv += [*(f"{a[:-1]}\\;" if a.endswith(";") else a for a in command), ";"]
        env = {name: value for name, value in os.environ.items() if name not in _TRACE}
        return process.run(argv[:-1], cwd=folder, env=env, stdin=stdin, check=check, timeout=30)

    def _create(self, command: str, folder: Path, argv: Sequence[str], *where: str) -> str:
        made = self._run([command, "-dPF", "#{pane_id}", *where, "--", *argv], folder=folder)
        return made.stdout.decode().strip()

    def _set(self, pane: str, option: str, value: str) -> None:
        # The program may have ended already, and the caller is the one to say why.
        self._run(["set-option", "-p", "-t", pane, option, value], check=False)

    def panes(self) -> list[Pane]:
        gap = os.urandom(8).hex()  # a folder's name may hold any other separator
        shape = "".join(f"#{{{field}}}{gap}" for field in _FIELDS)
        listed = self._run(["list-panes", "-a", "-F", shape], check=False)
        if listed.returncode and not any(words in listed.stderr for words in _NO_SERVER):
            raise QQError(f"tmux failed: {os.fsdecode(listed.stderr).strip()}", Outcome.FAILED)
        lines = os.fsdecode(listed.stdout).split(f"{gap}\n")[:-1]
        rows = [dict(zip(_FIELDS, line.split(gap), strict=True)) for line in lines]
        own = {row["session_id"] for row in rows if row["pane_id"] == self.caller()}
        focused = max(
            (row for row in rows if row["pane_active"] == row["window_active"] == "1"),
            key=lambda row: (
                row["session_attached"] != "0", row["session_id"] in own, row["session_activity"]
            ),
            default=None,
        )  # fmt: skip
        # Grouped sessions list the same pane once each.
        rows.sort(key=lambda row: (bool(row["@qq_home"]), row is focused))
        unique = {row["pane_id"]: row for row in rows if row["pane_dead"] == "0"}
        return [
            Pane(
                id=id,
                tab=row["window_id"],
                space=row["session_id"],
                space_name=row["session_name"],
                home=row["@qq_home"],
                name=row["@qq_name"],
                folder=row["pane_current_path"],
                pid=int(row["pane_pid"]),
                focused=focused is not None and id == focused["pane_id"],
                status="done" if row["window_bell_flag"] == "1" else "unknown",
            )
            for id, row in sorted(unique.items(), key=lambda item: int(item[0][1:]))
        ]

    def open_space(self, name: str, folder: Path, home: str) -> str:
        made = self._run(
            ["new-session", "-dPF", "#{session_id}", "-s", name],
            ["set-option", "-t", f"={name}:", "@qq_home", home],
            ["set-option", "-t", f"={name}:", "destroy-unattached", "off"],
            folder=folder,
        )
        return made.stdout.decode().strip()

    def open_tab(self, space: str, name: str, folder: Path, argv: Sequence[str]) -> str:
        pane = self._create("new-window", folder, argv, "-t", f"{space}:", "-n", name)
        self._set(pane, "@qq_name", name)
        return pane

    def split(self, beside: Pane, folder: Path, argv: Sequence[str]) -> str:
        pane = self._create("split-window", folder, argv, "-h", "-t", beside.id)
        self._set(pane, "synchronize-panes", "off")  # or keys for its neighbours reach it too
        return pane

    def pull(self, pane: str, beside: Pane) -> str:
        self._run(["join-pane", "-d", "-h", "-s", pane, "-t", beside.id])
        return pane

    def focus(self, pane: str) -> None:
        self._run(["select-window", "-t", pane], ["select-pane", "-t", pane])
        self.focus_space(pane)

    def focus_space(self, space: str) -> None:
        # From outside, this would take over someone else's client. With none, it has no work.
        if self.address:
            self._run(["switch-client", "-t", space], check=False)

    def attach_command(self, space: str) -> list[str]:
        return [] if self.address else [str(programs.require("tmux")), "attach", "-t", space]

    def read(self, pane: str) -> str:
        captured = self._run(["capture-pane", "-p", "-J", "-S", f"-{HISTORY}", "-t", pane])
        return captured.stdout.decode(errors="replace")

    def submit(self, pane: str, text: str) -> None:
        buffer = f"qq-{os.urandom(4).hex()}"
        self._run(
            ["load-buffer", "-b", buffer, "-"],
            ["copy-mode", "-q", "-t", pane],
            ["paste-buffer", "-d", "-p", "-r", "-b", buffer, "-t", pane],
            # Sent as a key, Enter would also reach every pane that is synchronized with this one.
            ["set-buffer", "-b", buffer, "\r"],
            ["paste-buffer", "-d", "-b", buffer, "-t", pane],
            stdin=text.encode(),
        )

    def close(self, pane: str) -> None:
        self._run(["kill-pane", "-t", pane])

    def notify(self, text: str) -> None:
        literal = text.replace("#", "##").replace("%", "%%")
        self._run(["display-message", "-d", "4000", "--", literal], check=False)
