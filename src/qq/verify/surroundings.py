"""A digest of what a command rests on besides its commit: toolchains, grants and copied files."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from qq.core import config
from qq.core.text import digest_of
from qq.sandbox import visible
from qq.sandbox.context import SandboxContext

# Deep enough for a version manager's choice, as in `~/.rustup/update-hashes/stable`.
_TOOLCHAIN_DEPTH = 2
_COPIED_DEPTH = 20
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
    states: list[object] = []
    for path in [*folders, *(Path(name).expanduser() for name in context.grants.read)]:
        states += _states(str(path), _TOOLCHAIN_DEPTH)
    for folder in folders:
        for path in _installed_in(folder):
            states += _states(str(path), 0)
    for pattern in config.operator_config().repository(repo).copy:
        for path in sorted(repo.primary.glob(pattern)):
            states += _states(str(path), _COPIED_DEPTH)
    where = (context.sandbox.name, repo.name)
    return digest_of(where, env, context.grants, context.secrets, states)


def _installed_in(toolchain: Path) -> Iterator[Path]:
    for pattern in _INSTALLED:
        with suppress(OSError):
            yield from sorted(toolchain.glob(pattern))


def _states(path: str, depth: int) -> Iterator[object]:
    """Yields each name, with the size and time of a file. A folder's own time changes idly."""
    yield path
    with suppress(OSError):
        if not os.path.isdir(path):
            status = os.stat(path)
            yield status.st_size, status.st_mtime_ns
        elif depth:
            for name in sorted(os.listdir(path)):
                if name != "__pycache__":
                    yield from _states(f"{path}/{name}", depth - 1)
