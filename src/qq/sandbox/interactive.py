"""A confined shell on the operator's own input and output."""

import sys
import termios
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from qq.core import process, programs
from qq.core.stop import Stop
from qq.sandbox import visible
from qq.sandbox.base import Command
from qq.sandbox.context import ExtraAccess, SandboxContext

# A confined command never controls the operator's terminal, or it could type into it. Ctrl-C and
# job control need one, so the shell gets its own inside the sandbox.
_IN_OWN_TERMINAL = """
import os, pty, sys
columns, rows = os.get_terminal_size(0)
resize = f'stty cols {columns} rows {rows}; exec "$@"'
sys.exit(os.waitstatus_to_exitcode(pty.spawn(["/bin/sh", "-c", resize, "sh", *sys.argv[1:]])))
"""


def run(context: SandboxContext, access: ExtraAccess, script: str | None) -> int:
    """Runs `script`, or else whatever the operator types, and returns the exit code."""
    argv: list[str | Path] = [programs.require("bash"), "--norc"]
    env = {"PS1": r"qq:\w\$ "}
    if script is not None:
        argv += ["-c", script]
    elif sys.stdin.isatty() and context.has_namespaces:
        argv = [visible.python(), "-I", "-S", "-c", _IN_OWN_TERMINAL, *argv]
        env["TERM"] = "xterm"
    command = Command(argv, context.tree, env, stdin=0, stdout=1, stderr=2)
    stop = Stop()
    with _terminal_restored(), context.start(command, access) as child:
        while child.poll() is None:
            stop.sleep(0.05)
    process.refuse_if_killed("The shell", min(child.returncode, 0))
    return child.returncode


@contextmanager
def _terminal_restored() -> Iterator[None]:
    if not sys.stdin.isatty():
        yield
        return
    before = termios.tcgetattr(0)
    try:
        yield
    finally:
        termios.tcsetattr(0, termios.TCSAFLUSH, before)
