"""Builds the checkout's own `.venv`. With `--dev`, adds the test and lint tools."""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"
OLDEST = (3, 11)
LOAD_BYTECODE = """
import importlib.util, marshal, pathlib
for source in pathlib.Path("src").rglob("*.py"):
    marshal.loads(pathlib.Path(importlib.util.cache_from_source(source)).read_bytes()[16:])
"""


def suitable_python() -> str:
    if sys.version_info >= OLDEST:
        return sys.executable
    for minor in range(20, OLDEST[1] - 1, -1):
        if found := shutil.which(f"python3.{minor}"):
            return found
    sys.exit("qq: Python 3.11 or newer is needed, and none is on PATH.")


def step(title: str, *argv: object) -> None:
    print(f"qq: {title}", file=sys.stderr, flush=True)
    command = [str(part) for part in argv]
    if subprocess.call(command, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=sys.stderr):
        sys.exit(f"qq: {title} failed. Fix the error above and run the command again.")


def prepare(dev: bool) -> None:
    stamp = VENV / ("ready-dev" if dev else "ready")
    checkout = VENV / "checkout"
    # An editable install names its folder, so a moved or copied checkout starts over.
    if not PYTHON.exists() or checkout.resolve() != ROOT:
        step(f"first use: creating {VENV}", suitable_python(), "-m", "venv", "--clear", VENV)
        checkout.symlink_to(ROOT)
    if stamp.exists() and stamp.stat().st_mtime > (ROOT / "pyproject.toml").stat().st_mtime:
        return
    install = ("-m", "pip", "install", "--quiet", "--disable-pip-version-check")
    wanted = ("--constraint", "bin/ceilings.txt", "--editable", ".[dev]" if dev else ".")
    step("installing Python packages", PYTHON, *install, *wanted)
    # A first import on a full disk would cache cut bytecode, and fail on it from then on.
    step("compiling qq", PYTHON, "-m", "compileall", "-q", "-f", "src")
    step("checking the compiled files", PYTHON, "-c", LOAD_BYTECODE)
    (VENV / "ready").touch()
    stamp.touch()


if __name__ == "__main__":
    fcntl.flock(os.open(ROOT, os.O_RDONLY), fcntl.LOCK_EX)
    prepare(dev="--dev" in sys.argv)
