"""Telling ignored files apart by what made them: an installer, a compiler or a person."""

import os
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from qq.core.git import Git
from qq.sandbox.ignored import strays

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
# The endings that compilers give to what they write beside a source file, by the source's.
_WRITTEN_BESIDE = {
    ".ts": (".js", ".js.map", ".d.ts", ".d.ts.map"),
    ".tsx": (".js", ".jsx", ".js.map", ".d.ts", ".d.ts.map"),
    ".coffee": (".js", ".js.map"),
    ".res": (".bs.js", ".res.js", ".res.mjs"),
    ".scss": (".css", ".css.map"),
    ".less": (".css", ".css.map"),
    ".pyx": (".c", ".cpp"),
    ".proto": (".pb.go", "_grpc.pb.go", ".pb.cc", ".pb.h", "_pb2.py", "_pb2.pyi", "_pb2_grpc.py"),
    ".dart": (".g.dart", ".freezed.dart"),
}
_ENDINGS_WRITTEN = tuple(chain.from_iterable(_WRITTEN_BESIDE.values()))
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


def is_environment(path: Path) -> bool:
    """Whether `path` is a `node_modules` or a virtual environment."""
    return path.name == "node_modules" or os.path.exists(path / "pyvenv.cfg")


def is_installed(path: Path) -> bool:
    """Whether `path` is a dependency, a cache or compiled code."""
    if _COMPILED.search(path.name) and not os.path.isdir(path):  # `conf.d` is no compiler's
        return True
    return path.name in _DEPENDENCIES or is_cache(path)


def compiled_from_tracked(git: Git, ignored: list[Path]) -> set[Path]:
    """Returns those of `ignored` that a compiler wrote beside a tracked source file."""
    assert git.tree
    likely = {path for path in ignored if path.name.endswith(_ENDINGS_WRITTEN)}
    if not likely:
        return set()
    compiled = set()
    for name in git.fields("ls-files", "-z"):
        stem, suffix = os.path.splitext(name)
        for ending in _WRITTEN_BESIDE.get(suffix, ()):
            compiled.add(git.tree / f"{stem}{ending}")
    return likely & compiled


def strays_in(path: Path) -> list[Path]:
    """Returns what else a dependency folder holds, such as a bought library in `vendor`."""
    others = strays.among(path, children(path))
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
    return list(ignored_with_contents(git))


def ignored_with_contents(git: Git) -> dict[Path, list[Path]]:
    """Maps each path of `ignored_in` to the ignored paths in it, if no rule names it itself."""
    assert git.tree
    flags = ("--others", "--ignored", "--exclude-standard", "--directory")
    listed = {git.tree / name for name in git.fields("ls-files", "-z", *flags)}
    found: dict[Path, list[Path]] = {}
    for path in sorted(listed):
        if above := listed.intersection(path.parents):
            found[min(above)].append(path)
        else:
            found[path] = []
    return found


def files_in(path: Path) -> Iterator[Path]:
    """Yields the regular files at or below `path`, but for what is installed there."""
    if path.is_symlink():
        return
    if path.is_file():
        yield path
    for child in not_installed_in(path):
        yield from files_in(child)


def not_installed_in(folder: Path) -> Iterator[Path]:
    """Yields what a folder holds, with each dependency folder's strays in its place."""
    for child in children(folder):
        if not is_installed(child):
            yield child
        elif not child.is_symlink():
            yield from strays_in(child)


def children(path: Path) -> list[Path]:
    """Returns what a folder holds; for a file, or a folder that cannot be read, nothing."""
    try:
        return sorted(path.iterdir())
    except OSError:
        return []
