"""The things `qq install` adds to a machine, and how each is made, recognised and taken back."""

import os
import re
from pathlib import Path
from typing import Literal

from msgspec import Struct

from qq.core import files, pins, process, programs
from qq.models import pi_install
from qq.tasks.backlog.writing import place

_NOTHING_INDENTED_FOLLOWS = rb"(?!(?:[ \t]*(?:#.*)?\r?\n)*[ \t]+[^\s#])"


class Edit(Struct, frozen=True):
    """One thing that qq puts at one path."""

    kind: Literal["pin", "link", "launcher", "herdr", "line", "model"]
    path: str
    content: str = ""  # a pin's name, a link's target, or the text written

    @property
    def appends(self) -> bool:
        return self.kind in ("line", "model")


class MadeEdit(Struct):
    """An edit, and what it takes to undo it to the byte."""

    edit: Edit
    new_file: bool = False
    closed_line: bool = False  # the file's last line had no line end


def _read(path: Path) -> bytes:
    if not path.is_file():
        return b""
    return path.read_bytes()


def _find(edit: Edit, content: bytes) -> re.Match[bytes] | None:
    """Finds the edit's lines in a file's content, whatever its line ends."""
    lines = map(re.escape, os.fsencode(edit.content).splitlines())
    pattern = rb"(?m)^" + rb"\r?\n".join(lines) + rb"(?:\r?\n|\Z)"
    if edit.kind == "model":
        # Settings that the operator added beneath the model's would be left without a parent.
        pattern += _NOTHING_INDENTED_FOLLOWS
    return re.search(pattern, content)


def in_place(edit: Edit) -> bool:
    """Whether the machine has the edit, just as qq would make it."""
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
    """Returns the file's content, less the appended text."""
    content = _read(Path(edit.path))
    if found := _find(edit, content):
        return content[: found.start()] + content[found.end() :]
    return content


def describe_before(edit: Edit) -> MadeEdit:
    """Returns what undoing the edit will need to know. Call it before `make`."""
    made = MadeEdit(edit, new_file=not os.path.lexists(edit.path))
    if edit.appends and (before := _read(Path(edit.path))):
        made.closed_line = not before.endswith(b"\n")
    return made


def make(made: MadeEdit) -> None:
    edit = made.edit
    path = Path(edit.path)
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
            content = os.fsencode(edit.content)
            if made.closed_line:
                content = b"\n" + content
            _append(path, content)


def _append(path: Path, content: bytes) -> None:
    """Appends all or nothing: half a line, left by a full disk, would break the shell."""
    size = len(_read(path))
    try:
        with files.open_private(path, "ab") as file:
            file.write(content)
    except OSError:
        os.truncate(path, size)
        raise


def undo(made: MadeEdit) -> None:
    """Takes an edit back. Whatever the operator has changed since is theirs, and stays."""
    edit = made.edit
    path = Path(edit.path)
    if edit.kind == "pin":
        _remove_pin(path)
    elif not in_place(edit):
        return
    elif edit.appends:
        _remove_appended(made)
    elif edit.kind == "herdr" and programs.find("herdr"):
        _herdr("uninstall", path)
    else:
        path.unlink()


def _remove_pin(path: Path) -> None:
    """Removes a pin, the folders derived from it, and their locks."""
    for folder in path.parent.glob(f"{path.name}*"):
        (folder / "receipt.json").unlink(missing_ok=True)  # half a pin must not pass for whole
        files.remove_tree(folder)
    for lock in path.parent.glob(f".{path.name}*"):
        lock.unlink()


def _remove_appended(made: MadeEdit) -> None:
    path = Path(made.edit.path)
    rest = without(made.edit)
    if made.closed_line and _read(path).startswith(rest):
        rest = rest.removesuffix(b"\n")
    if made.new_file and not rest and not path.is_symlink():
        path.unlink()
    else:
        place(path, rest)


def _herdr(action: str, extension: Path) -> None:
    env = os.environ | {"PI_CODING_AGENT_DIR": str(extension.parent.parent)}
    process.run([programs.require("herdr"), "integration", action, "pi"], env=env, timeout=60)
