"""Turning a Pi session into spans, so that no call and no minute is stored twice."""

from datetime import UTC, datetime
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from qq.core.git.repository import Repository
from qq.observe import pi_session, reading, store
from qq.observe.pi_session import Session
from qq.observe.spans import Context, Phase, Span, inherited_trace_id

SOURCE = "pi-session"
_SESSION_ID = "gen_ai.conversation.id"
_NEVER = datetime.min.replace(tzinfo=UTC)


class Imported(Struct):
    trace_id: str
    span_id: str  # of the session's own span, or of its run's
    added: int  # spans
    repeated: int  # calls that were stored already, or that belong to a fork's parent
    skipped: int  # bad lines


def import_session(
    repo: Repository,
    path: Path,
    *,
    phase: Phase | None = None,
    actor: str | None = None,
    trace_id: str | None = None,
    parent_span_id: str | None = None,
) -> Imported:
    """Stores the spans of a Pi session that are not stored yet."""
    session = pi_session.read(path)
    with store.import_lock(repo):
        earlier = _earlier(repo, session)
        latest = earlier[-1] if earlier else None
        trace_id = trace_id or inherited_trace_id()
        if latest and not trace_id:
            trace_id = latest.trace_id
        ids = Context.start(trace_id, parent_span_id=parent_span_id)
        # In the same trace the session's span grows. In another, a new span takes up from there.
        growing = None
        if latest and latest is _first_import(earlier, ids.trace_id):
            growing = earlier.pop()
            ids = Context.of(growing)
            phase = growing.phase
            actor = growing.actor
        after = _accounted_until(earlier)
        spans = _spans(session, ids, after=after, phase=phase, actor=actor or "accountable")
        if spans and growing and spans[0].end_time <= growing.end_time:
            del spans[0]
        new = _not_stored(repo, spans, session, session_span_id=ids.span_id)
        store.append(repo, new.values())
    if latest and not new:
        ids = Context.of(latest)
    new_calls = len(new.keys() - {ids.span_id})
    return Imported(
        trace_id=ids.trace_id,
        span_id=ids.span_id,
        added=len(new),
        repeated=len(session.calls) - new_calls,
        skipped=session.skipped,
    )


def _first_import(earlier: list[Span], trace_id: str) -> Span | None:
    for span in earlier:
        if span.source == SOURCE and span.trace_id == trace_id:
            return span
    return None


def _not_stored(
    repo: Repository, spans: list[Span], session: Session, *, session_span_id: str
) -> dict[str, Span]:
    """Returns `spans` by id, without the calls that are stored already."""
    new = {span.span_id: span for span in spans}
    if new:
        stored = {brief.span_id for brief in reading.briefs(repo)} - {session_span_id}
        for call in session.calls:
            if call.id in stored or call.version_1_id in stored:
                new.pop(call.id, None)
    return new


def _earlier(repo: Repository, session: Session) -> list[Span]:
    """Returns earlier imports of the session, and what dispatch recorded of it; oldest first."""
    found = []
    for span in reading.Reader().spans(repo, mentioning=session.id):
        if span.source == SOURCE and span.name == "invoke_agent":
            session_id = span.attributes.get(_SESSION_ID)
        elif span.source == "qq-dispatch":
            session_id = span.attributes.get("run.id")
        else:
            continue
        if session_id == session.id:
            found.append(span)
    return sorted(found, key=lambda span: (span.end_time, span.name == "invoke_agent"))


def _accounted_until(earlier: list[Span]) -> datetime:
    """Returns the moment up to which `earlier` spans cover the session."""
    if not earlier:
        return _NEVER
    if earlier[-1].name != "invoke_agent":  # dispatch is still recording it
        return datetime.max.replace(tzinfo=UTC)
    return earlier[-1].end_time


def _spans(
    session: Session, ids: Context, *, after: datetime, phase: Phase | None, actor: str
) -> list[Span]:
    """Returns the session's own span and then its calls, for what happened after `after`."""

    def is_new(moment: datetime) -> bool:
        from_parent = session.forked and moment < session.started
        return moment > after and not from_parent

    moments = list(filter(is_new, [session.started, *session.moments]))
    if not moments:
        return []
    calls = [call for call in session.calls if is_new(call.end)]
    first = min(moments + [call.start for call in calls])
    shared = {"gen_ai.agent.name": actor, _SESSION_ID: session.id}
    whole = ids.span(
        "invoke_agent",
        max(after, first),
        max(moments),
        phase=phase,
        actor=actor,
        status="ok",
        source=SOURCE,
        attributes=shared | {reading.REVISION: 1 + len(session.moments)},
    )
    spans = [whole]
    for call in calls:
        call_ids = replace(ids.child(), span_id=call.id)
        span = call_ids.span(
            call.name,
            call.start,
            call.end,
            phase=phase,
            actor=actor,
            status="error" if call.failed else "ok",
            source=SOURCE,
            attributes=shared | call.attributes,
        )
        spans.append(span)
    return spans
