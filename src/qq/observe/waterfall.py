"""One trace as rows in time, with its critical path and what that path was spent on."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache
from typing import Literal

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


class _Node:
    def __init__(self, span: Span) -> None:
        self.span, self.facts = span, reading.facts(span)
        self.start, self.end = span.start_time, max(span.start_time, span.end_time)
        self.children: list[_Node] = []
        self.critical = False
        self.usage = self.facts.usage


def find(repo: Repository, reference: str | None = None) -> Waterfall:
    """A trace by its id or the start of it, or a run's or Task's part of its latest trace."""
    wanted = (reference or "").strip().lower()
    found: dict[tuple[int, str], dict[str, float]] = defaultdict(dict)
    for span in reading.briefs(repo):
        if match := _match(span, wanted):
            end, ends = span.start_time.timestamp() + span.duration_ms / 1000, found[match]
            ends[span.trace_id] = max(end, ends.get(span.trace_id, end))
    if not found:
        raise QQError(
            f"No trace, run or Task of this repository is named '{reference}'. See `qq runs list`."
            if wanted
            else "This repository has no spans yet. Start a run with `qq dispatch`."
        )
    rank, name = min(found)
    if (rivals := sum(other == rank for other, _ in found)) > 1:
        raise QQError(f"'{reference}' could be any of {rivals} runs, Tasks or traces. Give its id.")
    trace_id, *others = sorted(found[rank, name], key=lambda trace: -found[rank, name][trace])
    spans = [s for s in reading.Reader().spans(repo, trace_id) if s.trace_id == trace_id]
    if not spans:
        raise QQError(f"The spans of trace {trace_id} are damaged. Name another.")
    waterfall = build(spans, part=name)
    waterfall.other_traces = others if wanted else []
    return waterfall


def _match(span: Brief, wanted: str) -> tuple[int, str] | None:
    """How well `wanted` names the span (whole names first), and the name in full."""
    if not wanted:
        return 0, ""
    run, task = _names(span.attributes)
    if wanted in (span.trace_id, run, task):
        return 0, wanted
    if task and _spelled(task, wanted):
        return 1, task
    if len(wanted) >= 4 and run.endswith(wanted):
        return 1, run
    return (1, span.trace_id) if len(wanted) >= 4 and span.trace_id.startswith(wanted) else None


@lru_cache(maxsize=4096)
def _spelled(task: str, wanted: str) -> bool:
    """As in every command, `7` and `t-007` name T-7."""
    key = id_key(task)
    return id_key(wanted) in (key, key.rpartition("-")[2])


def _names(facts: Facts) -> tuple[str, str]:
    return str(facts.run or "").lower(), str(facts.task or "").lower()


def build(spans: list[Span], part: str = "") -> Waterfall:
    """From the spans of one trace. `part` narrows it to a run or Task, in lower case."""
    roots = _forest(spans)
    if part:
        roots = list(_part(roots, part)) or roots
    ordered = list(_walk(roots))
    for node, _ in reversed(ordered):
        for child in node.children:
            node.start, node.end = min(node.start, child.start), max(node.end, child.end)
            node.usage += child.usage
    start, end = min(root.start for root in roots), max(root.end for root in roots)
    split = _critical_path(roots, start, end)
    rows = [_row(node, depth, start) for node, depth in _walk(roots)]
    usage = sum((root.usage for root in roots), Usage())
    return Waterfall(spans[0].trace_id, start, _ms(start, end), usage, split, rows)


def _forest(spans: list[Span]) -> list[_Node]:
    nodes = {span.span_id: _Node(span) for span in spans}
    for _ in range(2):  # a stand-in's own parent, the root, may be missing too
        orphans = defaultdict(list)
        for node in nodes.values():
            if (parent := node.span.parent_span_id) and parent not in nodes:
                orphans[parent].append(node.span)
        nodes |= {parent: _Node(_stand_in(parent, kin)) for parent, kin in orphans.items()}
    children = defaultdict(list)
    for node in nodes.values():
        children[node.span.parent_span_id].append(node)
    roots, placed = [], set()
    # True roots first. What is left over after them hangs in a cycle.
    for root in [*children[None], *nodes.values()]:
        if root in placed:
            continue
        roots.append(root)
        placed.add(root)
        for node, _ in _walk([root]):
            node.children = [c for c in children[node.span.span_id] if c not in placed]
            placed.update(node.children)
    for siblings in (roots, *(node.children for node in nodes.values())):
        _nest_in_sessions(siblings)
    return roots


def _stand_in(span_id: str, children: list[Span]) -> Span:
    """For a parent that is still running, or was killed before it could record itself."""
    first, start = children[0], min(child.start_time for child in children)
    root = first.root_span_id
    ids = Context(first.trace_id, span_id, None if root == span_id else root, root)
    calls = all(child.name in _KINDS for child in children)
    keys = ("run.id", "task.id") if calls else ()
    shared = {key: first.attributes.get(key) for key in keys}
    return ids.span(
        "invoke_agent" if shared.get("run.id") else "(not recorded)", start, start, phase=None,
        actor=first.actor if calls else "", status=UNFINISHED, source="", attributes=shared,
    )  # fmt: skip


def _nest_in_sessions(siblings: list[_Node]) -> None:
    """Work that a session starts is recorded beside it, because the session is imported last.

    Left there, a whole delivery would count as one long tool call.
    """
    sessions = [n for n in siblings if n.span.source == importing.SOURCE and n.facts.revision]
    for session in sessions:
        hosts = [*(c for c in session.children if c.span.name == "execute_tool"), session]
        for node in [node for node in siblings if not node.facts.revision]:
            if host := next((h for h in hosts if h.start <= node.start <= node.end <= h.end), None):
                siblings.remove(node)
                host.children.append(node)


def _walk(roots: list[_Node]) -> Iterator[tuple[_Node, int]]:
    pending = [(root, 0) for root in sorted(roots, key=lambda node: node.start)[::-1]]
    while pending:
        node, depth = pending.pop()
        yield node, depth
        pending += [(c, depth + 1) for c in sorted(node.children, key=lambda c: c.start)[::-1]]


def _part(roots: list[_Node], name: str) -> Iterator[_Node]:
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
                child.critical, until = True, min(child.end, cursor)
                split[kind] += _ms(until, cursor)
                own = _KINDS.get(child.span.name, "other")
                pending.append((own, child.children, child.start, until))
                cursor = child.start
        split[kind] += _ms(start, cursor)
    return {kind: round(time, 3) for kind, time in split.items()}


def _ms(start: datetime, end: datetime) -> float:
    return round((end - start).total_seconds() * 1000, 3)


def _row(node: _Node, depth: int, origin: datetime) -> Row:
    span, run = node.span, node.facts.run
    detail = next((str(span.attributes[key]) for key in _DETAILS if span.attributes.get(key)), "")
    status, outcome = teardown.resolve(span.status, span.source, node.facts)
    return Row(
        span.span_id, depth, span.name, detail, span.actor, span.phase,
        _KINDS.get(span.name, "other"), status, outcome, str(run) if run else None,
        _ms(origin, node.start), _ms(node.start, node.end), node.critical, node.usage,
    )  # fmt: skip
