"""bubblewrap: own user, process, network and mount namespaces, with only what is granted."""

import os
import socket
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from qq.core import files, process, programs
from qq.core.errors import QQError
from qq.core.layout import Scratch
from qq.sandbox import masks, visible
from qq.sandbox.base import Command, Policy, View, copy_home
from qq.sandbox.masks import Arguments, Mounts
from qq.sandbox.proxy import Proxy
from qq.sandbox.variables import with_proxy

# Root keeps its capabilities unless they are dropped, and could then remount anything.
_ISOLATION = ["--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--new-session"]
_LISTEN = Path(__file__).with_name("listen.py")
_LISTEN_INSIDE = Path("/run/qq/listen.py")
_TMP = Path("/tmp")
_PROXY_PORTS = range(31280, 31380)  # below the ephemeral range, and no common server's
_LOWEST_PORT = 1024  # that a process with no capabilities may listen on


class Bubblewrap:
    name = "bubblewrap"
    caveat: str | None = None

    def __init__(self) -> None:
        self.program = programs.require("bwrap")
        self._overlay_works: dict[tuple[Path, int], bool] = {}

    @contextmanager
    def start(self, command: Command, policy: Policy, proxy: Proxy) -> Iterator[process.Child]:
        forwards = _forwarded_ports(proxy)
        proxy_port = next(port for port in _PROXY_PORTS if port not in forwards)
        env = {
            **command.env,
            "GIT_DISCOVERY_ACROSS_FILESYSTEM": "1",  # a checkout can be made of several mounts
            "TMPDIR": str(_TMP),
            "HOME": str(policy.home_template or policy.home),
        }
        ours, theirs = socket.socketpair()
        with ours, theirs:
            ports = ",".join(map(str, [proxy_port, *forwards]))
            bwrap: Arguments = [self.program, *_ISOLATION, "--die-with-parent"]
            bwrap += _mount_arguments(self._mounts(policy))
            bwrap += ["--chdir", _as_seen(command.cwd, policy.view), "--"]
            listen: Arguments = [visible.python(), "-I", "-S", _LISTEN_INSIDE]
            listen += [str(theirs.fileno()), ports]
            with process.spawn(
                [*bwrap, *listen, *command.argv],
                env=with_proxy(env, proxy_port),
                stdin=command.stdin,
                stdout=command.stdout,
                stderr=command.stderr,
                pass_fds=[theirs.fileno()],
            ) as child:
                theirs.close()
                _serve_ports(ours, child, proxy=proxy, forwards=forwards)
                yield child

    def _mounts(self, policy: Policy) -> Mounts:
        mounts: Mounts = {Path("/dev"): ["--dev"], Path("/proc"): ["--proc"]}
        hidden = set(policy.hidden)
        for path in sorted(set(policy.read)):
            # Within a mounted folder the path is there already, perhaps as a symlink.
            if masks.nearest_parent(path, {*mounts, *hidden}) not in mounts or path in hidden:
                mounts[path] = ["--ro-bind-try", path]
        for path in policy.write:
            mounts[path] = ["--bind", path]
        mounts |= masks.over([*policy.hidden, *_unix_sockets()], set(mounts))
        for path in policy.sockets:
            mounts[path] = ["--ro-bind-try", path]
        mounts[policy.home_template or policy.home] = self._home(policy)
        mounts[_LISTEN_INSIDE] = ["--ro-bind", _LISTEN]
        for tree, private in policy.git_folders.items():
            mounts[tree / ".git"] = _git_entry(tree, private)
        mounts = _with_checkout_shown(mounts, policy) | _overlay_mounts(policy.view)
        masks.refuse_too_many(mounts)
        return mounts | _private_tmp(policy.tmp, list(mounts))

    def _home(self, policy: Policy) -> Arguments:
        """The home folder's mount: an overlay on its layers, or else a copy of them."""
        scratch = Scratch(policy.home.parent)
        layers = policy.home_layers
        if layers and self.can_layer(layers[0], scratch.root):
            return _overlay(layers, policy.home, scratch.home_overlay)
        copy_home(policy)
        return ["--bind", policy.home]

    def can_layer(self, lower: Path, scratch: Path) -> bool:
        """Whether `lower` can be seen through a layer that is kept in `scratch`.

        Overlays need bubblewrap 0.11, Linux 5.11 and a filesystem that takes them.
        """
        key = (lower, files.private_dir(scratch).stat().st_dev)
        if key not in self._overlay_works:
            folders = Scratch(Path(tempfile.mkdtemp(dir=scratch)))
            trial: Arguments = [self.program, *_ISOLATION, "--ro-bind", "/", "/"]
            trial += _overlay([lower], folders.tree_layer, folders.tree_overlay)
            trial += [lower, "/bin/sh", "-c", ":"]
            self._overlay_works[key] = process.run(trial, env={}, check=False).returncode == 0
            files.remove_tree(folders.root)
        return self._overlay_works[key]


def _overlay(lower: Iterable[Path], upper: Path, work: Path) -> Arguments:
    arguments: Arguments = []
    for layer in lower:
        arguments += ["--overlay-src", layer]
    return [*arguments, "--overlay", files.private_dir(upper), files.private_dir(work)]


