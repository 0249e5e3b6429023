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
    content: bytes | None = None  # through a symlink
    link: bytes | None = None
    mode: int = 0


class Saved(files.Record, kw_only=True):
    """Exists from before OpenWiki starts until all is put back, and so outlives a crash."""

    tree: str
    head: str | None
    originals: dict[str, Original]
    absent_folders: list[str]


def _record(repo: Repository) -> Path:
    return repo.state.openwiki_originals


def _look(path: Path) -> Original:
    if path.exists() and not path.is_file():
        raise QQError(f"{path} is not a file, and OpenWiki would write one there. Move it away.")
    content = path.read_bytes() if path.exists() else None
    if path.is_symlink():
        return Original(content, os.fsencode(os.readlink(path)))
    return Original(content, None, 0 if content is None else stat.S_IMODE(path.stat().st_mode))


def protect(repo: Repository, checkout: Git) -> None:
    """Saves the originals, and swaps each link for a copy, since OpenWiki writes through links."""
    tree = checkout.tree
    assert tree
    originals = {name: _look(tree / name) for name in GUARDED}
    absent = [str(up) for up in Path(WORKFLOW).parents if not os.path.lexists(tree / up)]
    head = checkout.resolve("HEAD")
    saved = Saved(tree=str(tree), head=head, originals=originals, absent_folders=absent)
    files.save(_record(repo), saved)
    for name, original in originals.items():
        if original.link or (original.mode and (tree / name).stat().st_nlink > 1):
            files.write_atomic(tree / name, original.content or b"")


def restore(repo: Repository, after_crash: bool = False) -> list[str]:
    """Puts back whatever `protect` saved. Returns what the operator should hear."""
    if not _record(repo).exists():
        return []
    saved = files.load(_record(repo), Saved)
    tree, notes = Path(saved.tree), []
    for name, original in saved.originals.items() if tree.is_dir() else ():
        path = tree / name
        if obstacle := _obstacle(path, original):
            if _committed_since(repo, saved, str(obstacle.relative_to(tree))):
                continue
            aside = shutil.move(obstacle, _aside(repo, obstacle))
            notes.append(f"{name} is as it was before OpenWiki ran. What was in its way: {aside}")
        now = _look(path)
        if now == original or (now.link and now.link == original.link):
            continue
        generated = name == WORKFLOW and not after_crash
        if now.content and not generated and _own_words(now) != _own_words(original):
            if _committed_since(repo, saved, name):
                continue
            files.write_atomic(copy := _aside(repo, path), now.content)
            notes.append(f"{name} is as it was before OpenWiki ran. What it held since: {copy}")
        _put(path, original)
    for folder in saved.absent_folders:
        with suppress(OSError):
            (tree / folder).rmdir()
    _record(repo).unlink()
    return [f"Put {tree} in order after a run that crashed.", *notes] if after_crash else notes


def _obstacle(path: Path, original: Original) -> Path | None:
    """Anything but a readable file in a file's place, or but a folder on the way to it."""
    if path.exists() and not (path.is_file() and os.access(path, os.R_OK)):
        return path
    needed = path.parents if original != Original() else ()
    return next((up for up in needed if os.path.lexists(up) and not up.is_dir()), None)


def _aside(repo: Repository, path: Path) -> Path:
    return _record(repo).with_name(f"{os.urandom(4).hex()}-{path.name}")


def _own_words(file: Original) -> bytes:
    return _BLOCK.sub(b"", file.content or b"").strip()


def _committed_since(repo: Repository, saved: Saved, name: str) -> bool:
    """Whether the operator has moved on to a commit that has this very file."""
    checkout = repo.checkout_at(Path(saved.tree))
    head = checkout.resolve("HEAD")
    moved = head and head != saved.head and checkout.resolve(f"{head}:{name}")
    return bool(moved) and not any(Path(p).is_relative_to(name) for p in checkout.dirty_files())


def _put(path: Path, original: Original) -> None:
    if original != Original():
        path.parent.mkdir(parents=True, exist_ok=True)
    if original.link:
        path.unlink(missing_ok=True)
        path.symlink_to(os.fsdecode(original.link))
    elif original.content is None:
        path.unlink(missing_ok=True)
    else:
        files.write_atomic(path, original.content)
        path.chmod(original.mode)
