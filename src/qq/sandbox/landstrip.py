"""Landstrip: Landlock and seccomp, or Seatbelt on macOS. It needs no namespaces and no root."""

import os
import re
import shlex
import shutil
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from qq.core import files, paths, process, programs
from qq.core.errors import QQError
from qq.sandbox.base import Command, Policy, copy_home, proxy_variables
from qq.sandbox.proxy import Proxy

_DEVICES = [Path("/dev", name) for name in ("null", "zero", "random", "urandom", "ptmx")]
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
        # Beside the folders the command can write, not in them.
        own = policy.tmp.with_name("landstrip")
        _write_git_shim(own / "bin" / "git", policy.git_folders)
        files.write_atomic(own / "policy.json", _policy_file(policy, own, port))
        env = {**command.env, **proxy_variables(port), "HOME": str(policy.home)}
        env |= {"TMPDIR": str(policy.tmp), "PATH": f"{own}/bin:{env.get('PATH', os.defpath)}"}
        ours, theirs = socket.socketpair()
        argv: process.Argv = [
            *paths.python_module("qq.sandbox.supervisor"), str(theirs.fileno()),
            self.program, own / "policy.json", *command.argv,
        ]  # fmt: skip
        with ours, theirs, process.spawn(
            argv, cwd=command.cwd, env=env, stdin=command.stdin, stdout=command.stdout,
            stderr=command.stderr, pass_fds=[theirs.fileno()],
        ) as child:  # fmt: skip
            yield child


def _policy_file(policy: Policy, own: Path, port: int) -> bytes:
    write = [*policy.write, policy.home, policy.tmp]
    granted = [*policy.read, own, *filter(None, [policy.home_template])]
    holes = [*policy.hidden, *write]
    real = {paths.real(path) for path in granted if path.exists()}
    read = {part for root in real for part in _without(root, holes)}
    read = {path for path in read if not any(path.is_relative_to(root) for root in write)}
    pointers = [tree / ".git" for tree in policy.git_folders if (tree / ".git").is_file()]
    git_folders = [tree / ".git" for tree in policy.git_folders if (tree / ".git").is_dir()]
    read = {part for root in read for part in _without(root, git_folders)}
    if globbed := [path for path in (*write, *read) if _GLOB.search(str(path))]:
        raise QQError(
            f"Landstrip would read {globbed[0]} as a pattern. Rename it, or install bubblewrap."
        )
    rules = {
        "allowWrite": [*write, *_DEVICES],
        # Without this, Landstrip lets a readable file be linked or moved into a writable folder.
        "denyWrite": [*read, *pointers],
        "allowRead": [*read, *write, *_DEVICES],
        "denyRead": [Path("/")],
    }
    return msgspec.json.encode({
        "filesystem": {key: sorted(map(str, value)) for key, value in rules.items()},
        "network": {"httpProxyPort": port, "allowUnixSockets": list(map(str, policy.sockets))},
    })  # fmt: skip


def _without(root: Path, holes: list[Path]) -> Iterator[Path]:
    """The largest paths that cover `root` but for the holes inside it."""
    if not (inner := [hole for hole in holes if root in hole.parents and os.path.exists(hole)]):
        yield root
        return
    for child in root.iterdir():
        # Landstrip would follow a symlink, and grant its target.
        if child not in inner and not child.is_symlink():
            yield from _without(child, inner)


def _write_git_shim(path: Path, git_folders: dict[Path, Path]) -> None:
    cases = "".join(
        f"{shlex.quote(str(tree))}) private={shlex.quote(str(private))} ;; "
        for tree, private in git_folders.items()
    )
    real = shlex.quote(str(programs.require("git")))
    head = (
        f"#!/bin/sh\nreal={real}\nprivate_folder() {{ case $1 in {cases}*) private= ;; esac; }}\n"
    )
    files.write_atomic(path, head + Path(__file__).with_name("git-shim.sh").read_text())
    path.chmod(0o700)


def unshare_links(folder: Path) -> None:
    """Gives each hard-linked file in `folder` content of its own.

    With no mounts in the way, package managers link their cache into the worktree, and through
    such a link a delegate could change the cache.
    """
    for path in folder.rglob("*"):
        if not path.is_symlink() and path.is_file() and path.stat().st_nlink > 1:
            shutil.copy2(path, copy := path.with_name(f".{os.urandom(4).hex()}"))
            copy.replace(path)
