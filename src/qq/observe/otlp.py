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
_EPOCH = datetime.fromtimestamp(0, UTC)
_LAST = datetime(2500, 1, 1, tzinfo=UTC)  # OTLP counts nanoseconds in 64 bits
_OPERATIONS = ("invoke_workflow", "invoke_agent", "chat", "execute_tool")
# Any other attribute may hold someone's text, and stays on this machine.
_METADATA = frozenset({
    "gen_ai.agent.name", "gen_ai.request.model", "gen_ai.tool.name", "gen_ai.conversation.id",
    "gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens",
    "gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_creation.input_tokens",
    "cost.usd", "run.id", "task.id", "repo.id", "outcome", "gate", "agent", "sandbox",
    "cost.unknown", "check.kind", "exit.status",
})  # fmt: skip


def export(spans: Iterable[Span], endpoint: str) -> tuple[int, int]:
    """How many were sent, and how many left out for ids or times that OTLP cannot carry."""
    url, host = _address(endpoint)
    # The library's log lines quote the URL, which may hold a key.
    logging.getLogger("opentelemetry").setLevel(logging.CRITICAL)
    exporter, sent, unfit, pending = OTLPSpanExporter(url), 0, 0, iter(spans)
    resource, scope = Resource({"service.name": "qq"}), InstrumentationScope("qq")
    try:
        while taken := list(islice(pending, _BATCH)):
            batch = [_readable(span, resource, scope) for span in taken if _fits(span)]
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
    """The URL to post to, and the part of it that is safe to show."""
    try:
        parts = urlsplit(endpoint)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            whole = parts if parts.path.strip("/") else parts._replace(path="/v1/traces")
            return whole.geturl(), parts.netloc.rpartition("@")[2]
    except ValueError:
        pass
    raise QQError("The endpoint is not an HTTP URL. Write one like http://localhost:4318.")


def _fits(span: Span) -> bool:
    ids = [span.span_id, span.parent_span_id or span.span_id]
    timely = _EPOCH <= span.start_time <= span.end_time < _LAST
    return timely and is_id(span.trace_id, 32) and all(is_id(each, 16) for each in ids)


def _readable(span: Span, resource: Resource, scope: InstrumentationScope) -> ReadableSpan:
    def context(span_id: str) -> SpanContext:
        flags = TraceFlags(TraceFlags.SAMPLED)
        return SpanContext(int(span.trace_id, 16), int(span_id, 16), False, flags)

    status, outcome = teardown.resolve(span.status, span.source, reading.facts(span))
    attributes: dict[str, Any] = {k: v for k, v in span.attributes.items() if k in _METADATA}
    attributes |= {"qq.phase": span.phase, "qq.actor": span.actor, "qq.source": span.source}
    attributes["outcome"] = outcome
    attributes["gen_ai.operation.name"] = span.name if span.name in _OPERATIONS else None
    start, end = (
        (t - _EPOCH) // timedelta(microseconds=1) for t in (span.start_time, span.end_time)
    )
    return ReadableSpan(
        span.name,
        context(span.span_id),
        context(span.parent_span_id) if span.parent_span_id else None,
        resource,
        {key: value for key, value in attributes.items() if isinstance(value, str | int | float)},
        status=Status(StatusCode.OK if status == "ok" else StatusCode.ERROR),
        start_time=start * 1000,
        end_time=end * 1000,
        instrumentation_scope=scope,
    )
