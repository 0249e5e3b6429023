"""Many Tasks at once. Whole deliveries are slow, so each test asks several things of one batch."""

import os
import pty
import re
import signal
import threading
from contextlib import suppress

import pytest

from qq.models import scripted
from qq.models.scripted import bash, envelope
from support.backlog import write_task
from support.batch import outcomes, prepare, started
from support.delivery import deliver
from support.killed_git import killed_at
from support.world import commit, frozen, sleeper, survivors, wait_for


def test_by_priority_past_a_failure_and_again_with_nothing_redone(world):
    gives_up = [envelope("Cannot.", "failed")]
    prepare(world, 3, {"T-3": gives_up}, t2={"dependencies": ["T-1"]}, t3={"priority": "high"})
    first = deliver(world, "--ready", "--jobs", 1)
    assert outcomes(first) == {"T-3": "failed", "T-1": "succeeded", "T-2": "waiting"}, first
    assert (first["outcome"], first["exit"], started(world)) == ("failed", 1, ["T-3", "T-1"])
    costs = [task["usage"]["cost_usd"] for task in first["tasks"][:2]]
    assert first["usage"]["cost_usd"] == pytest.approx(sum(costs))

    asked = len(world.model.requests)
    again = world.qq("deliver", "T-1", "t-1", "T-2")
    assert again.code == 0 and len(world.model.requests) == asked
    assert again.out.startswith("succeeded: 1 succeeded, 1 waiting.")
    assert "qq/t-1-feature-1" in again.out and "waits for T-1 to be merged" in again.out


def test_a_task_starts_once_its_dependency_is_merged_meanwhile(world):
    def merge(_):
        write_task(world, "T-1", "Feature 1", status="Done")
        world.commit({"merged.txt": "x"})
        return envelope("Cannot.", "failed")

    prepare(world, 3, {"T-3": [merge]}, t2={"dependencies": ["T-1"]})
    result = deliver(world, "T-2", "T-3")
    assert outcomes(result) == {"T-2": "succeeded", "T-3": "failed"}, result
    assert world.git("show", "qq/t-2-feature-2:merged.txt") == "x"


def test_a_killed_git_costs_a_batch_neither_its_other_tasks_nor_its_summary(world):
    (flag := killed_at(world, "for-each-ref")).unlink()

    def give_up(_):
        flag.touch()
        return envelope("Cannot.", "failed")

    prepare(world, 2, {"T-1": [give_up]}, t2={"dependencies": ["T-1"]})
    result = deliver(world, "--ready")
    assert outcomes(result) == {"T-1": "failed", "T-2": "waiting"}, result
    assert "could not be read again" in result["problems"][0] and "killed" in result["problems"][0]


def test_two_batches_share_the_jobs_and_never_a_task(world):
    gives_up = [envelope("Cannot.", "failed")]
    prepare(world, 4, {f"T-{n}": gives_up for n in range(1, 5)})
    processes = [world.start("deliver", "--ready", "--jobs", jobs, "--json") for jobs in (1, 1)]
    results = [outcomes(world.finish(process).result) for process in processes]
    assert len(world.model.requests) == 4
    assert all(sorted(r[task] for r in results) == ["failed", "taken"] for task in results[0])
    runs = sorted(world.times_of("invoke_agent"))
    assert all(runs[n][1] <= runs[n + 1][0] for n in range(3))


def test_waiting_for_ci_frees_the_slot_and_conflicting_pull_requests_are_named(world, gitea):
    prepare(world, 2, {f"T-{n}": [commit("same.txt", n), envelope()] for n in (1, 2)})
    world.configure(delivery={"ci_grace": "3s"})
    hosted, waiting = gitea.host(world), []

    def on(text):
        if text == "waiting for CI":
            waiting.append(text)
            with frozen(world.started[-1]):
                for pull in hosted.pulls():
                    hosted.set_status(pull["head"]["sha"], "success" if waiting[1:] else "pending")

    result = deliver(world, "--ready", "--jobs", 1, on=on)
    assert outcomes(result) == {"T-1": "succeeded", "T-2": "succeeded"}, result
    links = [task["pull_request"]["url"] for task in result["tasks"]]
    no_check = {"checks": [], "log": "", "output": ""}
    assert result["conflicts"] == [
        {"tasks": ["T-1", "T-2"], "where": links, "files": ["same.txt"], **no_check}
    ]
    bodies = [pull["body"] for pull in hosted.pulls()]
    again = world.qq("deliver", "--ready")
    assert "T-1 and T-2, in same.txt" in again.out and links[1] in again.out
    assert [pull["body"] for pull in hosted.pulls()] == bodies
    elsewhere = deliver(world, "--ready", cwd=hosted.clone(world.root / "elsewhere"))
    assert (set(outcomes(elsewhere).values()), elsewhere["exit"]) == ({"taken"}, 0)


