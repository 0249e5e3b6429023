"""bubblewrap: own user, process, network and mount namespaces, with only what is granted."""

import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from qq.core import files, paths, process, programs
from qq.core.errors import QQError
from qq.sandbox import visible
from qq.sandbox.base import Command, Policy, copy_home, proxy_variables
from qq.sandbox.proxy import Proxy

# Root keeps its capabilities unless they are dropped, and could then remount anything.
_ISOLATION = ["--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--new-session"]
_LISTEN = Path(__file__).with_name("listen.py")
_TMP = Path("/tmp")
_PROXY_PORTS = range(31280, 31380)  # below the ephemeral range, and no common server's
_LOWEST_PORT = 1024  # that a process with no capabilities may listen on
Mounts = dict[Path, list[str | Path]]


class Bubblewrap:
    name = "bubblewrap"
    caveat: str | None = None

    def __init__(self) -> None:
        self.program = programs.require("bwrap")
        self._overlays: dict[Path, bool] = {}

    @contextmanager
    def start(self, command: Command, policy: Policy, proxy: Proxy) -> Iterator[process.Child]:
        forwards = sorted(set(proxy.reach.ports))
        if forwards and forwards[0] < _LOWEST_PORT:
            raise QQError(
                f"bubblewrap cannot forward port {forwards[0]}. Serve it on {_LOWEST_PORT} or "
                "above, or, if it speaks HTTP, set `sandbox: landstrip` in your config."
            )
        port = next(port for port in _PROXY_PORTS if port not in forwards)
        env = {**command.env, **proxy_variables(port), "TMPDIR": str(_TMP)}
        env |= dict.fromkeys(("NO_PROXY", "no_proxy"), "localhost,127.0.0.1,::1")
        env["HOME"] = str(policy.home_template or policy.home)
        ours, theirs = socket.socketpair()
        argv: process.Argv = [
            self.program, *_ISOLATION, "--die-with-parent", *self._mounts(policy),
            "--chdir", command.cwd, "--", visible.python(), "-I", "-S", "/run/qq/listen.py",
            str(theirs.fileno()), ",".join(map(str, [port, *forwards])), *command.argv,
        ]  # fmt: skip
        with ours, theirs, process.spawn(
            argv, env=env, stdin=command.stdin, stdout=command.stdout, stderr=command.stderr,
            pass_fds=[theirs.fileno()],
        ) as child:  # fmt: skip
            theirs.close()
            ours.settimeout(0.1)
            # A failed launch closes the channel, and says why in the child's own output.
            with suppress(IndexError, ConnectionError):
                for forward_to in [None, *forwards]:
                    proxy.serve(_listener(ours, child), forward_to)
                if child.poll() is None:  # killed while setting up, it took nothing with it
                    ours.send(b".")
            ours.close()
            yield child

    def _mounts(self, policy: Policy) -> list[str | Path]:
        mounts: Mounts = {Path("/dev"): ["--dev"], Path("/proc"): ["--proc"]}
        hidden = set(policy.hidden)
        for path in sorted(set(policy.read)):
            # Within a mounted folder the path is there already, perhaps as a symlink.
            nearest = next((p for p in path.parents if p in mounts or p in hidden), None)
            if nearest not in mounts or path in hidden:
                mounts[path] = ["--ro-bind-try", path]
        mounts |= {path: ["--bind", path] for path in policy.write}
        mounts |= _masks(policy, list(mounts))
        mounts |= {path: ["--ro-bind-try", path] for path in policy.sockets}
        mounts[policy.home_template or policy.home] = self._home(policy)
        mounts[Path("/run/qq/listen.py")] = ["--ro-bind", _LISTEN]
        for tree, private in policy.git_folders.items():
            mounts[tree / ".git"] = _git_entry(tree, private)
        mounts |= _tmp(policy.tmp, list(mounts))
        ordered = sorted(mounts, key=lambda path: len(path.parts))
        # Else a write to a hidden path would seem to work. Folders right under /tmp stay open.
        empty = [path for path in ordered if mounts[path] == ["--tmpfs"] and path.parent != _TMP]
        sealed = [Path("/"), *empty]
        return [
            *(part for path in ordered for part in (*mounts[path], path)),
            *(part for path in sealed for part in ("--remount-ro", str(path))),
        ]

    def _home(self, policy: Policy) -> list[str | Path]:
        template, home = policy.home_template, policy.home
        if template and any(template.iterdir()):
            work = files.private_dir(home.with_name(f"{home.name}-overlay"))
            overlay: list[str | Path] = ["--overlay-src", template, "--overlay", home, work]
            if home not in self._overlays:
                # Overlays need bubblewrap 0.11, Linux 5.11 and a filesystem that takes them.
                trial = [*self._bare, *overlay, template, "/bin/sh", "-c", ":"]
                self._overlays[home] = not process.run(trial, env={}, check=False).returncode
            if self._overlays[home]:
                return overlay
            copy_home(template, home)
        return ["--bind", home]

    @cached_property
    def _bare(self) -> list[str | Path]:
        return [self.program, *_ISOLATION, "--ro-bind", "/", "/"]


def _listener(channel: socket.socket, child: process.Child) -> socket.socket:
    """A killed bubblewrap can leave its second process asleep, holding the channel open."""
    deadline = time.monotonic() + 30
    while child.poll() is None:
        with suppress(TimeoutError):
            return socket.socket(fileno=socket.recv_fds(channel, 1, 1)[1][0])
        if time.monotonic() > deadline:
            raise TimeoutError("bubblewrap did not start in 30s.")
    raise ConnectionError


def _masks(policy: Policy, mounted: list[Path]) -> Mounts:
    """Covers what a mounted folder would expose: hidden paths, and listening Unix sockets."""
    roots, masks = set(mounted), Mounts()
    for path in sorted({*policy.hidden, *_unix_sockets()} - roots):
        nearest = next((p for p in path.parents if p in roots or p in masks), None)
        if nearest in roots and os.path.exists(path) and paths.real(path) == path:
            masks[path] = ["--tmpfs"] if path.is_dir() else ["--ro-bind", os.devnull]
    return masks


def _unix_sockets() -> Iterator[Path]:
    # A read-only mount does not stop a connection to a socket in it.
    for line in os.fsdecode(Path("/proc/net/unix").read_bytes()).split("\n"):
        if path := line.partition(" /")[2]:
            yield Path("/", path)


def _git_entry(tree: Path, private: Path) -> list[str | Path]:
    if (tree / ".git").is_dir():
        return ["--bind", private]
    pointer = private.with_name(f"{private.name}.pointer")
    files.write_atomic(pointer, f"gitdir: {private}\n")
    return ["--ro-bind", pointer]


def _tmp(tmp: Path, mounted: list[Path]) -> Mounts:
    """A private /tmp. No mount point goes inside it, where a symlink could redirect bubblewrap."""
    mounts: Mounts = {_TMP: ["--bind", tmp]}
    for top in {path.parts[2] for path in mounted if _TMP in path.parents}:
        if (tmp / top).is_symlink():
            (tmp / top).unlink()
        if _TMP / top not in mounted:
            mounts[_TMP / top] = ["--tmpfs"]
    return mounts
