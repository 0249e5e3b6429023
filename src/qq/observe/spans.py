"""The span record, and the trace context that passes from a process to its children."""

import os
import re
from datetime import UTC, datetime
from typing import Any, Literal, Self

from msgspec import Struct

Phase = Literal["orientation", "alignment", "implementation", "review", "research", "delivery"]


class Span(Struct, kw_only=True):
    schema_version: int = 1
    trace_id: str
    span_id: str
    parent_span_id: str | None
    root_span_id: str
    name: str
    phase: Phase | None
    actor: str
    start_time: datetime
    end_time: datetime
    duration_ms: float
    status: str
    source: str
    attributes: dict[str, Any]


def now() -> datetime:
    return datetime.now(UTC)


def new_trace_id() -> str:
    return os.urandom(16).hex()


def new_span_id() -> str:
    return os.urandom(8).hex()


def _inherited(variable: str, digits: int) -> str | None:
    value = os.environ.get(variable, "").lower()
    return value if re.fullmatch(f"[0-9a-f]{{{digits}}}", value) else None


class Context(Struct, frozen=True):
    """The ids of one span, known before it ends so that children can name it."""

    trace_id: str
    span_id: str
    parent_span_id: str | None
    root_span_id: str

    @classmethod
    def start(cls) -> Self:
        """A new span in the trace this process inherited, or the root of a new trace."""
        span_id, root = new_span_id(), _inherited("PI_ROOT_SPAN_ID", 16)
        parent = _inherited("PI_PARENT_SPAN_ID", 16) or root
        trace_id = _inherited("QQ_TRACE_ID", 32) or new_trace_id()
        return cls(trace_id, span_id, parent, root or parent or span_id)

    def child(self) -> Self:
        return type(self)(self.trace_id, new_span_id(), self.span_id, self.root_span_id)

    def sibling(self) -> Self:
        """The next span of the same work. After a root it is a child: a trace has one root."""
        parent = self.parent_span_id or self.span_id
        return type(self)(self.trace_id, new_span_id(), parent, self.root_span_id)

    def environment(self) -> dict[str, str]:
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
