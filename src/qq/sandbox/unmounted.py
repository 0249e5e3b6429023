"""What Landstrip and Seatbelt share. With no namespaces, a command sees the machine's own paths."""

import os
import shlex
import socket
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from qq.core import files, paths, process, programs
from qq.core.layout import Scratch
from qq.sandbox.base import Command, Policy, copy_home
from qq.sandbox.proxy import Proxy
from qq.sandbox.variables import with_proxy


class Unmounted(ABC):
    """A sandbox that filters a command's calls, and can neither mount nor hide a folder."""

    @abstractmethod
    def launcher(self, policy: Policy, folder: Path, ports: list[int]) -> process.Argv:
        """Writes the rules into `folder`, and returns what goes before `-- COMMAND`.

        `ports` are the proxy's and then the granted ones, all on loopback.
        """

    def variables(self, policy: Policy) -> dict[str, str]:
        """Returns what leads programs to the command's own home and temporary folders."""
        return {"HOME": str(policy.home), "TMPDIR": str(policy.tmp)}

    @contextmanager
    def start(self, command: Command, policy: Policy, proxy: Proxy) -> Iterator[process.Child]:
        listener = socket.create_server(("127.0.0.1", 0), backlog=128)
        port = listener.getsockname()[1]
        proxy.serve(listener)
        own = Scratch(policy.tmp.parent).sandbox
        files.write_atomic(own / "bin" / "git", git_shim(policy.git_folders), mode=0o700)
        copy_home(policy)
        # What setup made may name the home that it had.
        read = [*policy.read, own, *policy.home_layers]
        ports = [port, *proxy.network.ports]
        launcher = self.launcher(replace(policy, read=read), own, ports)
        env = with_proxy({**command.env, **self.variables(policy)}, port)
        env["PATH"] = f"{own}/bin:{command.env.get('PATH', os.defpath)}"
        ours, theirs = socket.socketpair()
        supervisor = paths.python_module("qq.sandbox.supervisor")
        supervisor += [str(theirs.fileno()), ",".join(map(str, ports))]
        spawned = process.spawn(
            [*supervisor, *launcher, "--", *command.argv],
            cwd=command.cwd,
            env=env,
            stdin=command.stdin,
            stdout=command.stdout,
            stderr=command.stderr,
            pass_fds=[theirs.fileno()],
        )
        with ours, theirs, spawned as child:
            yield child


def git_shim(git_folders: dict[Path, Path]) -> str:
    """Returns a script that runs git with the private folder of whichever work tree it is in."""
    real_git = shlex.quote(str(programs.require("git")))
    lines = ["#!/bin/sh", f"real={real_git}", "private_folder() {", "  :"]
    for tree, private in git_folders.items():
        # Not by name, which a file system that ignores case lets a `cd` spell in many ways.
        is_tree = f'[ "$1" -ef {shlex.quote(str(tree))} ]'
        lines.append(f"  {is_tree} && private={shlex.quote(str(private))}")
    lines.append("}")
    lines.append(Path(__file__).with_name("git-shim.sh").read_text())
    return "\n".join(lines)
