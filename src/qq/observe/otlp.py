"""Sending spans to an OTLP receiver, through OpenTelemetry's own exporter."""

import logging
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any
from urllib.parse import urlsplit

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, Status, StatusCode, TraceFlags

from qq.core.errors import Outcome, QQError
from qq.core.text import count
from qq.observe import reading, teardown
from qq.observe.spans import Span, is_id

_BATCH = 512
_RESOURCE = Resource({"service.name": "qq"})
_SCOPE = InstrumentationScope("qq")
_EPOCH = datetime.fromtimestamp(0, UTC)
_LAST = datetime(2500, 1, 1, tzinfo=UTC)  # OTLP counts nanoseconds in 64 bits
_OPERATIONS = ("invoke_workflow", "invoke_agent", "chat", "execute_tool")
# Any other attribute may hold someone's text, and stays on this machine.
_METADATA = frozenset(
    {
        "gen_ai.agent.name",
        "gen_ai.request.model",
        "gen_ai.tool.name",
        "gen_ai.conversation.id",
        "gen_ai.usage.input_tokens",
        "gen_ai.usage.output_tokens",
        "gen_ai.usage.cache_read.input_tokens",
        "gen_ai.usage.cache_creation.input_tokens",
        "cost.usd",
        "run.id",
        "task.id",
        "repo.id",
        "outcome",
        "gate",
        "agent",
        "sandbox",
        "cost.unknown",
        "check.kind",
        "exit.status",
    }
)


def export(spans: Iterable[Span], endpoint: str) -> tuple[int, int]:
    """Sends spans. Returns how many were sent, and how many OTLP could not carry."""
    url, host = _address(endpoint)
    # The library's log lines quote the URL, which may hold a key.
    logging.getLogger("opentelemetry").setLevel(logging.CRITICAL)
    exporter = OTLPSpanExporter(url)
    pending = iter(spans)
    sent = 0
    unfit = 0
    try:
        while taken := list(islice(pending, _BATCH)):
            batch = [_readable(span) for span in taken if _fits(span)]
            unfit += len(taken) - len(batch)
            if batch and exporter.export(batch) is not SpanExportResult.SUCCESS:
                raise QQError(
                    f"{host} is unreachable or refused the spans, after {count(sent, 'span')}. "
                    "Check that it takes OTLP/HTTP, and any key in OTEL_EXPORTER_OTLP_HEADERS.",
                    Outcome.FAILED,
                )
            sent += len(batch)
    finally:
        exporter.shutdown()  # type: ignore[no-untyped-call]
    return sent, unfit


def _address(endpoint: str) -> tuple[str, str]:
    """Returns the URL to post to, and the part of it that is safe to show."""
    try:
        parts = urlsplit(endpoint)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            if not parts.path.strip("/"):
                parts = parts._replace(path="/v1/traces")
            return parts.geturl(), parts.netloc.rpartition("@")[2]
    except ValueError:
        pass
    raise QQError("The endpoint is not an HTTP URL. Write one like http://localhost:4318.")


def _fits(span: Span) -> bool:
    """True if OTLP can carry the span's ids and times."""
    if span.parent_span_id and not is_id(span.parent_span_id, 16):
        return False
    timely = _EPOCH <= span.start_time <= span.end_time < _LAST
    return timely and is_id(span.trace_id, 32) and is_id(span.span_id, 16)


def _readable(span: Span) -> ReadableSpan:
    """Returns the span as the exporter takes it, with only the attributes that may leave."""
    status, outcome = teardown.resolve(span.status, span.source, reading.facts(span))
    attributes: dict[str, Any] = {
        key: value for key, value in span.attributes.items() if key in _METADATA
    }
    attributes["qq.phase"] = span.phase
    attributes["qq.actor"] = span.actor
    attributes["qq.source"] = span.source
    attributes["outcome"] = outcome
    if span.name in _OPERATIONS:
        attributes["gen_ai.operation.name"] = span.name
    scalars = {
        key: value for key, value in attributes.items() if isinstance(value, str | int | float)
    }
    parent = None
    if span.parent_span_id:
        parent = _context(span.trace_id, span.parent_span_id)
    return ReadableSpan(
        name=span.name,
        context=_context(span.trace_id, span.span_id),
        parent=parent,
        resource=_RESOURCE,
        attributes=scalars,
        status=Status(StatusCode.OK if status == "ok" else StatusCode.ERROR),
        start_time=_nanoseconds(span.start_time),
        end_time=_nanoseconds(span.end_time),
        instrumentation_scope=_SCOPE,
    )


def _context(trace_id: str, span_id: str) -> SpanContext:
    return SpanContext(
        trace_id=int(trace_id, 16),
        span_id=int(span_id, 16),
        is_remote=False,
        trace_flags=TraceFlags(TraceFlags.SAMPLED),
    )


def _nanoseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1) * 1000
