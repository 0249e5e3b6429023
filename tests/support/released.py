"""The released qq, taken from this repository's history, to write state for today's qq to open."""

import io
import os
import site
import subprocess
import tarfile
import venv
from pathlib import Path

import pytest

from qq.core import pins
from support.supplies import PINS, SUPPLIES
from support.world import IN_CI, ROOT

COMMIT = "e553646"
# The developer's registry settings, for a pin that only the released qq needs. No agent gets them.
_ENV = os.environ | {"XDG_DATA_HOME": str(PINS)}


def source_tree():
    """Returns the commit's files, which are kept in the tests' cache."""

    def extract(into):
        archive = subprocess.run(["git", "archive", COMMIT], cwd=ROOT, capture_output=True)
        if archive.returncode:
            give_up = pytest.fail if IN_CI else pytest.skip
            give_up(f"this clone's history lacks {COMMIT}: run `git fetch --unshallow`")
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(into, filter="data")

    folder = SUPPLIES / f"released-{COMMIT}"
    return pins.build_once(folder, lambda: f"extracting {COMMIT}", extract)


def command_prefix(folder):
    """Returns the `prefix` that makes a World's commands run the released qq.

    It gets an environment of its own in `folder`, since qq starts its helpers with `python -I -m`.
    That has this environment's packages, behind the released source.
    """
    source = source_tree() / "src"
    venv.create(folder, symlinks=True)
    [packages] = folder.glob("lib/python*/site-packages")
    (packages / "released.pth").write_text("\n".join([str(source), *site.getsitepackages()]))
    python = folder / "bin" / "python"
    install = (
        "from qq.core import pins; list(map(pins.install, pins.ESSENTIAL)); print(pins.__file__)"
    )
    loaded = subprocess.check_output([python, "-I", "-c", install], env=_ENV, text=True)
    assert Path(loaded.strip()).is_relative_to(source)
    # The first argument after the prefix is today's Python.
    return ["sh", "-c", 'shift; exec "$0" "$@"', str(python)]
