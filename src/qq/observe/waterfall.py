"""One trace as rows in time, with its critical path and what that path was spent on."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache
from operator import attrgetter
from typing import Literal, NamedTuple

from msgspec import Struct

from qq.core.errors import QQError
from qq.core.git.repository import Repository
from qq.core.text import id_key
from qq.observe import importing, reading, teardown
from qq.observe.reading import Brief, Facts
from qq.observe.spans import Context, Phase, Span
from qq.observe.usage import Usage

Kind = Literal["model", "tools", "checks", "waiting", "other"]
_KINDS: dict[str, Kind] = {
    "chat": "model",
    "execute_tool": "tools",
    "check": "checks",
    "wait_for_ci": "waiting",
}
_DETAILS = ("gen_ai.tool.name", "check.kind", "gen_ai.request.model", "task.id")
UNFINISHED = "unfinished"


class Row(Struct):
    span_id: str
    depth: int
    name: str
    detail: str  # the tool, the kind of check, the model or the Task
    actor: str
    phase: Phase | None
    kind: Kind
    status: str
    outcome: str | None
    run_id: str | None
    offset_ms: float  # from the start of the waterfall
    duration_ms: float  # stretched to hold the rows beneath it
    critical: bool
    usage: Usage  # with that of the rows beneath it


class Waterfall(Struct):
    trace_id: str
    start_time: datetime
    duration_ms: float
    usage: Usage
    split_ms: dict[Kind, float]  # of the critical path, so it adds up to `duration_ms`
    rows: list[Row]  # depth first, each level in order of starting
    other_traces: list[str] = []  # that the run or Task also appears in, newest first


class _Match(NamedTuple):
    """What a reference was taken to mean. A whole name sorts before a part of one."""

    partial: bool
    name: str


class _Node:
    def __init__(self, span: Span) -> None:
        self.span = span
        self.facts = reading.facts(span)
        self.start = span.start_time
        self.end = max(span.start_time, span.end_time)
        self.children: list[_Node] = []
        self.critical = False
        self.usage = self.facts.usage


def find(repo: Repository, reference: str | None = None) -> Waterfall:
    """Returns a trace by its id or the start of it, or a run's or Task's part of its latest one."""
    wanted = (reference or "").strip().lower()
    found = _matching_traces(repo, wanted)
    if not found and not wanted:
        raise QQError("This repository has no spans yet. Start a run with `qq dispatch`.")
    if not found:
        raise QQError(
            f"No trace, run or Task of this repository is named '{reference}'. See `qq runs list`."
        )
    best = min(found)
    rivals = sum(match.partial == best.partial for match in found)
    if rivals > 1:
        raise QQError(f"'{reference}' could be any of {rivals} runs, Tasks or traces. Give its id.")
    ends = found[best]
    trace_id, *others = sorted(ends, key=lambda trace: -ends[trace])
    spans = [span for span in reading.Reader().spans(repo, trace_id) if span.trace_id == trace_id]
    if not spans:
        raise QQError(f"The spans of trace {trace_id} are damaged. Name another.")
    waterfall = build(spans, part=best.name)
    if wanted:
        waterfall.other_traces = others
    return waterfall


def _matching_traces(repo: Repository, wanted: str) -> dict[_Match, dict[str, float]]:
    """Returns each thing that `wanted` could mean, with when it last ended in each trace."""
    found: dict[_Match, dict[str, float]] = defaultdict(dict)
    for span in reading.briefs(repo):
        if match := _match(span, wanted):
            end = span.start_time.timestamp() + span.duration_ms / 1000
            ends = found[match]
            ends[span.trace_id] = max(end, ends.get(span.trace_id, end))
    return found


_ANYTHING = _Match(partial=False, name="")


def _match(span: Brief, wanted: str) -> _Match | None:
    """Returns the span's trace, run or Task that `wanted` names, if it names one."""
    if not wanted:
        return _ANYTHING
    run, task = _names(span.attributes)
    if wanted in (span.trace_id, run, task):
        return _Match(partial=False, name=wanted)
    if task and _names_task(wanted, task):
        return _Match(partial=True, name=task)
    if len(wanted) >= 4 and run.endswith(wanted):
        return _Match(partial=True, name=run)
    if len(wanted) >= 4 and span.trace_id.startswith(wanted):
        return _Match(partial=True, name=span.trace_id)
    return None


@lru_cache(maxsize=4096)
def _names_task(wanted: str, task: str) -> bool:
    """True if `wanted` is a way to write `task`: as in every command, `7` and `t-007` are T-7."""
    key = id_key(task)
    return id_key(wanted) in (key, key.rpartition("-")[2])


def _names(facts: Facts) -> tuple[str, str]:
    """Returns the ids of a span's run and Task, in lower case."""
    return str(facts.run or "").lower(), str(facts.task or "").lower()


def build(spans: list[Span], part: str = "") -> Waterfall:
    """Returns the waterfall of one trace. `part` narrows it to a run or Task, in lower case."""
    roots = _forest(spans)
    if part:
        roots = list(_part(roots, part)) or roots
    for node, _ in reversed(list(_walk(roots))):  # children before their parents
        for child in node.children:
            node.start = min(node.start, child.start)
            node.end = max(node.end, child.end)
            node.usage += child.usage
    start = min(root.start for root in roots)
    end = max(root.end for root in roots)
    split = _critical_path(roots, start, end)
    return Waterfall(
        trace_id=spans[0].trace_id,
        start_time=start,
        duration_ms=_ms(start, end),
        usage=sum((root.usage for root in roots), Usage()),
        split_ms=split,
        rows=[_row(node, depth, start) for node, depth in _walk(roots)],
    )


