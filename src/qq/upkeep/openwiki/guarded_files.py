"""Putting back the files that OpenWiki rewrites outside its own folder."""

import os
import re
import shutil
import stat
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from qq.core import files
from qq.core.errors import QQError
from qq.core.git import Git
from qq.core.git.repository import Repository

WORKFLOW = ".github/workflows/openwiki-update.yml"
GUARDED = ("AGENTS.md", "CLAUDE.md", WORKFLOW)
_BLOCK = re.compile(rb"<!-- OPENWIKI:START -->.*?<!-- OPENWIKI:END -->", re.S)


class Original(Struct):
    """What is at a guarded path: a file, a symlink, or by default nothing."""

    content: bytes | None = None  # through a symlink
    link: bytes | None = None
    mode: int = 0

    @property
    def exists(self) -> bool:
        return self != Original()


class Saved(files.Record, kw_only=True):
    """Exists from before OpenWiki starts until all is put back, and so outlives a crash."""

    tree: str
    head: str | None
    originals: dict[str, Original]
    absent_folders: list[str]


def _read(path: Path) -> Original:
    found = Original()
    if path.exists():
        if not path.is_file():
            raise QQError(
                f"{path} is not a file, and OpenWiki would write one there. Move it away."
            )
        found.content = path.read_bytes()
    if path.is_symlink():
        found.link = os.fsencode(os.readlink(path))
    elif found.content is not None:
        found.mode = stat.S_IMODE(path.stat().st_mode)
    return found


def protect(repo: Repository, checkout: Git) -> None:
    """Saves the originals, and swaps each link for a copy, since OpenWiki writes through links."""
    tree = checkout.tree
    assert tree
    originals = {name: _read(tree / name) for name in GUARDED}
    absent = [str(up) for up in Path(WORKFLOW).parents if not os.path.lexists(tree / up)]
    head = checkout.resolve("HEAD")
    saved = Saved(tree=str(tree), head=head, originals=originals, absent_folders=absent)
    files.save(repo.state.openwiki_originals, saved)
    for name, original in originals.items():
        hard_linked = original.mode and (tree / name).stat().st_nlink > 1
        if original.link or hard_linked:
            files.write_atomic(tree / name, original.content or b"")


def restore(repo: Repository, after_crash: bool = False) -> list[str]:
    """Puts back whatever `protect` saved. Returns what the operator should hear."""
    record = repo.state.openwiki_originals
    if not record.exists():
        return []
    saved = files.load(record, Saved)
    tree = Path(saved.tree)
    notes = []
    if after_crash:
        notes.append(f"Put {tree} in order after a run that crashed.")
    if tree.is_dir():
        for name in saved.originals:
            notes += _restore_file(repo, saved, name, after_crash=after_crash)
    for folder in saved.absent_folders:
        with suppress(OSError):
            (tree / folder).rmdir()
    record.unlink()
    return notes


def _restore_file(repo: Repository, saved: Saved, name: str, *, after_crash: bool) -> list[str]:
    """Puts one file back, keeping a copy of anything there that OpenWiki may not have written."""
    original = saved.originals[name]
    path = Path(saved.tree, name)
    notes: list[str] = []
    if obstacle := _obstacle(path, original):
        if _committed_since(repo, saved, str(obstacle.relative_to(saved.tree))):
            return notes
        aside = shutil.move(obstacle, _place_for_copy(repo, obstacle))
        notes.append(f"{name} is as it was before OpenWiki ran. What was in its way: {aside}")
    now = _read(path)
    if now == original or (now.link and now.link == original.link):
        return notes
    generated = name == WORKFLOW and not after_crash
    edited = _without_openwiki_block(now) != _without_openwiki_block(original)
    if now.content and edited and not generated:
        if _committed_since(repo, saved, name):
            return notes
        copy = _place_for_copy(repo, path)
        files.write_atomic(copy, now.content)
        notes.append(f"{name} is as it was before OpenWiki ran. What it held since: {copy}")
    _put(path, original)
    return notes


def _obstacle(path: Path, original: Original) -> Path | None:
    """Returns anything but a readable file in a file's place, or but a folder on the way to it."""
    if path.exists() and not (path.is_file() and os.access(path, os.R_OK)):
        return path
    if original.exists:
        for parent in path.parents:
            if os.path.lexists(parent) and not parent.is_dir():
                return parent
    return None


def _place_for_copy(repo: Repository, path: Path) -> Path:
    return repo.state.openwiki_copy(f"{os.urandom(4).hex()}-{path.name}")


def _without_openwiki_block(file: Original) -> bytes:
    return _BLOCK.sub(b"", file.content or b"").strip()


def _committed_since(repo: Repository, saved: Saved, name: str) -> bool:
    """True if the operator has moved on to a commit that has this very file."""
    checkout = repo.checkout_at(Path(saved.tree))
    head = checkout.resolve("HEAD")
    if not head or head == saved.head or not checkout.resolve(f"{head}:{name}"):
        return False
    return not any(Path(path).is_relative_to(name) for path in checkout.dirty_files())


def _put(path: Path, original: Original) -> None:
    if original.exists:
        path.parent.mkdir(parents=True, exist_ok=True)
    if original.link:
        path.unlink(missing_ok=True)
        path.symlink_to(os.fsdecode(original.link))
    elif original.content is None:
        path.unlink(missing_ok=True)
    else:
        files.write_atomic(path, original.content)
        path.chmod(original.mode)
