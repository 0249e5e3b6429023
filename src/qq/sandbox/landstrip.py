"""Landstrip: Landlock and seccomp, for a Linux machine on which bubblewrap cannot run."""

import os
import re
from collections.abc import Iterable, Iterator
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
        "Running under Landstrip, which has no <(...), FIFOs, ptys or literal /tmp, and slower "
        "file access."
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
    read_only = _read_only(policy, write)
    read_only = _all_without(read_only, list(filter(Path.is_dir, git_entries)))
    for path in (*write, *read_only):
        if _GLOB.search(str(path)):
            raise QQError(
                f"Landstrip would read {path} as a pattern. Rename it, or install bubblewrap."
            )
    filesystem = {
        "allowWrite": _names([*write, *_DEVICES]),
        # Without this, Landstrip lets a readable file be linked or moved into a writable folder.
        "denyWrite": _names([*read_only, *filter(Path.is_file, git_entries)]),
        "allowRead": _names([*read_only, *write, *_DEVICES]),
        "denyRead": ["/"],
    }
    network = {"httpProxyPort": port, "allowUnixSockets": _names(policy.sockets)}
    return msgspec.json.encode({"filesystem": filesystem, "network": network})


def _names(listed: Iterable[Path]) -> list[str]:
    return sorted(map(str, listed))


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
