"""Staging a command in a new pane, and reading what became of it."""

import hashlib
import os
import time
import unicodedata
from contextlib import suppress
from pathlib import Path
from typing import Literal

from qq.cockpit import terminals
from qq.cockpit.terminals import processes
from qq.cockpit.terminals.base import Terminal
from qq.cockpit.terminals.processes import Process
from qq.core import files, layout, paths
from qq.core.errors import Outcome, QQError
from qq.core.text import clip, one_line, printable

LONGEST_COMMAND = 2000  # the operator has to be able to read all of it
LONGEST_OUTPUT = 20_000
KEPT_SECONDS = 7 * 86400
# Control and invisible characters, line and paragraph separators, and undecodable bytes.
_HIDDEN_CATEGORIES = ("Cc", "Cf", "Zl", "Zp", "Cs")


class Staged(files.Record, kw_only=True):
    """A command and its fate. `stage` writes it once, and from then on only the pane does."""

    command: str
    danger: Literal["low", "high"]
    note: str
    mark: str  # in the lines before and after the command's own output
    state: Literal["staged", "running", "finished", "abandoned"] = "staged"
    exit_code: int | None = None
    output: str = ""


class Placement(files.Record):
    """Which command a pane was opened for."""

    record: str
    process: Process


def _placement_file(terminal: Terminal, pane: str) -> Path:
    key = hashlib.sha256(os.fsencode(f"{terminal.address} {pane}")).hexdigest()[:16]
    return layout.staged_pane(key)


def _terminal() -> Terminal:
    if terminal := terminals.surrounding():
        return terminal
    raise QQError("Staging needs a pane to open beside. Work inside herdr or tmux: `qq home`.")


def _check_readable(command: str) -> None:
    """Refuses a command that the operator could not read in full."""
    if not command.strip():
        raise QQError("There is no command to stage.")
    if len(command) > LONGEST_COMMAND:
        raise QQError(f"The command is over {LONGEST_COMMAND:,} characters. Put it in a script.")
    for character in command:
        if unicodedata.category(character) not in _HIDDEN_CATEGORIES:
            continue
        what = "a newline" if character in "\r\n" else f"the control character {character!a}"
        raise QQError(f"The command has {what}. Stage one line of visible text.")


def stage(command: str, danger: Literal["low", "high"] = "low", note: str = "") -> str:
    """Opens a pane that offers the command, and returns its id.

    The pane gets no focus: an Enter meant for the agent would run the command.
    """
    _check_readable(command)
    terminal = _terminal()
    folder = Path.cwd()
    beside = terminals.current_pane(terminal, terminal.panes())
    _forget_old()
    id = os.urandom(4).hex()
    record = layout.staged_command(id)
    staged = Staged(command=command, danger=danger, note=one_line(note, 400), mark=f"[{id}]")
    files.save(record, staged)
    argv = [*paths.python_module("qq.cockpit.stage.pane"), str(record), str(folder)]
    pane = terminal.split(beside, folder, argv)
    if not (process := processes.first_in(terminal, pane)):
        raise QQError("The pane closed as soon as it opened. Nothing ran.", Outcome.FAILED)
    files.save(_placement_file(terminal, pane), Placement(str(record), process))
    return pane


def read(pane: str) -> Staged:
    """Returns what has become of the command in a pane."""
    terminal = _terminal()
    try:
        placement = files.load(_placement_file(terminal, pane), Placement)
        alive = placement.process.alive
        staged = files.load(Path(placement.record), Staged)
    except FileNotFoundError:
        raise QQError(f"Nothing was staged in pane '{pane}'.") from None
    if staged.state == "staged" and not alive:
        staged.state = "abandoned"
    elif staged.state == "running" and not alive:
        staged.state = "finished"  # killed, so its exit code is unknown
    elif staged.state == "running":
        staged.output = output_on_screen(terminal, pane, staged)
    return staged


def output_on_screen(terminal: Terminal, pane: str, staged: Staged) -> str:
    """Returns what the pane shows of the command's output; nothing once it has closed."""
    with suppress(QQError):
        after = terminal.read(pane).split(f"Running {staged.mark}", 1)[-1]
        lines = after.split(f"Ended {staged.mark}", 1)[0].split("\n")
        return clip(printable("\n".join(map(str.rstrip, lines)).strip("\n")), LONGEST_OUTPUT)
    return ""


def _forget_old() -> None:
    for path in layout.staged_commands().glob("*.json"):
        with suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime > KEPT_SECONDS:
                path.unlink()
