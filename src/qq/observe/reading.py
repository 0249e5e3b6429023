"""Reading span files, a block at a time. Nothing here changes one."""

import fcntl
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Annotated, Generic, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from qq.core.git.repository import Repository
from qq.observe import store
from qq.observe.spans import Amount, Moment, Phase, Span
from qq.observe.usage import Usage

BLOCK = 96 * 1024  # with the spans decoded from it, this stays in the processor's cache
REVISION = "span.revision"
_BAD = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
T = TypeVar("T")
Count = Annotated[int, Meta(ge=0)]
Label = str | int | None


class Facts(Struct, frozen=True, gc=False):
    """The attributes that qq interprets, in the order it writes them: that decodes fastest."""

    role: Label = field(default=None, name="gen_ai.agent.name")
    run: Label = field(default=None, name="run.id")
    task: Label = field(default=None, name="task.id")
    model: Label = field(default=None, name="gen_ai.request.model")
    input: Count = field(default=0, name="gen_ai.usage.input_tokens")
    output: Count = field(default=0, name="gen_ai.usage.output_tokens")
    cache_read: Count = field(default=0, name="gen_ai.usage.cache_read.input_tokens")
    cache_write: Count = field(default=0, name="gen_ai.usage.cache_creation.input_tokens")
    cost: Amount | None = field(default=None, name="cost.usd")
    cost_unknown: bool = field(default=False, name="cost.unknown")
    repo: Label = field(default=None, name="repo.id")
    outcome: Label = None
    exit_status: Label = field(default=None, name="exit.status")
    # A span that can grow is appended again under the same ids, and its highest revision counts.
    revision: Count = field(default=0, name=REVISION)

    @property
    def usage(self) -> Usage:
        unpriced = self.cost is None and bool(self.input or self.output or self.cost_unknown)
        return Usage.from_span_counts(
            all_input=self.input,
            output=self.output,
            cache_read=self.cache_read,
            cache_write=self.cache_write,
            cost_usd=self.cost,
            unpriced_calls=int(unpriced),
        )


class Brief(Struct, kw_only=True, gc=False):
    """A span without the parts that adding up does not need."""

    schema_version: Literal[1] = 1
    trace_id: str
    span_id: str
    parent_span_id: str | None
    name: str
    phase: Phase | None
    actor: str
    start_time: Moment
    duration_ms: Amount
    status: str
    source: str
    attributes: Facts


def facts(span: Span) -> Facts:
    return msgspec.convert(span.attributes, Facts, strict=False)


def size(path: Path) -> int:
    """Returns a store's size, up to the end of the last finished append."""
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH)
            return file.seek(0, 2)
    except FileNotFoundError:
        return 0


def blocks(path: Path, start: int, end: int) -> Iterator[bytes]:
    """Yields the whole lines that begin between two offsets, many at a time."""
    if start >= end:
        return
    with path.open("rb") as file:
        if start:
            file.seek(start - 1)
            file.readline()
        elif file.read(3) != BOM_UTF8:
            file.seek(0)
        left = end - file.tell()
        while left > 0:
            block = file.read(min(BLOCK, left) - 1) + file.readline()
            if not block:
                return
            left -= len(block)
            yield block


class Decoder(Generic[T]):
    """Decodes lines, which end at LF alone, and counts the bad ones."""

    def __init__(self, kind: type[T]) -> None:
        self._decode = msgspec.json.Decoder(kind, strict=False).decode_lines
        self.skipped = 0

    def lines(self, block: bytes) -> list[T]:
        with suppress(*_BAD):
            return self._decode(block)
        found: list[T] = []
        for line in BytesIO(block):
            try:
                found += self._decode(line)
            except _BAD:
                self.skipped += 1
        return found


class Reader(Decoder[Span]):
    """Whole spans, with the count of bad lines."""

    def __init__(self) -> None:
        super().__init__(Span)

    def file(self, path: Path, mentioning: str = "") -> Iterator[tuple[Span, Facts]]:
        """Yields every span in a file, with its facts.

        `mentioning` is a hint that lets blocks without that text be passed over undecoded.
        """
        needle = msgspec.json.encode(mentioning)[1:-1]
        for block in blocks(path, 0, size(path)):
            if needle not in block:
                continue
            for span in self.lines(block):
                try:
                    yield span, facts(span)
                except msgspec.ValidationError:
                    self.skipped += 1

    def spans(self, repo: Repository, mentioning: str = "") -> Iterator[Span]:
        """Yields the repository's own spans, each in its latest revision."""
        revisions: dict[tuple[str, str], int] = {}
        revised: dict[tuple[str, str], Span] = {}
        for span, known in self.file(store.path(repo), mentioning):
            if known.repo not in (repo.id, None):
                continue
            if not known.revision:
                yield span
                continue
            ids = (span.trace_id, span.span_id)
            if known.revision > revisions.get(ids, 0):
                revisions[ids] = known.revision
                revised[ids] = span
        yield from revised.values()


def briefs(repo: Repository) -> Iterator[Brief]:
    """Yields the repository's own spans in brief, every revision of them."""
    path = store.path(repo)
    decoder = Decoder(Brief)
    owners = (repo.id, None)
    for block in blocks(path, 0, size(path)):
        for span in decoder.lines(block):
            if span.attributes.repo in owners:
                yield span
