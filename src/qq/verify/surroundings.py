"""A digest of what a command rests on besides its commit: toolchains, grants and copied files."""

import math
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from qq.core import paths
from qq.core.text import digest_of
from qq.sandbox import granted, visible
from qq.sandbox.context import SandboxContext

# Deep enough for a version manager's choice, as in `~/.rustup/update-hashes/stable`.
_TOOLCHAIN_DEPTH = 2
# The packages installed in a toolchain lie deeper: in a `lib`, a tool's environment, or a version.
_INSTALLED = (
    "python*/*-packages/*-info",
    "*/lib/python*/site-packages/*-info",
    "versions/*/lib/python*/site-packages/*-info",
    "node_modules/*/package.json",
    "versions/node/*/lib/node_modules/*/package.json",
)


def digest(context: SandboxContext) -> str:
    repo = context.repo
    folders, env = visible.toolchains(repo.checkout_roots())
    hidden = set(map(str, [*visible.private(), *repo.checkout_roots(), repo.common]))
    states: list[object] = []
    for folder in dict.fromkeys(map(paths.real, folders)):  # `/bin` is often `/usr/bin`
        states += _states(folder, _TOOLCHAIN_DEPTH, hidden)
        states += map(_state, _installed_in(folder))
    handed_in = [*granted.expanded(context.grants.read), *granted.copied(repo, repo.primary)]
    for path in sorted(handed_in):
        states += _states(paths.real(path), math.inf, hidden)
    where = (context.sandbox.name, repo.name)
    variables = granted.variables(context.grants)
    return digest_of(where, env, context.grants, variables, context.secrets, states)


def _installed_in(toolchain: Path) -> Iterator[Path]:
    for pattern in _INSTALLED:
        with suppress(OSError):
            yield from sorted(toolchain.glob(pattern))


def _states(root: Path, depth: float, hidden: set[str]) -> list[object]:
    """Returns the state of `root` and of what lies under it, entering no link."""
    states = [_state(root)]
    waiting = [(str(root), depth)]
    while waiting:
        folder, depth = waiting.pop()
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in sorted(entries, key=os.fspath):
                if entry.path in hidden or entry.name == "__pycache__":
                    continue
                states.append(_state(entry.path))
                if depth > 1 and entry.is_dir(follow_symlinks=False):
                    waiting.append((entry.path, depth - 1))
    return states


def _state(path: Path | str) -> object:
    """Returns a file's name, size and time. A folder's own time changes idly."""
    try:
        status = os.stat(path)
    except OSError:
        return str(path)
    if not stat.S_ISDIR(status.st_mode):
        return str(path), status.st_size, status.st_mtime_ns
    return str(path), os.path.islink(path) and os.readlink(path)
