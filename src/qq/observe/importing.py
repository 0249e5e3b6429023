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
    session = pi_session.read(path)
    with store.importing(repo):
        earlier = _earlier(repo, session)
        latest = earlier[-1] if earlier else None
        trace_id = trace_id or inherited_trace_id() or (latest.trace_id if latest else None)
        ids = Context.start(trace_id, None, parent_span_id)
        # In the same trace the session's span grows. In another, a new span takes up from there.
        same = next((s for s in earlier if (s.source, s.trace_id) == (SOURCE, ids.trace_id)), None)
        if same and same is latest:
            ids = Context(same.trace_id, same.span_id, same.parent_span_id, same.root_span_id)
            phase, actor = same.phase, same.actor
            earlier.pop()
        spans = _spans(session, ids, _accounted_until(earlier), phase, actor or "accountable")
        if spans and same and same is latest and spans[0].end_time <= same.end_time:
            del spans[0]
        new = {span.span_id: span for span in spans}
        for stored in reading.briefs(repo) if new else ():
            if stored.span_id != ids.span_id:
                new.pop(stored.span_id, None)
        store.append(repo, new.values())
    calls = len(new.keys() - {ids.span_id})
    home = latest if latest and not new else ids
    return Imported(
        home.trace_id, home.span_id, len(new), len(session.calls) - calls, session.skipped
    )


def _earlier(repo: Repository, session: Session) -> list[Span]:
    """Earlier imports of the session, and what dispatch recorded of it live; oldest first."""
    found = [
        span
        for span in reading.Reader().spans(repo, mentioning=session.id)
        if session.id == span.attributes.get(_SESSION_ID if span.source == SOURCE else "run.id")
        and (span.source == "qq-dispatch" or (span.source, span.name) == (SOURCE, "invoke_agent"))
    ]
    return sorted(found, key=lambda span: (span.end_time, span.name == "invoke_agent"))


def _accounted_until(earlier: list[Span]) -> datetime:
    if not earlier:
        return _NEVER
    still_running = earlier[-1].name != "invoke_agent"
    return datetime.max.replace(tzinfo=UTC) if still_running else earlier[-1].end_time


def _spans(
    session: Session, ids: Context, after: datetime, phase: Phase | None, actor: str
) -> list[Span]:
    """The session's own span and then its calls, for what happened after `after`."""
    inherited = session.started if session.forked else _NEVER
    moments = [m for m in (session.started, *session.moments) if m > after and m >= inherited]
    if not moments:
        return []
    calls = [call for call in session.calls if call.end > after and call.end >= inherited]
    shared = {"gen_ai.agent.name": actor, _SESSION_ID: session.id}
    start = max(after, min(moments + [call.start for call in calls]))
    revision = {reading.REVISION: 1 + len(session.moments)}
    whole = ids.span(
        "invoke_agent", start, max(moments), phase=phase, actor=actor, status="ok", source=SOURCE,
        attributes=shared | revision,
    )  # fmt: skip
    return [whole] + [
        replace(ids.child(), span_id=call.id).span(
            call.name, call.start, call.end, phase=phase, actor=actor, source=SOURCE,
            status="error" if call.failed else "ok", attributes=shared | call.attributes,
        )
        for call in calls
    ]  # fmt: skip