def test_ctrl_c_under_the_live_table_leaves_everything_resumable(world):
    sleep, shown = sleeper(), bytearray()
    prepare(world, 2, {"T-1": [bash(sleep), commit(), envelope()]})
    ours, theirs = pty.openpty()
    process = world.start("deliver", "--ready", "--jobs", 1, stderr=theirs)
    os.close(theirs)

    def read():
        with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while chunk := terminal.read(4096):
                shown.extend(chunk)

    threading.Thread(target=read, daemon=True).start()
    wait_for(lambda: survivors(sleep) and re.search(rb"T-1 +running .*bash sleep.*\n.*T-2 +queued", shown))  # fmt: skip
    process.send_signal(signal.SIGINT)
    out, _ = process.communicate(timeout=90)
    assert process.returncode == 130 and out.startswith("canceled: 2 canceled.")
    assert not survivors(sleep)
    assert deliver(world, "--ready")["outcome"] == "succeeded"
    assert started(world) == ["T-1", "T-2"]


def test_the_batchs_budget_stops_running_delegates_and_resuming_continues_them(world):
    sleep = sleeper()

    def spend(_):
        wait_for(lambda: survivors(sleep))
        return scripted.Reply("x" * 400_000, calls=bash("true").calls)  # half a dollar

    prepare(world, 3, {"T-1": [bash(sleep), commit(), envelope()], "T-2": [spend, envelope(status="failed")]})  # fmt: skip
    result = deliver(world, "--ready", "--budget", 0.4, "--timeout", "90s")
    assert (result["exit"], set(outcomes(result).values())) == (2, {"exhausted"}), result
    assert all("batch's budget of $0.4" in task["reason"] for task in result["tasks"])
    assert not survivors(sleep) and sorted(started(world)) == ["T-1", "T-2"]
    assert deliver(world, "T-1")["outcome"] == "succeeded" and len(started(world)) == 2


def test_a_tasks_own_budget_stops_that_task_alone(world):
    prepare(world, 2, {"T-1": [scripted.Reply("x" * 400_000, calls=bash(sleeper()).calls)]})
    result = deliver(world, "--ready", "--task-max-tokens", 90_000)
    assert outcomes(result) == {"T-1": "exhausted", "T-2": "succeeded"}, result
    assert "Task's budget of 90,000 tokens" in result["tasks"][0]["reason"]


@pytest.mark.parametrize("flag", ["--max-time", "--task-max-time"])
def test_time_is_capped(world, flag):
    prepare(world, 1, {"T-1": [bash(sleeper())]})
    result = deliver(world, "--ready", flag, "1s")
    assert result["outcome"] == "exhausted" and "budget of 1.0s" in result["tasks"][0]["reason"]


def test_refusals_come_once_and_before_any_work(world):
    assert deliver(world, "--ready")["reason"] == "No Task is ready."
    prepare(world, 2)
    assert "no Task 'T-9'" in deliver(world, "T-1", "T-9")["reason"]
    assert deliver(world, "T-1", "--ready")["outcome"] == "refused"
    models = world.pi / "models.json"
    models.write_text(re.sub(r'"cost": \{.*?\}, ', "", models.read_text()))
    for flag in ("--budget", "--task-budget"):
        assert "no known price" in deliver(world, "--ready", flag, 5)["reason"]
    assert world.git("branch", "--list", "qq/*") == "" and not world.model.requests


def test_a_dependency_whose_branch_is_only_being_tried_out_is_not_merged(world):
    prepare(world, 2, t2={"dependencies": ["T-1"]})
    branch = deliver(world, "T-1")["branch"]
    world.git("checkout", "-q", "--detach", branch)
    assert outcomes(deliver(world, "--ready")) == {"T-2": "waiting"}
    assert "waits for T-1" in deliver(world, "T-2")["reason"]
    world.git("checkout", "-q", "main")
    world.git("merge", "-q", "--squash", branch)
    world.commit({})
    assert world.qq("change", "start", "T-2").code == 0
