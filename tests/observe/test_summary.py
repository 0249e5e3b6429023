import json
import math
import os
import random

import pytest

from qq.core.errors import QQError
from qq.models import scripted
from qq.observe import reading, store, tally, waterfall
from qq.observe.summary import PhaseTime, summarize
from qq.observe.times import Window
from qq.observe.usage import Usage
from support.delivery import agents, deliver, prepare
from support.observing import at, span, stored
from support.world import kill, sleeper, wait_for


def chat(id, used, start=0, model="a/big", task="T-1", **fields):
    attributes = {"gen_ai.request.model": model, "task.id": task} | used.attributes()
    return span(id, start, start + 1, name="chat", attributes=attributes, **fields)


def totals(summary):
    return {row.phase: row.total_ms / 1000 for row in summary.phases}


def test_percentiles_are_by_nearest_rank(inside):
    found = summarize(stored(inside, *(span(n, 0, n) for n in range(20, 0, -1))))
    assert found.phases == [PhaseTime("implementation", 20, 210_000, 10_500, 10_000, 19_000)]
    assert [(r.name, r.runs, r.mean_ms) for r in found.recurrence] == [("work", 20, 10_500)]


def test_time_inside_a_span_of_the_same_phase_is_not_added_again(inside):
    repo = stored(
        inside,
        span("root", 0, 0, phase=None),
        span("session", 0, 500, parent="root", phase=None),
        span("call", 10, 20, parent="run"),
        span("late check", 30, 40, parent="run", phase="delivery"),
        span("run", 5, 65, parent="delivery"),
        span("delivery", 0, 100, parent="root", phase="delivery"),
        span("call of a killed run", 0, 7, parent="never written", phase="review"),
    )
    assert totals(summarize(repo)) == {
        None: 500,
        "delivery": 100,
        "implementation": 60,
        "review": 7,
    }


def test_a_window_holds_the_spans_that_start_in_it(inside):
    repo = stored(inside, *(span(n, n, 100, trace=n) for n in range(10)))
    found = summarize(repo, Window(at(3), at(7)))
    assert (found.spans, found.traces, totals(found)) == (4, 4, {"implementation": 382})


def test_cost_is_by_role_model_task_and_local_day_and_unknown_is_never_zero(inside, in_new_york):
    priced, unpriced = Usage(10, 5, 100, 20, 0.25), Usage(7, 1, unpriced_calls=1)
    spend = summarize(
        stored(
            inside,
            chat("a", priced),
            chat("b", priced, start=16 * 3600, task="T-2"),  # 23:00 in New York
            chat("c", unpriced, start=17 * 3600, model="b/local", task=None, actor="reviewer"),
        )
    ).usage
    assert spend.total == priced + priced + unpriced
    assert spend.total.cost == "$0.50 (partial)"
    groups = (spend.by_role, spend.by_model, spend.by_task, spend.by_day)
    assert [[(share.name, share.usage.cost_usd) for share in group] for group in groups] == [
        [("implementer", 0.5), ("reviewer", None)],
        [("a/big", 0.5), ("b/local", None)],
        [("T-1", 0.25), ("T-2", 0.25), (None, None)],
        [("2026-03-02", 0.5), ("2026-03-03", None)],
    ]


@pytest.mark.parametrize(
    ("state", "changes", "status", "outcome"),
    [
        ("complete", {}, "ok", "complete"),
        ("complete", {"exit.status": "130"}, "ok", "complete"),
        ("complete", {"exit.status": 129}, "ok", "complete"),
        ("failed", {}, "error", "failed"),
        ("stopped", {}, "error", "stopped"),
        ("running", {}, "error", "unresolved"),
        (["complete"], {}, "error", "unresolved"),
        ("complete", {"run.id": "missing"}, "error", "unresolved"),
        ("complete", {"run.id": "../async-subagent-runs/r1"}, "error", "unresolved"),
        ("complete", {"run.id": None}, "error", "unresolved"),
        ("complete", {"exit.status": 1}, "error", None),
    ],
)
def test_a_teardown_signal_is_resolved_when_reading(
    inside, monkeypatch, state, changes, status, outcome
):
    root = inside.root / f"pi-subagents-uid-{os.getuid()}"
    inside.write(root / "async-subagent-runs/r1/status.json", json.dumps({"state": state}))
    signalled = {"status": "error", "attributes": {"exit.status": 143, "run.id": "r1"} | changes}
    repo = stored(inside, span("a", source="qq-dispatch", **signalled), span("b", **signalled))
    before = store.path(repo).read_bytes()
    for variable, value in {"TMPDIR": inside.root, "QQ_DISPATCH_RUNTIME_ROOT": root}.items():
        monkeypatch.setenv("TMPDIR", str(inside.home))
        monkeypatch.setenv(variable, str(value))
        found = summarize(repo)
        rows = [(row.raw_status, row.status, row.outcome) for row in found.span_statuses]
        assert rows == [("error", status, outcome), ("error", "error", None)]
        assert found.statuses == ({"ok": 1, "error": 1} if status == "ok" else {"error": 2})
    assert store.path(repo).read_bytes() == before


