"""The append-only span store: one JSON line per span, one file per repository name."""

import os
import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path

import msgspec

from qq.core import files, layout, paths
from qq.core.errors import QQError
from qq.core.git.repository import Repository
from qq.observe.spans import Span


def path(repo: Repository) -> Path:
    """Returns the real path of a repository's store. Refuses one that git could pick up."""
    first_name = repo.state.name.removesuffix(f"-{repo.id}")  # it outlasts a rename
    named = layout.spans(first_name)
    real = paths.real(named)
    for folder in real.parents:
        if os.path.isfile(f"{folder}/.git") or os.path.lexists(f"{folder}/.git/HEAD"):
            raise QQError(
                f"The span store {real} is inside the git worktree {folder}. "
                "Set XDG_STATE_HOME to a folder outside it, with no symlink leading back."
            )
    if os.path.lexists(real) and not real.is_file():
        raise QQError(f"The span store {named} is not a regular file. Move it away.")
    return real


def append(repo: Repository, spans: Iterable[Span]) -> None:
    """Stores `spans` as the repository's own."""
    owner = {"repo.id": repo.id}
    owned = [msgspec.structs.replace(span, attributes=span.attributes | owner) for span in spans]
    try:
        lines = msgspec.json.Encoder().encode_lines(owned)
    except UnicodeEncodeError as error:
        raise QQError(f"A span's text must be UTF-8, and '{error.object}' is not.") from None
    if lines:
        files.append_lines(path(repo), lines)


def record(repo: Repository, span: Span) -> None:
    """Appends a span for work in progress, whose outcome a failure to record must not change."""
    try:
        append(repo, [span])
    except (OSError, QQError) as error:
        print(f"qq: could not record a span: {error}", file=sys.stderr)


def import_lock(repo: Repository) -> AbstractContextManager[None]:
    """Returns the lock to hold from looking for what is stored to appending the rest."""
    return files.lock(layout.span_import_lock(path(repo)))
