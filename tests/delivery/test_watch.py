"""`--watch`, and the notices that it sends."""

import json
import signal

import pytest

from fakes.github import serving
from qq.core.errors import QQError
from qq.dispatch.budget import Budget
from qq.models.scripted import envelope
from qq.observe.usage import Usage
from support.backlog import write_task
from support.batch import outcomes, prepare, started
from support.delivery import deliver
from support.world import commit


@pytest.fixture
def notices(world):
    """What a server of the operator's has been sent. Two other addresses cannot work."""
    received = []

    def answer(request):
        if "refusing" in request.path:
            return 500, {}, b""
        received.append(json.loads(request.body))
        return 200, {}, b""

    with serving(answer) as url:
        address = url.replace("http", "json")
        world.configure(notify=["nonsense://hunter2", f"{address}/refusing/hunter2", address])
        yield received


def until(process, task, words):
    """Reads progress up to the line in which `task` says `words`."""
    for raw in process.stdout:
        line = json.loads(raw)
        if line.get("task") == task and words in line["text"]:
            return
    pytest.fail(f"It ended before {task} said {words}: {process.stderr.read()[-3000:]}")


def test_a_watch_takes_up_whatever_happens_and_retries_no_failure(world, github, notices):
    answered = [commit("T-1.txt"), envelope(), commit("T-1.txt", "better"), envelope()]
    prepare(world, 2, {"T-1": answered, "T-2": [envelope("Cannot.", "failed")]})
    world.configure(delivery={"ci_grace": "0.1s", "look_every": "1s"})
    hosted = github.host(world)
    watch = world.start("deliver", "--ready", "--stack", "--watch", "--max-time", "15m", "--json")
    until(watch, "watch", "idle: 1 succeeded, 1 failed")

    write_task(world, "T-3", "Feature 3", dependencies=["T-1"])
    until(watch, "T-3", "stacked on T-1")
    hosted.comment(1, "Make it better.", "T-1.txt", 1)
    until(watch, "T-3", "stacked on T-1")
    assert world.git("show", "qq/t-3-feature-3:T-1.txt") == "better"
    until(watch, "watch", "idle")
    asked = len(world.model.requests)
    hosted.merge(1, "squash")
    until(watch, "watch", "T-1 is landed and retired")
    until(watch, "T-3", "succeeded")
    until(watch, "watch", "idle")
    watch.send_signal(signal.SIGINT)

    result = json.loads(watch.stdout.readlines()[-1])
    assert outcomes(result) == {"T-1": "succeeded", "T-2": "failed", "T-3": "succeeded"}
    assert len(world.model.requests) == asked and sorted(started(world)) == ["T-1", "T-2", "T-3"]
    assert (world.repo / "T-1.txt").read_text() == "better\n"
    titles = [notice["title"].removeprefix("shop: ") for notice in notices]
    assert sorted(title for title in titles if title != "batch") == [
        "T-1 is ready", "T-1 is ready", "T-2 stopped: failed", "T-3 is ready", "T-3 is stacked",
    ]  # fmt: skip
    assert "stopped watching" in notices[-1]["message"]


def test_a_notice_is_sent_once_quotes_nothing_and_cannot_change_an_outcome(world, notices):
    prepare(world, 1, {"T-1": [envelope("Is s3cret right?", "blocked", openQuestions=["s3cret?"])]})
    write_task(world, "T-1", "Feature 1").write_text("---\nid: T-1\ntitle: Tell @everyone\n---\n")
    done = world.qq("deliver", "T-1")
    assert done.code == 2 and "hunter2" not in done.out + done.err
    assert (
        "address 1 of `notify` is not one" in done.err
        and "address 2 of `notify` did not" in done.err
    )
    assert deliver(world)["outcome"] == "blocked"
    [notice] = notices
    assert notice["title"] == "shop: T-1 has a question"
    assert "everyone" in notice["message"]
    assert "s3cret" not in notice["message"] and "@everyone" not in notice["message"]


def test_a_change_that_is_ready_again_after_a_stop_says_so(world, notices):
    prepare(world, 1)
    assert deliver(world)["outcome"] == "succeeded"
    world.gate(checks=["true", "test -f T-1.txt"])
    assert world.qq("deliver", "T-1", "--max-time", "0.001s").code != 0
    assert deliver(world)["outcome"] == "succeeded"
    titles = [notice["title"].removeprefix("shop: T-1 ") for notice in notices]
    assert titles == ["is ready", "stopped: exhausted", "is ready"]


def test_a_task_that_cannot_even_start_is_announced_once_however_often_it_is_tried(world, notices):
    prepare(world, 1)
    world.configure(delivery={"look_every": "1s"})
    worktree = world.qq("change", "start", "T-1", "--json").result["worktree"]
    world.git("checkout", "-q", "--detach", cwd=worktree)
    watch = world.start("deliver", "--ready", "--watch", "--max-time", "15m", "--json")
    for _ in range(2):
        until(watch, "T-1", "has left")
        until(watch, "watch", "idle")
        write_task(world, "T-1", "Feature 1", description="Edited.")
    watch.send_signal(signal.SIGINT)
    world.finish(watch)
    titles = [notice["title"] for notice in notices if "batch" not in notice["title"]]
    assert titles == ["shop: T-1 stopped: refused"]


def test_a_later_delivery_is_held_to_what_an_earlier_one_is_assumed_to_have_spent():
    budget = Budget("Task", tokens=100)
    budget.spend(Usage(input=40))
    budget.assume(Usage(input=60))
    with pytest.raises(QQError, match="100 tokens"):
        budget.with_time_reset().check()