def _as_seen(path: Path, view: View | None) -> Path:
    if view and path.is_relative_to(view.tree):
        return view.seen_at / path.relative_to(view.tree)
    return path


def _with_checkout_shown(mounts: Mounts, policy: Policy) -> Mounts:
    """Adds the checkout where it is seen, with the masks and git folders of its own path."""
    view = policy.view
    if not view:
        return masks.as_listings(mounts, policy.ignored)
    scratch = Scratch(policy.tmp.parent)
    lower = list(view.beneath)
    if view.throwaway:
        lower.append(view.tree)
        if policy.ignored:
            lower.append(masks.whiteouts(view.tree, policy.ignored, scratch.sandbox / "whiteouts"))
        unmasked = masks.taken_off(mounts, set(policy.ignored))
        seen = _view_mounts(view, unmasked)
        seen[view.seen_at] = _overlay(lower, scratch.tree_layer, scratch.tree_overlay)
        if view.seen_at == view.tree:
            return unmasked | seen
        return masks.as_listings(mounts, policy.ignored) | seen
    mounts = masks.as_listings(mounts, policy.ignored)
    seen = _view_mounts(view, mounts)
    if lower:
        seen[view.seen_at] = _overlay(lower, view.tree, scratch.tree_overlay)
    return mounts | seen


def _view_mounts(view: View, mounts: Mounts) -> Mounts:
    return {_as_seen(path, view): mounts[path] for path in mounts if path.is_relative_to(view.tree)}


def _overlay_mounts(view: View | None) -> Mounts:
    """Each overlay where it is seen, and its shared files at the real path, which logs give."""
    mounts: Mounts = {}
    for overlay in view.overlays if view else ():
        if overlay.has_place:
            overlay.folder.mkdir(exist_ok=True)
            mounts[overlay.folder] = ["--ro-bind", overlay.lower[0]]
            layers = _overlay(overlay.lower, overlay.writes.tree_layer, overlay.writes.tree_overlay)
            mounts[_as_seen(overlay.folder, view)] = layers
    return mounts


def _forwarded_ports(proxy: Proxy) -> list[int]:
    ports = sorted(set(proxy.network.ports))
    if ports and ports[0] < _LOWEST_PORT:
        raise QQError(
            f"bubblewrap cannot forward port {ports[0]}. Serve it on {_LOWEST_PORT} or "
            "above, or set `sandbox: landstrip` in your config."
        )
    return ports


def _serve_ports(
    channel: socket.socket, child: process.Child, *, proxy: Proxy, forwards: list[int]
) -> None:
    """Serves each port that `listen.py` opens inside, and then lets the command start."""
    channel.settimeout(0.1)
    # A failed launch closes the channel, and says why in the child's own output.
    with channel, suppress(IndexError, ConnectionError):
        for forward_to in [None, *forwards]:
            proxy.serve(_receive_listener(channel, child), forward_to)
        if child.poll() is None:  # killed while setting up, it took nothing with it
            channel.send(b".")


def _receive_listener(channel: socket.socket, child: process.Child) -> socket.socket:
    # It polls, since a killed bubblewrap can leave its second process holding the channel open.
    deadline = time.monotonic() + 30
    while child.poll() is None:
        with suppress(TimeoutError):
            _, descriptors, _, _ = socket.recv_fds(channel, 1, 1)
            return socket.socket(fileno=descriptors[0])
        if time.monotonic() > deadline:
            raise TimeoutError("bubblewrap did not start in 30s.")
    raise ConnectionError


def _mount_arguments(mounts: Mounts) -> Arguments:
    """Mounts parents before their children, and then makes the empty folders read-only."""
    mounting: Arguments = []
    sealing: Arguments = ["--remount-ro", "/"]
    for path in sorted(mounts, key=lambda path: len(path.parts)):
        mounting += [*mounts[path], path]
        # Else a write to a hidden path would seem to work. Folders right under /tmp stay open.
        is_hidden = mounts[path] == ["--tmpfs"] and path.parent != _TMP
        if is_hidden or mounts[path] == masks.LISTED:
            sealing += ["--remount-ro", path]
    return mounting + sealing


def _unix_sockets() -> Iterator[Path]:
    # A read-only mount does not stop a connection to a socket in it.
    for line in os.fsdecode(Path("/proc/net/unix").read_bytes()).split("\n"):
        if path := line.partition(" /")[2]:
            yield Path("/", path)


def _git_entry(tree: Path, private: Path) -> Arguments:
    """The mount that puts a private git folder in place of `.git`, be it a folder or a file."""
    if (tree / ".git").is_dir():
        return ["--bind", private]
    pointer = private.with_name(f"{private.name}.pointer")
    files.write_atomic(pointer, f"gitdir: {private}\n")
    return ["--ro-bind", pointer]


def _private_tmp(tmp: Path, mounted: list[Path]) -> Mounts:
    """A private /tmp. No mount point goes inside it, where a symlink could redirect bubblewrap."""
    mounts: Mounts = {_TMP: ["--bind", tmp]}
    for path in mounted:
        if _TMP not in path.parents:
            continue
        top = path.relative_to(_TMP).parts[0]
        if (tmp / top).is_symlink():
            (tmp / top).unlink()
        if _TMP / top not in mounted:
            mounts[_TMP / top] = ["--tmpfs"]
    return mounts
