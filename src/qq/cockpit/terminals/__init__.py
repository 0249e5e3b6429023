"""Terminals: finding the one the operator is in, and a pane in it."""

import os

from qq.cockpit.terminals import herdr, tmux
from qq.cockpit.terminals.base import Pane, Terminal
from qq.core import programs
from qq.core.errors import QQError


def surrounding() -> Terminal | None:
    """Returns the terminal that this process runs in; of two nested ones, the inner."""
    herdr_socket = os.environ.get("HERDR_SOCKET_PATH")
    tmux_is_inner = os.environ.get("TERM", "").startswith(("tmux", "screen"))
    if os.environ.get("TMUX") and (tmux_is_inner or not herdr_socket):
        return tmux.Tmux()
    if herdr_socket:
        return herdr.Herdr(herdr_socket)
    return None


def connect() -> Terminal:
    """Returns the surrounding terminal; from outside, a running herdr, else tmux."""
    if terminal := surrounding() or herdr.running():
        return terminal
    if programs.find("tmux"):
        return tmux.Tmux()
    raise QQError("This needs a terminal multiplexer. Start herdr, or install tmux.")


def current_pane(terminal: Terminal, panes: list[Pane]) -> Pane:
    """Returns the caller's pane, else the focused one."""
    caller = terminal.caller()
    for pane in panes:
        if pane.id == caller:
            return pane
    for pane in panes:
        if pane.focused:
            return pane
    raise QQError(f"No {terminal.name} pane is open. Run `qq home` first.")
