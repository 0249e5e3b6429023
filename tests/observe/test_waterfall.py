import random

import pytest

from qq.core.errors import QQError
from qq.observe.usage import Usage
from qq.observe.waterfall import build, find
from support.observing import hexed, span, stored

RUN = {"run.id": "20260302-120000-3f9c", "task.id": "T-1"}
DELIVERY = [
    span("model", 2, 12, parent="run", name="chat", attributes=RUN | Usage(9, 1, cost_usd=2).attributes()),
    span("short", 13, 15, parent="run", name="execute_tool", attributes=RUN),
    span("long", 12, 32, parent="run", name="execute_tool", attributes=RUN),
    span("check", 32, 37, parent="run", name="check", attributes=RUN),
    span("run", 1, 38, parent="delivery", name="invoke_agent", attributes=RUN),
    span("ci", 40, 100, parent="delivery", name="wait_for_ci"),
    span("delivery", 0, 100, parent="root", name="invoke_workflow", attributes={"task.id": "T-1"}),
    span("root", -10, -10, name="invoke_workflow", phase=None),
]  # fmt: skip


def seconds(waterfall):
    return {kind: time / 1000 for kind, time in waterfall.split_ms.items()}


def test_the_split_follows_the_critical_path():
    found = build(DELIVERY)
    assert seconds(found) == {"model": 10, "tools": 20, "checks": 5, "waiting": 60, "other": 15}
    assert [row.span_id for row in found.rows if not row.critical] == [hexed("short")]
    assert [row.depth for row in found.rows] == [0, 1, 2, 3, 3, 3, 3, 2]
    assert (found.rows[0].duration_ms, found.usage.cost_usd) == (110_000, 2)


def test_a_delivery_hangs_under_the_tool_call_that_started_it():
    imported = {"source": "pi-session", "attributes": {"span.revision": 1}}
    session = span("session", -10, 110, parent="root", name="invoke_agent", **imported)
    call = span("call", -1, 101, parent="session", name="execute_tool", source="pi-session")
    assert seconds(build([*DELIVERY, session, call])) == {
        "model": 10, "tools": 22, "checks": 5, "waiting": 60, "other": 23,
    }  # fmt: skip


def test_a_parent_that_is_not_written_yet_is_shown_unfinished():
    rows = build(DELIVERY[:4], part=RUN["run.id"]).rows
    assert [(row.depth, row.status) for row in rows] == [(0, "unfinished")] + [(1, "ok")] * 4
    assert (rows[0].name, rows[0].duration_ms) == ("invoke_agent", 35_000)


@pytest.mark.parametrize(
    ("reference", "rows"),
    [(None, 8), (hexed("t", 32), 8), (hexed("t", 6).upper(), 8), ("t-1", 7), (RUN["run.id"], 5), ("3f9c", 5),
     ("1", 7), ("T-001", 7)],
)  # fmt: skip
def test_a_trace_is_found_by_its_id_a_run_or_a_task(inside, reference, rows):
    earlier = span("try", -99, -90, trace="earlier", attributes={"task.id": "T-1"})
    found = find(stored(inside, *DELIVERY, earlier), reference)
    assert (found.trace_id, len(found.rows)) == (hexed("t", 32), rows)
    assert found.other_traces == ([earlier.trace_id] if rows == 7 else [])


def test_a_name_that_fits_nothing_or_too_much_is_refused(inside):
    with pytest.raises(QQError, match="no spans yet"):
        find(stored(inside))
    repo = stored(inside, *DELIVERY, span("x", attributes={"run.id": "20260101-000000-3f9c"}))
    for reference, cause in {"T-10": "No trace, run or Task", "3f9c": "any of 2"}.items():
        with pytest.raises(QQError, match=cause):
            find(repo, reference)


@pytest.mark.parametrize("seed", range(30))
def test_any_tangle_shows_each_span_once_and_its_split_adds_up(seed):
    chance, spans = random.Random(seed), []
    for n in range(25):
        start, parent = chance.randrange(100), chance.choice([None, *map(str, range(28))])
        name = chance.choice(["chat", "check", "work"])
        spans.append(span(n, start, start + chance.randrange(30), parent=parent, name=name))
    found = build(spans)
    shown = [row.span_id for row in found.rows if row.status == "ok"]
    assert sorted(shown) == sorted(each.span_id for each in spans)
    assert sum(found.split_ms.values()) == found.duration_ms
    assert min(found.split_ms.values()) >= 0


def test_a_very_deep_trace_is_drawn():
    assert build([span(n + 1, parent=n or None) for n in range(3000)]).rows[-1].depth == 2999
