"""A world that `qq install` may change, and a way to see whether it did."""

import os

import pytest

from support.supplies import PINS


@pytest.fixture
def machine(inside, monkeypatch):
    """With a data folder of its own, which borrows the shared pins."""
    del inside.env["XDG_DATA_HOME"]
    monkeypatch.delenv("XDG_DATA_HOME")
    (own := inside.home / ".local/share/qq/pins").mkdir(parents=True)
    for pin in PINS.glob("qq/pins/[!.]*"):
        (own / pin.name).symlink_to(pin)
    return inside


def snapshot(root):
    found = {}
    for parent, folders, names in os.walk(root):
        for path in (root / parent / name for name in folders + names):
            content = (
                os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
            )
            found[str(path.relative_to(root))] = (path.lstat().st_mode, content)
    return found
