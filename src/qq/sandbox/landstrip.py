"""Landstrip: Landlock and seccomp, for a Linux machine on which bubblewrap cannot run."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import msgspec

from qq.core import files, paths, process, programs
from qq.core.errors import QQError
from qq.sandbox.base import Policy
from qq.sandbox.unmounted import Unmounted

_DEVICES = list(map(Path, ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom", "/dev/ptmx")))
_GLOB = re.compile(r"[*?\[\]]")


class Landstrip(Unmounted):
    name = "landstrip"
    caveat: str | None = (
        "Running under Landstrip, which has no <(...), FIFOs, ptys, Python multiprocessing or "
        "literal /tmp, and slower file access."
    )

    def __init__(self) -> None:
        self.program = programs.require("landstrip")

    def launcher(self, policy: Policy, folder: Path, ports: list[int]) -> process.Argv:
        # The granted ports are opened by `queries.py`, since a policy has room for only one.
        files.write_atomic(folder / "policy.json", policy_file(policy, ports[0]))
        return [self.program, "run", "--policy", folder / "policy.json"]


def policy_file(policy: Policy, port: int) -> bytes:
    write = [*policy.write, policy.home, policy.tmp]
    git_entries = [tree / ".git" for tree in policy.git_folders]
    masked = _hidden_in_checkouts(policy)
    by_name = {*masked, *git_entries}
    policy = replace(policy, hidden=list(set(policy.hidden) - by_name))
    read_only = _read_only(policy, write).difference(masked)
    for path in (*write, *read_only):
        if _GLOB.search(str(path)):
            raise QQError(
                f"Landstrip would read {path} as a pattern. Rename it, or install bubblewrap."
            )
    filesystem = {
        "allowWrite": _names([*write, *_DEVICES]),
        # Without this, Landstrip lets a readable file be linked or moved into a writable folder.
        "denyWrite": [
            *_names([*read_only, *filter(Path.exists, git_entries)]),
            *_frozen(masked, policy.write),
        ],
        "allowRead": _names([*read_only, *write, *_DEVICES]),
        "denyRead": ["/", *map(_pattern, masked)],
    }
    network = {"httpProxyPort": port, "allowUnixSockets": _names(policy.sockets)}
    return msgspec.json.encode({"filesystem": filesystem, "network": network})


def _names(listed: Iterable[Path]) -> list[str]:
    return sorted(map(str, listed))


def _hidden_in_checkouts(policy: Policy) -> list[Path]:
    """Returns the hidden paths that are denied by name, so that their folders still work."""
    above_grants: set[Path] = set()
    for path in (*policy.read, *policy.write, policy.home, policy.tmp):
        above_grants.update((path, *path.parents))
    trees = policy.git_folders.keys()
    roots = {*trees, *policy.write}
    inside = [path for path in policy.hidden if not roots.isdisjoint(path.parents)]
    masked = {path for path in inside if path not in above_grants}
    # Landstrip drops a denial that has a grant below it, such as that of git's objects.
    git_folders = {tree / ".git" for tree in trees if (tree / ".git").is_dir()}
    return sorted(masked | _all_without(git_folders, policy.read))


def _pattern(path: Path) -> str:
    """Returns a name for `path` that Landstrip takes, at the price of matching a few others."""
    return _GLOB.sub("?", os.fsencode(path).decode(errors="replace")).replace("\ufffd", "*")


def _frozen(masked: list[Path], write: list[Path]) -> list[str]:
    """Returns patterns that keep `masked` from changing, or from moving away with a folder."""
    patterns = set()
    for path in masked:
        patterns.add(_pattern(path))
        if _pattern(path) != str(path):
            patterns.add(f"{_pattern(path)}/**")
        for folder in path.parents:
            if any(root in folder.parents for root in write):
                # A plain path would cover all that the folder holds. A pattern covers only itself.
                patterns.add(f"/?{_pattern(folder)[2:]}")
    return sorted(patterns)


def _read_only(policy: Policy, write: list[Path]) -> set[Path]:
    """The real paths that are granted for reading, less all that is hidden or writable."""
    roots = {paths.real(path) for path in policy.read if path.exists()}
    hidden = [paths.real(path.parent) / path.name for path in policy.hidden]
    parts = _all_without(roots, [*hidden, *write])
    return {path for path in parts if not any(map(path.is_relative_to, write))}


def _all_without(roots: set[Path], holes: list[Path]) -> set[Path]:
    parts: set[Path] = set()
    for root in roots:
        parts.update(_without(root, holes))
    return parts


def _without(root: Path, holes: list[Path]) -> Iterator[Path]:
    """The largest paths that cover `root` but for the holes inside it."""
    inner = [hole for hole in holes if root in hole.parents and os.path.exists(hole)]
    if not inner:
        yield root
        return
    for child in root.iterdir():
        # Landstrip would follow a symlink, and grant its target.
        if child not in inner and not child.is_symlink():
            yield from _without(child, inner)