def _forest(spans: list[Span]) -> list[_Node]:
    """Links the spans into trees. Returns their roots."""
    nodes = {span.span_id: _Node(span) for span in spans}
    _add_stand_ins(nodes)
    _add_stand_ins(nodes)  # a stand-in's own parent, the root, may be missing too
    children = defaultdict(list)
    for node in nodes.values():
        children[node.span.parent_span_id].append(node)
    roots = []
    placed = set()
    # True roots first. What is left over after them hangs in a cycle.
    for root in [*children[None], *nodes.values()]:
        if root in placed:
            continue
        roots.append(root)
        placed.add(root)
        for node, _ in _walk([root]):
            node.children = [child for child in children[node.span.span_id] if child not in placed]
            placed.update(node.children)
    _nest_in_sessions(roots)
    for node in nodes.values():
        _nest_in_sessions(node.children)
    return roots


def _add_stand_ins(nodes: dict[str, _Node]) -> None:
    """Adds a node for each parent that is named but has no span."""
    orphans = defaultdict(list)
    for node in nodes.values():
        parent = node.span.parent_span_id
        if parent and parent not in nodes:
            orphans[parent].append(node.span)
    for parent, children in orphans.items():
        nodes[parent] = _Node(_stand_in(parent, children))


def _stand_in(span_id: str, children: list[Span]) -> Span:
    """Returns a span for a parent that is still running, or was killed before it was recorded."""
    first = children[0]
    root = first.root_span_id
    parent = None if root == span_id else root
    ids = Context(
        trace_id=first.trace_id, span_id=span_id, parent_span_id=parent, root_span_id=root
    )
    actor = ""
    shared = {}
    if all(child.name in _KINDS for child in children):
        actor = first.actor
        shared["run.id"] = first.attributes.get("run.id")
        shared["task.id"] = first.attributes.get("task.id")
    name = "invoke_agent" if shared.get("run.id") else "(not recorded)"
    start = min(child.start_time for child in children)
    return ids.span(
        name, start, start, phase=None, actor=actor, status=UNFINISHED, source="", attributes=shared
    )


def _nest_in_sessions(siblings: list[_Node]) -> None:
    """Moves work that happened during an imported session beneath it, or beneath its tool call.

    That work is recorded beside the session, which is imported last. Left there, a whole delivery
    would count as one long tool call.
    """
    for session in list(filter(_is_session, siblings)):
        hosts = [child for child in session.children if child.span.name == "execute_tool"]
        hosts.append(session)
        for node in list(siblings):
            if node.facts.revision:
                continue
            for host in hosts:
                if host.start <= node.start and node.end <= host.end:
                    siblings.remove(node)
                    host.children.append(node)
                    break


def _is_session(node: _Node) -> bool:
    return node.span.source == importing.SOURCE and node.facts.revision > 0


def _walk(roots: list[_Node]) -> Iterator[tuple[_Node, int]]:
    """Yields each node with its depth: depth first, each level in order of starting."""
    by_start = attrgetter("start")
    pending = [(root, 0) for root in sorted(roots, key=by_start)[::-1]]
    while pending:
        node, depth = pending.pop()
        yield node, depth
        for child in sorted(node.children, key=by_start)[::-1]:
            pending.append((child, depth + 1))


def _part(roots: list[_Node], name: str) -> Iterator[_Node]:
    """Yields the topmost nodes that belong to the run or Task `name`."""
    pending = list(roots)
    while pending:
        node = pending.pop()
        if name in _names(node.facts):
            yield node
        else:
            pending += node.children


def _critical_path(roots: list[_Node], start: datetime, end: datetime) -> dict[Kind, float]:
    """Marks, from the end backwards, whatever finished last. Returns that path's time by kind."""
    split: dict[Kind, float] = dict.fromkeys([*_KINDS.values(), "other"], 0.0)
    pending: list[tuple[Kind, list[_Node], datetime, datetime]] = [("other", roots, start, end)]
    while pending:
        kind, children, start, cursor = pending.pop()
        for child in sorted(children, key=lambda child: (child.end, cursor - child.start))[::-1]:
            if child.start < cursor:
                child.critical = True
                until = min(child.end, cursor)
                split[kind] += _ms(until, cursor)
                own = _KINDS.get(child.span.name, "other")
                pending.append((own, child.children, child.start, until))
                cursor = child.start
        split[kind] += _ms(start, cursor)
    return {kind: round(time, 3) for kind, time in split.items()}


def _ms(start: datetime, end: datetime) -> float:
    return round((end - start).total_seconds() * 1000, 3)


def _row(node: _Node, depth: int, origin: datetime) -> Row:
    span = node.span
    detail = next(filter(None, map(span.attributes.get, _DETAILS)), "")
    status, outcome = teardown.resolve(span.status, span.source, node.facts)
    return Row(
        span_id=span.span_id,
        depth=depth,
        name=span.name,
        detail=str(detail),
        actor=span.actor,
        phase=span.phase,
        kind=_KINDS.get(span.name, "other"),
        status=status,
        outcome=outcome,
        run_id=str(node.facts.run) if node.facts.run else None,
        offset_ms=_ms(origin, node.start),
        duration_ms=_ms(node.start, node.end),
        critical=node.critical,
        usage=node.usage,
    )
