"""Which setup works, in `qq observe summarize`."""

import shutil
import subprocess
import sys
from datetime import timedelta

from qq.core.errors import Outcome
from qq.core.git import repository
from qq.delivery import changes, facts, setups
from qq.delivery.change import Change
from qq.dispatch.problems import Problem
from qq.models.scripted import envelope
from qq.observe.spans import now
from qq.observe.times import Window
from qq.observe.usage import Usage
from support.delivery import agents, deliver, prepare
from support.world import commit

LIE = (Problem("false_claim", "One."), Problem("false_claim", "Two."))
RED = (Problem("red_check", "A false claim is the subject of this failing test."),)


def summarized(world):
    return world.qq("observe", "summarize", "--json").result["setups"]


def test_real_deliveries_count_after_a_fresh_start_and_after_their_runs_are_gone(world):
    prepare(world)
    agents(world, commit(), envelope(filesChanged=["other.txt"]), envelope())
    assert deliver(world)["outcome"] == "succeeded"
    assert world.qq("change", "retire", "T-1", "--unmerged").code == 0
    agents(world)
    world.git("merge", "-q", deliver(world)["branch"])

    implementer, reviewer = before = summarized(world)

    counts = {"merged": 1, "abandoned": 1, "open": 0, "proven": 2, "with_proof": 2}
    assert implementer.items() >= (counts | {"attempts": 3, "false_claims": 1}).items()
    assert reviewer.items() >= (counts | {"attempts": 2, "false_claims": 0}).items()
    assert (implementer["role"], implementer["model"]) == ("implementer", "scripted/model")
    assert implementer["cost_per_merged_usd"] == implementer["usage"]["cost_usd"] > 0
    [runs] = world.state.glob("repos/*/runs")
    shutil.rmtree(runs)
    assert summarized(world) == before
    shown = world.qq("observe", "summarize").out
    assert "50% (1/2)" in shown and "1.5 (3/2)" in shown and "33% (1/3)" in shown


def store(world, task, model, usage, *more, age=0):
    run = facts.RunSummary("run", "implementer", model, usage, "unproven")
    ended = facts.Ended(now(), Outcome.SUCCEEDED, "", None, usage, runs=(run,))
    change = Change(
        task=task,
        title=task,
        branch=f"qq/{task}",
        worktree=str(world.root / task),
        base=world.git("rev-parse", "HEAD"),
        started=now() - timedelta(days=age),
        facts=(facts.RunStarted("run", writes=True), ended, *more),
    )
    changes.save(repository.here(), change)


def test_each_count_has_its_own_rule(inside):
    merged = facts.Landed("c"), facts.Retired()
    judged = (
        facts.SentBack("a", "run", 1, LIE),
        facts.Checked("a", "", "", "run", 1, "green", LIE),
        facts.SentBack("b", "run", 2, RED),
        facts.SentBack("b", "run", 3, (), counts=False),
        facts.Checked("c", "", "", "run", 4, "green", LIE),
    )
    store(inside, "T-1", "a/dear", Usage(cost_usd=1), *merged)
    store(inside, "T-2", "a/dear", Usage(cost_usd=2), *merged)
    store(inside, "T-3", "a/dear", Usage(cost_usd=4), *judged, facts.Retired())
    store(inside, "T-4", "a/dear", Usage(cost_usd=8))
    inside.git("branch", "qq/T-4")
    store(inside, "T-5", "a/dear", Usage(cost_usd=16), *merged, age=9)
    store(inside, "T-6", "b/local", Usage(cost_usd=1, unpriced_calls=1), *merged)
    inside.write(repository.here().state.change("T-7").record, "{")
    problems = []

    week = Window(since=now() - timedelta(days=7))
    dear, local = setups.compare(repository.here(), week, problems)

    assert (dear.merged, dear.abandoned, dear.open) == (2, 1, 1)
    assert (dear.attempts, dear.false_claims) == (6, 2)
    assert (dear.proven, dear.with_proof, dear.cost_per_merged_usd) == (0, 4, 3.5)
    assert (local.merged, local.cost_per_merged_usd) == (1, None)
    assert len(problems) == 1


def test_with_no_changes_delivery_is_not_even_loaded(world):
    command = [sys.executable, "-I", "-v", "-m", "qq", "observe", "summarize", "--json"]
    done = subprocess.run(command, cwd=world.repo, env=world.env, capture_output=True, text=True)
    assert '"setups":[]' in done.stdout
    assert "qq.observe.summary" in done.stderr and "qq.delivery" not in done.stderr
