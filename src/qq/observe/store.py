"""The append-only span store: one JSON line per span, one file per repository name."""

import sys
from collections.abc import Iterable
from pathlib import Path

import msgspec

from qq.core import files, paths
from qq.core.errors import QQError
from qq.core.repository import Repository
from qq.observe.spans import Span


def path(repo: Repository) -> Path:
    return paths.state_dir() / "spans" / repo.name / "spans.jsonl"


def append(repo: Repository, spans: Iterable[Span]) -> None:
    owner = {"repo.id": repo.id}
    owned = [msgspec.structs.replace(s, attributes=s.attributes | owner) for s in spans]
    files.append_lines(path(repo), msgspec.json.Encoder().encode_lines(owned))


def record(repo: Repository, span: Span) -> None:
    """Appends a span for work in progress, whose outcome a failure to record must not change."""
    try:
        append(repo, [span])
    except (OSError, QQError) as error:
        print(f"qq: could not record a span: {error}", file=sys.stderr)
