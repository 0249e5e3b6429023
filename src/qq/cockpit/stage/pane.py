"""The program in a staging pane: it shows the command, asks, runs it and records the ending."""

import os
import signal
import subprocess
import sys
import termios
import time
from contextlib import suppress
from pathlib import Path

from qq.cockpit import stage, terminals
from qq.cockpit.stage import Staged
from qq.core import files, programs
from qq.core.errors import QQError
from qq.core.text import one_line, printable


def _ask(question: str) -> str | None:
    """Keys pressed before the question was there to read are no answer to it."""
    with suppress(EOFError, KeyboardInterrupt, OSError, termios.error):
        termios.tcflush(sys.stdin, termios.TCIFLUSH)
        print(question, end="", flush=True)
        return input().strip().lower()
    return None


def _fits(text: str) -> bool:
    """In the pane as it is now. Errs towards no: any character beyond ASCII may be a wide one."""
    columns, rows = os.get_terminal_size()
    widths = (sum(1 if c.isascii() else 2 for c in line) for line in printable(text).split("\n"))
    return sum(width // max(1, columns - 1) + 1 for width in widths) <= rows


def _agreed(staged: Staged, folder: str) -> bool:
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
    # These are meant for the command. Unlike ignoring them, a handler is not inherited.
    for kind in (signal.SIGINT, signal.SIGQUIT):
        signal.signal(kind, lambda *_: None)
    # Not through core/process: the command needs this terminal, for sudo, and has no deadline.
    shell = programs.find("bash") or "/bin/sh"
    # `git` must be the git that the operator has in mind, not one in a worktree's `.venv`.
    env = programs.safe_search(os.environ)
    code = subprocess.call([shell, "-c", "--", staged.command], cwd=folder, env=env)
    return code if code >= 0 else 128 - code


def _output(staged: Staged) -> str:
    """The terminal may still be drawing it, and is done when the closing line shows."""
    print(f"\n\x1b[2mEnded {staged.mark}\x1b[0m", flush=True)
    terminal, deadline = terminals.connect(), time.monotonic() + 5
    pane = terminal.caller() or ""
    while f"Ended {staged.mark}" not in terminal.read(pane) and time.monotonic() < deadline:
        time.sleep(0.02)
    return stage.shown(terminal, pane, staged)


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