def test_spans_that_are_their_own_ancestors_do_not_hang_a_summary(inside):
    repo = stored(inside, span("a", parent="b"), span("b", parent="a"), span("c", parent="c"))
    assert summarize(repo).spans == 3


@pytest.mark.parametrize("seed", range(6))
def test_any_forest_in_any_order_and_any_number_of_parts_adds_up(inside, monkeypatch, seed):
    chance = random.Random(seed)
    phases = [chance.choice(["review", "research", "delivery"]) for _ in range(300)]
    parents = [chance.randrange(n) if n and chance.random() < 0.7 else None for n in range(300)]
    spans = [
        chat(
            f"s{n}", Usage(n, 1, cost_usd=0.5), parent=None if up is None else f"s{up}", phase=phase
        )
        for n, (up, phase) in enumerate(zip(parents, phases, strict=True))
    ]

    def above(n):
        return [] if parents[n] is None else [phases[parents[n]], *above(parents[n])]

    chance.shuffle(spans)
    monkeypatch.setattr(reading, "BLOCK", chance.randrange(1, 3000))
    monkeypatch.setattr(tally, "_count_parts", lambda size: seed + 1)
    found = summarize(stored(inside, *spans))
    outermost = [phase for n, phase in enumerate(phases) if phase not in above(n)]
    assert totals(found) == {phase: outermost.count(phase) for phase in phases}
    assert (found.spans, found.traces, found.skipped) == (300, 1, 0)
    assert found.usage.total == Usage(math.comb(300, 2), 300, cost_usd=150)


def test_a_call_with_neither_tokens_nor_a_price_makes_the_cost_partial(inside):
    calls = chat("a", Usage(9, 1, cost_usd=2)), chat("b", Usage(unpriced_calls=1)), chat("c", Usage())  # fmt: skip
    repo = stored(inside, *calls)
    expected = Usage(9, 1, cost_usd=2, unpriced_calls=1)
    assert summarize(repo).usage.total == waterfall.find(repo).usage == expected


def test_each_attempt_at_a_resumed_delivery_counts(inside):
    prepare(inside)
    agents(inside, scripted.envelope(status="blocked"))
    assert [deliver(inside)["outcome"] for _ in range(2)] == ["blocked"] * 2
    repo = stored(inside)
    found = summarize(repo)
    assert {row.phase: row.spans for row in found.phases} == {"delivery": 2, "implementation": 1}
    assert (found.traces, found.usage.total) == (1, waterfall.find(repo, "T-1").usage)
    outermost = [row.name for row in waterfall.find(repo, "T-1").rows if not row.depth]
    assert outermost == ["invoke_workflow"] * 2


def test_a_reader_that_dies_fails_the_summary(inside, monkeypatch):
    repo, part = stored(inside, span("a"), span("b")), tally._part
    monkeypatch.setattr(tally, "_count_parts", lambda size: 3)
    monkeypatch.setattr(tally, "_part", lambda *job: os._exit(1) if job[1] else part(*job))
    with pytest.raises(QQError, match="died"):
        summarize(repo)


def test_a_killed_delivery_counts_once_it_is_resumed(inside):
    prepare(inside)
    agents(inside, scripted.bash(f"touch began; {sleeper()}"), scripted.envelope(status="blocked"))
    running = inside.start("deliver", "T-1")
    wait_for(lambda: list(inside.state.glob("repos/*/worktrees/*/began")))
    kill(running)
    agents(inside, scripted.envelope(status="blocked"))
    assert deliver(inside)["outcome"] == "blocked"
    found = summarize(stored(inside))
    assert {row.phase: row.spans for row in found.phases} == {"delivery": 2, "implementation": 2}
