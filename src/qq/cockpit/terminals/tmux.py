"""tmux 3.2 or later."""

import os
from collections.abc import Sequence
from pathlib import Path

from qq.cockpit.terminals.base import HISTORY_LINES, Pane
from qq.core import process, programs
from qq.core.errors import Outcome, QQError

_FIELDS = (
    "pane_id",
    "window_id",
    "session_id",
    "session_name",
    "@qq_home",
    "@qq_name",
    "pane_current_path",
    "pane_pid",
    "pane_dead",
    "pane_active",
    "window_active",
    "window_bell_flag",
    "session_attached",
    "session_activity",
)
_NO_SERVER = (b"no server running", b"No such file or directory", b"no current target")
# A server keeps the environment it was started in, and would put every later Pi in one trace.
_TRACE_VARIABLES = ("QQ_TRACE_ID", "PI_ROOT_SPAN_ID", "PI_PARENT_SPAN_ID")

Row = dict[str, str]  # one pane's `_FIELDS`


class Tmux:
    name = "tmux"

    def __init__(self) -> None:
        self.address = os.environ.get("TMUX", "").rsplit(",", 1)[0]

    def caller(self) -> str | None:
        if not self.address:
            return None
        return os.environ.get("TMUX_PANE")

    def _run(
        self,
        *commands: Sequence[str],
        folder: Path | None = None,
        stdin: bytes = b"",
        check: bool = True,
    ) -> process.Finished:
        """Runs commands. A new pane starts in `folder`, which as `-c` would be read as a format."""
        argv: list[str | Path] = [programs.require("tmux"), "-u"]
        for command in commands:
            argv += map(_escaped, command)
            argv.append(";")
        env = {name: value for name, value in os.environ.items() if name not in _TRACE_VARIABLES}
        return process.run(argv[:-1], cwd=folder, env=env, stdin=stdin, check=check, timeout=30)

    def _create(self, command: str, folder: Path, argv: Sequence[str], *where: str) -> str:
        """Runs a command that opens a pane, and returns the pane."""
        made = self._run([command, "-dPF", "#{pane_id}", *where, "--", *argv], folder=folder)
        return made.stdout.decode().strip()

    def _set(self, pane: str, option: str, value: str) -> None:
        # The program may have ended already, and the caller is the one to say why.
        self._run(["set-option", "-p", "-t", pane, option, value], check=False)

    def panes(self) -> list[Pane]:
        rows = self._list_panes()
        focused = self._focused(rows)
        focused_id = focused["pane_id"] if focused else None
        # Grouped sessions list the same pane once each. The home's row comes last, and wins.
        rows.sort(key=lambda row: (bool(row["@qq_home"]), row is focused))
        by_number = {}
        for row in rows:
            if row["pane_dead"] == "0":
                number = int(row["pane_id"].removeprefix("%"))
                by_number[number] = _pane(row, focused=row["pane_id"] == focused_id)
        return [by_number[number] for number in sorted(by_number)]

    def _list_panes(self) -> list[Row]:
        separator = os.urandom(8).hex()  # a folder's name may hold any other
        row_format = "".join(f"#{{{field}}}{separator}" for field in _FIELDS)
        listed = self._run(["list-panes", "-a", "-F", row_format], check=False)
        if listed.returncode and not any(words in listed.stderr for words in _NO_SERVER):
            raise QQError(f"tmux failed: {os.fsdecode(listed.stderr).strip()}", Outcome.FAILED)
        lines = os.fsdecode(listed.stdout).split(f"{separator}\n")[:-1]
        return [dict(zip(_FIELDS, line.split(separator), strict=True)) for line in lines]

    def _focused(self, rows: list[Row]) -> Row | None:
        """Returns the active pane of the session that the operator most likely looks at."""
        callers_sessions = {row["session_id"] for row in rows if row["pane_id"] == self.caller()}

        def likelihood(row: Row) -> tuple[bool, bool, str]:
            attached = row["session_attached"] != "0"
            return attached, row["session_id"] in callers_sessions, row["session_activity"]

        active = [row for row in rows if row["pane_active"] == row["window_active"] == "1"]
        return max(active, key=likelihood, default=None)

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
        if self.address:
            return []
        return [str(programs.require("tmux")), "attach", "-t", space]

    def read(self, pane: str) -> str:
        captured = self._run(["capture-pane", "-p", "-J", "-S", f"-{HISTORY_LINES}", "-t", pane])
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


def _escaped(argument: str) -> str:
    """Escapes a final `;`, which tmux would take for the end of a command."""
    if argument.endswith(";"):
        return argument.removesuffix(";") + "\\;"
    return argument


def _pane(row: Row, focused: bool) -> Pane:
    return Pane(
        id=row["pane_id"],
        tab=row["window_id"],
        space=row["session_id"],
        space_name=row["session_name"],
        home=row["@qq_home"],
        name=row["@qq_name"],
        folder=row["pane_current_path"],
        pid=int(row["pane_pid"]),
        focused=focused,
        status="done" if row["window_bell_flag"] == "1" else "unknown",
    )
