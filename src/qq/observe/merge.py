"""Taking in the span files of other machines."""

from itertools import chain
from pathlib import Path

from msgspec import Struct

from qq.core.errors import QQError
from qq.core.git.repository import Repository
from qq.observe import reading, store
from qq.observe.spans import Span

_BATCH = 5000


class Merged(Struct):
    added: int = 0
    already_stored: int = 0
    skipped: int = 0  # bad lines


def merge(repo: Repository, paths: list[Path]) -> Merged:
    """Appends their spans as this repository's own, whatever id it has over there."""
    for path in paths:
        if not path.is_file():
            raise QQError(f"{path} is not a file. Give a spans.jsonl.")
        if path.stat().st_size and not next(reading.Reader().file(path), None):
            raise QQError(
                f"{path} holds no spans. For a Pi session, use `qq observe read-session`."
            )
    reader = reading.Reader()
    merged = Merged()
    batch: list[Span] = []
    with store.import_lock(repo):
        # Without the trace id: a Pi call imported on both machines has one span id and two traces.
        stored = set()
        for brief in reading.briefs(repo):
            stored.add(hash((brief.span_id, brief.start_time, brief.attributes.revision)))
        for span, facts in chain.from_iterable(map(reader.file, paths)):
            key = hash((span.span_id, span.start_time, facts.revision))
            if key in stored:
                merged.already_stored += 1
                continue
            stored.add(key)
            batch.append(span)
            merged.added += 1
            if len(batch) == _BATCH:
                store.append(repo, batch)
                batch.clear()
        store.append(repo, batch)
    merged.skipped = reader.skipped
    return merged
