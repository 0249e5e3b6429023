from datetime import timedelta

import pytest

from qq.delivery import changes
from qq.dispatch.events import Event
from qq.observe.spans import now
from qq.observe.usage import Usage
from qq.studio import overview
from qq.upkeep.reap import latest
from support.studio import alive, repository, store_change, store_run


@pytest.fixture
def repo(inside):
    return repository(inside.repo)


def waiting(repo):
    return [(item.name, item.state) for item in overview.gather([repo]).waiting]


def test_the_most_urgent_comes_first_and_finished_work_is_left_out(repo):
    latest.save(repo, latest.Summary(report="report.md", time=now(), nominations=3))
    store_change(repo, "T-1", "implementing", "exhausted")
    store_change(repo, "T-2", "publishing", "blocked")
    store_change(repo, "T-3", "ready", "succeeded")
    store_change(repo, "T-4", "landed", "succeeded")
    store_change(repo, "T-5", "retired", "blocked", store_run(repo, "blocked", task="T-5"))
    store_change(repo, "T-6", "ready", "succeeded", worktree="/reaped")
    repo.git.run("update-ref", "-d", "refs/heads/qq/t-6")
    expected = [("T-3", "ready"), ("T-2", "blocked"), ("T-1", "exhausted"), ("reap", "report")]
    assert waiting(repo) == expected
    assert overview.gather([repo]).waiting[-1].next == "qq reap apply report"
    latest.save(repo, latest.Summary(report="report.md", time=now(), nominations=3, applied=True))
    assert waiting(repo) == expected[:-1]


def test_a_ready_change_whose_folder_was_deleted_still_waits_for_its_merge(repo):
    store_change(repo, "T-1", "ready", "succeeded", worktree="/deleted")
    assert waiting(repo) == [("T-1", "ready")]


def test_only_a_writers_question_outlasts_the_week(repo):
    store_run(repo, "blocked", days=8, writes=False)
    asks, fresh = store_run(repo, "blocked", days=20), store_run(repo, "failed")
    for outcome, days in (("failed", 8), ("canceled", 0), ("succeeded", 0)):
        store_run(repo, outcome, days)
    assert waiting(repo) == [(asks.run_id, "blocked"), (fresh.run_id, "failed")]


def test_what_died_is_never_shown_as_running(repo):
    lone, owned = store_run(repo, "running"), store_run(repo, "running", task="T-1")
    store_change(repo, "T-1", "implementing", "running", owned)
    with alive(repo, lone), alive(repo, owned), changes.lock(repo, "T-1"):
        assert {item.name for item in overview.gather([repo]).running} == {"T-1", lone.run_id}
    found = overview.gather([repo])
    assert found.running == [] and len(found.waiting) == 2
    assert all(item.state == "failed" and "killed" in item.detail for item in found.waiting)


def test_the_week_counts_only_this_weeks_part_of_an_old_run(repo):
    def call(days, cost):
        return Event("model", time=now() - timedelta(days), usage=Usage(10, cost_usd=cost))

    store_run(repo, days=9, cost=100)
    store_run(repo, days=6, cost=2)
    store_run(repo, days=30, cost=50.25, ended=now(), events=[call(30, 50), call(0, 0.25)])
    assert overview.gather([repo]).spent == "1,110 tokens, $2.25, in 2 runs"
    store_run(repo, usage=Usage(5, unpriced_calls=1))
    assert "$2.25 (partial)" in overview.gather([repo]).spent


def test_a_damaged_or_newer_record_is_named_and_hides_nothing_else(repo):
    good, damaged = store_run(repo, "blocked"), store_run(repo)
    store_run(repo, version=99)
    (repo.state.run(damaged.run_id).record).write_text("{\n")  # not merely cut short
    (repo.state.root / "runs" / ".DS_Store").touch()
    found = overview.gather([repo])
    assert [item.name for item in found.waiting] == [good.run_id]
    assert sorted("newer qq" in problem for problem in found.problems) == [False, True]
