"""The span record, and the trace context that passes from a process to its children."""

import os
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self, get_args

from msgspec import Meta, Struct
from msgspec.structs import replace

from qq.core.errors import QQError, suggestion

Phase = Literal["orientation", "alignment", "implementation", "review", "research", "delivery"]
Moment = Annotated[datetime, Meta(tz=True)]
Amount = Annotated[float, Meta(ge=0, le=1e15)]


class Span(Struct, kw_only=True):
    schema_version: Literal[1] = 1
    trace_id: str
    span_id: str
    parent_span_id: str | None
    root_span_id: str
    name: str
    phase: Phase | None
    actor: str
    start_time: Moment
    end_time: Moment
    duration_ms: Amount
    status: str
    source: str
    attributes: dict[str, Any]


def now() -> datetime:
    return datetime.now(UTC)


def new_trace_id() -> str:
    return os.urandom(16).hex()


def new_span_id() -> str:
    return os.urandom(8).hex()


def parse_phase(text: str) -> Phase | None:
    phases: dict[str, Phase | None] = {phase: phase for phase in get_args(Phase)} | {"none": None}
    if text.lower() not in phases:
        raise QQError(f"Unknown phase '{text}'. {suggestion(text, phases)}")
    return phases[text.lower()]


def is_id(text: str, digits: int) -> bool:
    """True if `text` is that many lower-case hex digits, not all zero."""
    return len(text) == digits and not text.strip("0123456789abcdef") and text != "0" * digits


def _given_or_inherited(given: str | None, variable: str, digits: int) -> str | None:
    """Returns the id that was given, else the one inherited in `variable`, if that is valid."""
    if given is None:
        inherited = os.environ.get(variable, "").lower()
        return inherited if is_id(inherited, digits) else None
    if not is_id(given.lower(), digits):
        kind = "trace" if digits == 32 else "span"
        raise QQError(
            f"'{given}' is not a {kind} id: {digits} hex digits, not all zero. "
            f"`qq observe id {kind}` makes one."
        )
    return given.lower()


def inherited_trace_id() -> str | None:
    return _given_or_inherited(None, "QQ_TRACE_ID", 32)


class Context(Struct, frozen=True):
    """The ids of one span, known before it ends so that children can name it."""

    trace_id: str
    span_id: str
    parent_span_id: str | None
    root_span_id: str

    @classmethod
    def start(
        cls,
        trace_id: str | None = None,
        span_id: str | None = None,
        parent_span_id: str | None = None,
        root_span_id: str | None = None,
    ) -> Self:
        """A new span. Each id is the one given, else the one inherited, else random."""
        trace = _given_or_inherited(trace_id, "QQ_TRACE_ID", 32) or new_trace_id()
        span = _given_or_inherited(span_id, "", 16) or new_span_id()
        root = _given_or_inherited(root_span_id, "PI_ROOT_SPAN_ID", 16)
        parent = _given_or_inherited(parent_span_id, "PI_PARENT_SPAN_ID", 16) or root
        # A process that records its own span has already named it to its children as their parent.
        if parent == span:
            parent = None if root == span else root
        return cls(
            trace_id=trace, span_id=span, parent_span_id=parent, root_span_id=root or parent or span
        )

    @classmethod
    def of(cls, span: Span) -> Self:
        return cls(
            trace_id=span.trace_id,
            span_id=span.span_id,
            parent_span_id=span.parent_span_id,
            root_span_id=span.root_span_id,
        )

    def child(self) -> Self:
        return replace(self, span_id=new_span_id(), parent_span_id=self.span_id)

    def sibling(self) -> Self:
        """Returns ids for the next attempt: beneath this one, its time would not count."""
        span = new_span_id()
        root = self.root_span_id if self.parent_span_id else span
        return replace(self, span_id=span, root_span_id=root)

    def environment(self) -> dict[str, str]:
        """Returns the variables that make a child process's spans children of this one."""
        return {
            "QQ_TRACE_ID": self.trace_id,
            "PI_ROOT_SPAN_ID": self.root_span_id,
            "PI_PARENT_SPAN_ID": self.span_id,
        }

    def span(
        self,
        name: str,
        start: datetime,
        end: datetime,
        *,
        phase: Phase | None,
        actor: str,
        status: str,
        source: str,
        attributes: dict[str, Any],
    ) -> Span:
        """Returns the finished span, without the attributes that are None."""
        return Span(
            trace_id=self.trace_id,
            span_id=self.span_id,
            parent_span_id=self.parent_span_id,
            root_span_id=self.root_span_id,
            name=name,
            phase=phase,
            actor=actor,
            start_time=start,
            end_time=max(start, end),
            duration_ms=max(0.0, round((end - start).total_seconds() * 1000, 3)),
            status=status,
            source=source,
            attributes={key: value for key, value in attributes.items() if value is not None},
        )
