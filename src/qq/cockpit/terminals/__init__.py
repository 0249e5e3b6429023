"""Terminals: finding the one the operator is in, and a pane in it."""

import os

from qq.cockpit.terminals import herdr, tmux
from qq.cockpit.terminals.base import Pane, Terminal
from qq.core import programs
from qq.core.errors import QQError


def surrounding() -> Terminal | None:
    """The terminal this process runs in. Of two nested ones, the inner has set TERM."""
    in_tmux, socket = os.environ.get("TMUX"), os.environ.get("HERDR_SOCKET_PATH")
    if in_tmux and (not socket or os.environ.get("TERM", "").startswith(("tmux", "screen"))):
        return tmux.Tmux()
    return herdr.Herdr(socket) if socket else None


def connect() -> Terminal:
    """The surrounding terminal; from outside, a running herdr, else tmux."""
    if terminal := surrounding() or herdr.running():
        return terminal
    if programs.find("tmux"):
        return tmux.Tmux()
    raise QQError("This needs a terminal multiplexer. Start herdr, or install tmux.")


def here(terminal: Terminal, panes: list[Pane]) -> Pane:
    """The caller's pane, else the focused one."""
    caller = terminal.caller()
    for pane in sorted(panes, key=lambda pane: pane.id != caller):
        if pane.id == caller or pane.focused:
            return pane
    raise QQError(f"No {terminal.name} pane is open. Run `qq home` first.")
