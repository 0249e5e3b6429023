"""Taking in the span files of other machines."""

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
    reader, merged = reading.Reader(), Merged()
    batch: list[Span] = []
    with store.importing(repo):
        # Without the trace id: a Pi call imported on both machines has one span id and two traces.
        stored = {
            hash((s.span_id, s.start_time, s.attributes.revision)) for s in reading.briefs(repo)
        }
        for span, facts in (pair for path in paths for pair in reader.file(path)):
            if (key := hash((span.span_id, span.start_time, facts.revision))) in stored:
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
