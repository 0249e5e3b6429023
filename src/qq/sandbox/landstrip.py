"""Landstrip: Landlock and seccomp, or Seatbelt on macOS. It needs no namespaces and no root."""

import os
import re
import shlex
import shutil
import socket
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from qq.core import files, paths, process, programs
from qq.core.errors import QQError
from qq.core.layout import Scratch
from qq.sandbox.base import Command, Policy, copy_home, proxy_variables
from qq.sandbox.proxy import Proxy

_DEVICES = list(map(Path, ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom", "/dev/ptmx")))
_GLOB = re.compile(r"[*?\[\]]")


class Landstrip:
    name = "landstrip"
    caveat: str | None = (
        "Running under Landstrip. Installing bubblewrap would add <(...), FIFOs, ptys, a literal "
        "/tmp, loopback servers and faster file access."
    )

    def __init__(self) -> None:
        self.program = programs.require("landstrip")

    @contextmanager
    def start(self, command: Command, policy: Policy, proxy: Proxy) -> Iterator[process.Child]:
        if policy.home_template:
            copy_home(policy.home_template, policy.home)
        listener = socket.create_server(("127.0.0.1", 0), backlog=128)
        port = listener.getsockname()[1]
        proxy.serve(listener)
        own = Scratch(policy.tmp.parent).landstrip
        _write_git_shim(own / "bin" / "git", policy.git_folders)
        files.write_atomic(own / "policy.json", _policy_file(policy, own, port))
        env = {
            **command.env,
            **proxy_variables(port),
            "HOME": str(policy.home),
            "TMPDIR": str(policy.tmp),
            "PATH": f"{own}/bin:{command.env.get('PATH', os.defpath)}",
        }
        ours, theirs = socket.socketpair()
        supervisor = [*paths.python_module("qq.sandbox.supervisor"), str(theirs.fileno())]
        spawned = process.spawn(
            [*supervisor, self.program, own / "policy.json", *command.argv],
            cwd=command.cwd,
            env=env,
            stdin=command.stdin,
            stdout=command.stdout,
            stderr=command.stderr,
            pass_fds=[theirs.fileno()],
        )
        with ours, theirs, spawned as child:
            yield child


def _policy_file(policy: Policy, own: Path, port: int) -> bytes:
    write = [*policy.write, policy.home, policy.tmp]
    git_entries = [tree / ".git" for tree in policy.git_folders]
    read_only = _read_only(policy, own, write)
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


def _read_only(policy: Policy, own: Path, write: list[Path]) -> set[Path]:
    """The real paths that are granted for reading, less all that is hidden or writable."""
    granted = [*policy.read, own]
    if policy.home_template:
        granted.append(policy.home_template)
    roots = {paths.real(path) for path in granted if path.exists()}
    parts = _all_without(roots, [*policy.hidden, *write])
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


def _write_git_shim(path: Path, git_folders: dict[Path, Path]) -> None:
    real_git = shlex.quote(str(programs.require("git")))
    lines = ["#!/bin/sh", f"real={real_git}", "private_folder() { case $1 in"]
    for tree, private in git_folders.items():
        lines.append(f"{shlex.quote(str(tree))}) private={shlex.quote(str(private))} ;;")
    lines.append("*) private= ;; esac; }")
    lines.append(Path(__file__).with_name("git-shim.sh").read_text())
    files.write_atomic(path, "\n".join(lines), mode=0o700)


def unshare_links(folder: Path) -> None:
    """Gives each hard-linked file in `folder` content of its own.

    With no mounts in the way, package managers link their cache into the worktree, and through
    such a link a delegate could change the cache.
    """
    for path in folder.rglob("*"):
        if not path.is_symlink() and path.is_file() and path.stat().st_nlink > 1:
            copy = path.with_name(f".{os.urandom(4).hex()}")
            shutil.copy2(path, copy)
            copy.replace(path)
