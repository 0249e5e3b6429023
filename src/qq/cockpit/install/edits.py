"""The things `qq install` adds to a machine, and how each is made, recognised and taken back."""

import os
import re
from pathlib import Path
from typing import Literal

from msgspec import Struct

from qq.core import files, pins, process, programs
from qq.models import pi_install
from qq.tasks.backlog.writing import place


class Edit(Struct, frozen=True):
    kind: Literal["pin", "link", "launcher", "herdr", "line", "model"]
    path: str
    content: str = ""  # a pin's name, a link's target, or the text written

    @property
    def appends(self) -> bool:
        return self.kind in ("line", "model")


class Made(Struct):
    """An edit, and what it takes to undo it to the byte."""

    edit: Edit
    new_file: bool = False
    closed_line: bool = False  # the file's last line had no line end


def _read(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""


def _find(edit: Edit, content: bytes) -> re.Match[bytes] | None:
    lines = rb"\r?\n".join(map(re.escape, os.fsencode(edit.content).splitlines()))
    # Settings that the operator added beneath the model's would be left without a parent.
    alone = rb"(?!(?:[ \t]*(?:#.*)?\r?\n)*[ \t]+[^\s#])" if edit.kind == "model" else b""
    return re.search(rb"(?m)^" + lines + rb"(?:\r?\n|\Z)" + alone, content)


def in_place(edit: Edit) -> bool:
    path = Path(edit.path)
    match edit.kind:
        case "pin":
            return (path / "receipt.json").exists()
        case "link":
            return path.is_symlink() and os.readlink(path) == edit.content
        case "launcher":
            return _read(path) == os.fsencode(edit.content)
        case "herdr":
            return path.exists()
    return bool(_find(edit, _read(path)))


def without(edit: Edit) -> bytes:
    """The file's content, less the appended text."""
    content = _read(Path(edit.path))
    found = _find(edit, content)
    return content[: found.start()] + content[found.end() :] if found else content


def describe_before(edit: Edit) -> Made:
    before = _read(Path(edit.path)) if edit.appends else b""
    return Made(edit, not os.path.lexists(edit.path), before[-1:] not in (b"", b"\n"))


def make(made: Made) -> None:
    edit, path = made.edit, Path(made.edit.path)
    files.private_dir(path.parent)
    match edit.kind:
        case "pin":
            pins.install(edit.content)
            if edit.content == "pi":
                pi_install.warmed()
        case "link":
            path.symlink_to(edit.content)
        case "launcher":
            files.write_atomic(path, edit.content, 0o700)
        case "herdr":
            _herdr("install", path)
        case _:
            _append(path, b"\n" * made.closed_line + os.fsencode(edit.content))


def _append(path: Path, content: bytes) -> None:
    """All or nothing: half a line, left by a full disk, would break the operator's shell."""
    size = len(_read(path))
    try:
        with files.open_private(path, "ab") as file:
            file.write(content)
    except OSError:
        os.truncate(path, size)
        raise


def undo(made: Made) -> None:
    """Whatever the operator has changed since is theirs, and stays."""
    edit, path = made.edit, Path(made.edit.path)
    if edit.kind == "pin":
        for folder in path.parent.glob(f"{path.name}*"):  # with what was derived from it
            (folder / "receipt.json").unlink(missing_ok=True)  # half a pin must not pass for whole
            files.remove_tree(folder)
        for lock in path.parent.glob(f".{path.name}*"):
            lock.unlink()
    elif not in_place(edit):
        return
    elif edit.appends:
        rest = without(edit)
        if made.closed_line and _read(path).startswith(rest):
            rest = rest.removesuffix(b"\n")
        if made.new_file and not rest and not path.is_symlink():
            path.unlink()
        else:
            place(path, rest)
    elif edit.kind == "herdr" and programs.find("herdr"):
        _herdr("uninstall", path)
    else:
        path.unlink()


def _herdr(action: str, extension: Path) -> None:
    env = os.environ | {"PI_CODING_AGENT_DIR": str(extension.parent.parent)}
    process.run([programs.require("herdr"), "integration", action, "pi"], env=env, timeout=60)
