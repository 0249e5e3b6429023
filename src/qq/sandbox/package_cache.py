"""A repository's package cache: the cache folders of a home, as the default branch filled them.

Nothing else of a home is shared. A package that was installed there would outlive the line that
asked for it, and keep a check green.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from qq.core import files, layout, paths
from qq.core.git.repository import Repository
from qq.core.layout import RepositoryCache

_CACHES = (
    ".cache",
    "Library/Caches",
    ".npm/_cacache",
    ".local/share/pnpm/store",
    "Library/pnpm/store",
    ".yarn/berry/cache",
    ".yarn/berry/metadata",
    ".bun/install/cache",
    ".local/share/uv/python",
    ".cargo/registry",
    ".cargo/git",
    "go/pkg/mod",
    "go/pkg/sumdb",
    ".m2/repository",
    ".m2/wrapper",
    ".gradle/caches",
    ".gradle/wrapper",
    ".nuget/packages",
    ".pub-cache/hosted",
)
# Poetry installs into its cache folder.
_NOT_CACHES = (".cache/pypoetry/virtualenvs", "Library/Caches/pypoetry/virtualenvs")


def of(repo: Repository) -> RepositoryCache:
    """Returns the repository's cache. One without its mark starts again, empty."""
    cache = layout.cache(repo.state.name)
    if not cache.mark.exists():
        with files.lock(repo.state.lock("cache")):
            if not cache.mark.exists():
                files.remove_tree(cache.home)
                files.remove_tree(cache.kept)
                files.write_atomic(cache.mark, "")
    return cache


def add_from(home: Path, repo: Repository, *, move: bool = False) -> None:
    """Copies what is new in the cache folders of `home`. Only trusted code may have written it.

    With `move`, those folders go, which leaves what was installed there.
    """
    shared = of(repo).home
    with files.lock(repo.state.lock("cache")):
        for path in _cached(home):
            target = shared / path.relative_to(home)
            if paths.real(target.parent) == target.parent:
                files.private_dir(target.parent)
                _merge(path, target, move=move)
            if move:
                files.remove(path)


def _cached(home: Path) -> Iterator[Path]:
    left_out = [home / name for name in _NOT_CACHES]
    for name in _CACHES:
        if (home / name).is_dir() and paths.real(home / name) == home / name:
            yield from _without(home / name, left_out)


def _without(path: Path, left_out: list[Path]) -> Iterator[Path]:
    if not any(other.is_relative_to(path) for other in left_out):
        yield path
    elif path not in left_out and _is_folder(path):
        for child in sorted(path.iterdir()):
            yield from _without(child, left_out)


def _merge(source: Path, target: Path, *, move: bool) -> None:
    """Adds each new folder or file whole, since other commands are reading the cache."""
    if _is_folder(source) and _is_folder(target):
        for child in sorted(source.iterdir()):
            with suppress(PermissionError):  # Go makes a module read-only once it is whole
                _merge(child, target / child.name, move=move)
        return
    if os.path.lexists(target) and not _is_newer_file(source, target):
        return
    if move and _moved(source, target):
        return
    draft = target.with_name(".qq-draft")
    files.remove(draft)
    if _is_folder(source):
        shutil.copytree(source, draft, symlinks=True, ignore=_special_files)
    elif source.is_symlink() or source.is_file():
        shutil.copy2(source, draft, follow_symlinks=False)
    else:
        return
    draft.replace(target)


def _moved(folder: Path, target: Path) -> bool:
    """Renames a folder if it can: a copy of a large one takes as long as its download."""
    if not _is_folder(folder):
        return False
    try:
        for parent, _, names in os.walk(folder):
            for name in _special_files(parent, names):
                os.unlink(os.path.join(parent, name))
        folder.rename(target)
    except OSError:  # it is read-only, or on another disk
        return False
    return True


def _is_newer_file(source: Path, target: Path) -> bool:
    if _is_folder(source) or _is_folder(target):
        return False
    return source.lstat().st_mtime_ns > target.lstat().st_mtime_ns


def _special_files(folder: str, _names: list[str]) -> list[str]:
    """The sockets and pipes in `folder`, and the devices by which an overlay marks a deletion."""
    special = []
    for entry in os.scandir(folder):
        if not (entry.is_symlink() or entry.is_dir() or entry.is_file()):
            special.append(entry.name)
    return special


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()
