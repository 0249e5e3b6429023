"""What `pi` and `backlog` on the operator's PATH run: whichever version is pinned today.

The scripts that `qq install` writes name this module, so it cannot move.
"""

import os
import shutil
import signal
import sys
from pathlib import Path

from qq.core import paths, pins, programs
from qq.core.errors import QQError

PROGRAMS = ("pi", "backlog")
_PACKAGE_COMMANDS = {"install", "update", "remove", "uninstall"}


def folder() -> Path:
    """Returns where the launchers are. cockpit/shell/qq.sh puts it on PATH."""
    return paths.data_dir() / "bin"


def _command(name: str) -> list[Path]:
    chosen = programs.override(name)
    if chosen and paths.real(chosen).parent != folder():
        return [chosen]
    if name == "pi":
        return [programs.require("node"), pins.program(name)]
    return [pins.program(name)]


def _put_pinned_npm_on_path() -> None:
    node = pins.program("node")
    shim = paths.INSTALL / "cockpit" / "shell" / "pinned"
    os.environ["QQ_PINNED_NODE"] = str(node)
    os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), str(shim), str(node.parent)])


def main(name: str, *arguments: str) -> None:
    """Replaces this process with the pinned program."""
    try:
        argv = [*map(str, _command(name)), *arguments]
        if name == "pi":
            # The pin decides the version, so Pi's advice to update itself would be wrong.
            os.environ.setdefault("PI_SKIP_VERSION_CHECK", "1")
            if not shutil.which("npm") and _PACKAGE_COMMANDS.intersection(arguments[:1]):
                _put_pinned_npm_on_path()
    except QQError as error:
        sys.exit(f"qq: {error}")
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(argv[0], argv)


if __name__ == "__main__":
    main(*sys.argv[1:])
