"""Telling ignored files apart by what made them: an installer, a compiler or a person."""

import os
from collections.abc import Iterator
from pathlib import Path

from qq.core.git import Git

_CACHES = ("__pycache__", "node_modules", ".egg-info", ".coverage", ".DS_Store")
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
)
_COMPILED = (".pyc", ".o", ".a", ".so", ".dylib", ".class", ".tsbuildinfo")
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
    return path.name in _DEPENDENCIES or path.suffix in _COMPILED or is_cache(path)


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
