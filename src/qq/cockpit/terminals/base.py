"""What qq needs of a terminal multiplexer."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Protocol

from msgspec import Struct

Status = Literal["blocked", "done", "working", "idle", "unknown"]
HISTORY_LINES = 1000  # lines that `read` goes back


class Pane(Struct, frozen=True, kw_only=True):
    id: str
    tab: str
    space: str  # a tmux session, or a herdr workspace
    space_name: str
    home: str  # the id of the repository that the space was opened for, if any
    name: str  # empty unless someone gave it one
    folder: str
    pid: int  # of its first process
    focused: bool
    agent: str = ""  # the kind of agent, where the terminal itself can tell
    status: Status = "unknown"


class Terminal(Protocol):
    """A multiplexer, whose spaces hold tabs, which hold panes.

    Programs start from an argv; nothing is typed at a shell. Opening never takes the focus.

    tmux reads a name as a format and a lone argument as a line of shell, so a name is a slug, and
    an argv has two words or more.
    """

    name: str
    address: str  # tells two servers apart

    def caller(self) -> str | None:
        """Returns the pane that this process was started from."""
        ...

    def panes(self) -> list[Pane]: ...

    def open_space(self, name: str, folder: Path, home: str) -> str:
        """Opens a space with a shell in it, and returns its id."""
        ...

    def open_tab(self, space: str, name: str, folder: Path, argv: Sequence[str]) -> str:
        """Opens a tab, and returns its pane, which closes when the program ends."""
        ...

    def split(self, beside: Pane, folder: Path, argv: Sequence[str]) -> str:
        """Opens such a pane on the right of another, and returns it."""
        ...

    def pull(self, pane: str, beside: Pane) -> str:
        """Moves a pane from another tab to the right of `beside`. Returns its id there."""
        ...

    def focus(self, pane: str) -> None: ...

    def focus_space(self, space: str) -> None: ...

    def attach_command(self, space: str) -> list[str]:
        """Returns the argv that shows the space; empty for an operator who is inside already."""
        ...

    def read(self, pane: str) -> str:
        """Returns the latest lines, unwrapped and without colour."""
        ...

    def submit(self, pane: str, text: str) -> None:
        """Pastes text into an agent's editor, and presses Enter."""
        ...

    def close(self, pane: str) -> None: ...

    def notify(self, text: str) -> None: ...
