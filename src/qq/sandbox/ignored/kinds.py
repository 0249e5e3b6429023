"""Telling ignored files apart by what made them: an installer, a compiler or a person."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from qq.core.git import Git

_CACHES = ("__pycache__", "node_modules", ".egg-info", ".coverage", ".DS_Store", "Thumbs.db")
_CACHE_MARKS = ("CACHEDIR.TAG", "pyvenv.cfg", "conda-meta")
_DEPENDENCIES = (
    "vendor",
    "deps",
    "Pods",
    "bower_components",
    "__pypackages__",
    ".yarn",
    ".pnp.cjs",
    ".pnp.loader.mjs",
    ".pnpm-store",
    ".tox",
    ".nox",
    ".pixi",
    ".gradle",
    ".dart_tool",
    ".eslintcache",
    ".hypothesis",
    ".deps",
    ".libs",
)
_COMPILED = re.compile(
    r".\.(py[cod]|l?[oa]|d|so(\.\d+)*|dylib|ko|gcda|gcno|class|beam|elc|mo|tsbuildinfo)$"
)
_OF_AN_ENVIRONMENT = (
    "pyvenv.cfg",
    "bin",
    "etc",
    "include",
    "lib",
    "lib64",
    "man",
    "share",
    "src",
    ".gitignore",
    ".lock",
    "CACHEDIR.TAG",
)
_BUILD_FOLDERS = (
    "dist",
    "build",
    "_build",
    ".build",
    "out",
    "obj",
    "target",
    "coverage",
    "htmlcov",
    ".next",
    ".nuxt",
    ".svelte-kit",
    ".turbo",
)


def is_in_cache(path: str) -> bool:
    """Whether tools make `path` again, like what tests leave where there is no ignore file."""
    return any(part.endswith(_CACHES) for part in Path(path).parts)


def is_cache(path: Path) -> bool:
    """Whether `path` is sure to hold only what a tool can fetch or make again."""
    if path.name.endswith(_CACHES):
        return True
    return any(os.path.exists(path / mark) for mark in _CACHE_MARKS)


def is_installed(path: Path) -> bool:
    """Whether `path` is a dependency, a cache or compiled code."""
    if _COMPILED.search(path.name) and not os.path.isdir(path):  # `conf.d` is no compiler's
        return True
    return path.name in _DEPENDENCIES or is_cache(path)


def strays_in(path: Path) -> list[Path]:
    """Returns what else a virtual environment holds, as after `python -m venv .` among notes."""
    if not os.path.exists(path / "pyvenv.cfg"):
        return []
    others = [child for child in children(path) if child.name not in _OF_AN_ENVIRONMENT]
    return [child for child in others if not (is_cache(child) or _is_stamp(child))]


def _is_stamp(path: Path) -> bool:
    """Whether `path` is an empty file, such as a Makefile leaves to say that it has installed."""
    return os.path.isfile(path) and not os.path.getsize(path)


def holds_only_caches(path: Path) -> bool:
    """Whether all at or below `path` is a cache, like what a removed package leaves behind."""
    if is_cache(path) or path.suffix == ".pyc":
        return not strays_in(path)
    inside = [] if os.path.islink(path) else children(path)
    return bool(inside) and all(map(holds_only_caches, inside))


def is_build_folder(path: Path) -> bool:
    return path.name in _BUILD_FOLDERS and path.is_dir()


def ignored_in(git: Git) -> list[Path]:
    """Returns a work tree's ignored files, with a folder in place of all that it holds."""
    assert git.tree
    flags = ("--others", "--ignored", "--exclude-standard", "--directory")
    found = {git.tree / name for name in git.fields("ls-files", "-z", *flags)}
    return sorted(path for path in found if found.isdisjoint(path.parents))


def files_in(path: Path) -> Iterator[Path]:
    """Yields the regular files at or below `path`, but for what is installed there."""
    if path.is_symlink():
        return
    if path.is_file():
        yield path
    for child in children(path):
        if not is_installed(child):
            yield from files_in(child)


def children(path: Path) -> list[Path]:
    """Returns what a folder holds; for a file, or a folder that cannot be read, nothing."""
    try:
        return sorted(path.iterdir())
    except OSError:
        return []
