"""The program in a staging pane: it shows the command, asks, runs it and records the ending."""

import os
import signal
import subprocess
import sys
import termios
import time
from contextlib import suppress
from pathlib import Path

from qq.cockpit import terminals
from qq.cockpit.stage.staging import Staged, output_on_screen
from qq.core import files, programs
from qq.core.errors import QQError
from qq.core.text import one_line, printable


def _ask(question: str) -> str | None:
    """Returns the answer, or None if cut short. Keys pressed before the question do not count."""
    with suppress(EOFError, KeyboardInterrupt, OSError, termios.error):
        termios.tcflush(sys.stdin, termios.TCIFLUSH)
        print(question, end="", flush=True)
        return input().strip().lower()
    return None


def _fits(text: str) -> bool:
    """Whether the pane can show all of `text` at once.

    Terminals disagree on widths, so to be safe any character beyond ASCII counts as a wide one.
    """
    size = os.get_terminal_size()
    rows_needed = 0
    for line in printable(text).split("\n"):
        beyond_ascii = sum(not character.isascii() for character in line)
        width = len(line) + beyond_ascii
        rows_needed += width // max(1, size.columns - 1) + 1
    return rows_needed <= size.lines


def _agreed(staged: Staged, folder: str) -> bool:
    """Offers the command, and returns whether the operator wants it run."""
    title = "\x1b[1;31mHIGH DANGER\x1b[0m  " if staged.danger == "high" else ""
    note = f"{staged.note}\n" if staged.note else ""
    offer = (
        f"{title}Staged for you. It has not run.\n{note}\nIn {one_line(folder, 400)}\n\n"
        f"  \x1b[1m{staged.command}\x1b[0m\n\nEnter runs it. Ctrl-C abandons it. "
    )
    if _ask(offer) not in ("", "y", "yes"):
        return False
    if not _fits(offer):
        doubt = "Its start is above the top of this pane. Scroll up and read it."
    elif staged.danger == "high":
        doubt = "Are you sure?"
    else:
        return True
    return _ask(f"{title}{doubt} Type yes to run it: ") == "yes"


def _run(staged: Staged, folder: str) -> int:
    """Runs the command, and returns its exit code as a shell would give it."""
    # These are meant for the command. Unlike ignoring them, a handler is not inherited.
    for kind in (signal.SIGINT, signal.SIGQUIT):
        signal.signal(kind, lambda *_: None)
    # Not through core/process: the command needs this terminal, for sudo, and has no deadline.
    shell = programs.find("bash") or "/bin/sh"
    # `git` must be the git that the operator has in mind, not one in a worktree's `.venv`.
    env = programs.safe_search(os.environ)
    code = subprocess.call([shell, "-c", "--", staged.command], cwd=folder, env=env)
    if code < 0:  # killed by that signal
        return 128 - code
    return code


def _output(staged: Staged) -> str:
    """Prints the closing line, waits until the terminal has drawn it, and returns the output."""
    print(f"\n\x1b[2mEnded {staged.mark}\x1b[0m", flush=True)
    terminal = terminals.connect()
    deadline = time.monotonic() + 5
    pane = terminal.caller() or ""
    while f"Ended {staged.mark}" not in terminal.read(pane) and time.monotonic() < deadline:
        time.sleep(0.02)
    return output_on_screen(terminal, pane, staged)


def main(record: Path, folder: str) -> None:
    staged = files.load(record, Staged)
    if staged.state != "staged":
        return  # a terminal that restores its panes must not offer it twice
    if not _agreed(staged, folder):
        staged.state = "abandoned"
        files.save(record, staged)
        return
    print(f"\n\x1b[2mRunning {staged.mark}\x1b[0m", flush=True)
    staged.state = "running"
    files.save(record, staged)
    modes = termios.tcgetattr(sys.stdin)
    try:
        staged.exit_code = _run(staged, folder)
    except OSError as error:
        print(f"qq: it could not start: {error}", flush=True)
        staged.exit_code = 126
    with suppress(QQError, OSError, termios.error):
        termios.tcsetattr(sys.stdin, termios.TCSANOW, modes)  # a killed editor leaves it raw
        staged.output = _output(staged)
    staged.state = "finished"
    files.save(record, staged)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    _ask(f"Exit {staged.exit_code}. Enter closes this pane. ")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
