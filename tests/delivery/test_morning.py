"""How a batch ends, what `qq status` then shows, and the commands that stop or finish its work."""

from qq.core import files
from qq.models.scripted import bash
from support.batch import outcomes, prepare, started
from support.delivery import deliver
from support.studio import repository
from support.world import sleeper, survivors, wait_for


def shown(world, key):
    return world.qq("status", "--json").result[key]


def test_changes_that_break_each_other_are_named_and_the_order_holds_as_it_is_merged(world):
    check = "if test -f T-1.txt -a -f T-3.txt; then ls T-3.txt; exit 1; fi"
    prepare(world, 5, checks=[check], t5={"dependencies": ["T-1"]})
    assert deliver(world, "T-1")["outcome"] == "succeeded"
    result = deliver(world, "T-2", "T-3", "T-4", "T-5", "--jobs", 1)
    assert result["reason"] == "3 succeeded, 1 waiting. 1 conflict between Changes.", result
    assert result["merge_order"] == ["T-1", "T-2", "T-4"]
    [conflict] = result["conflicts"]
    assert (conflict["tasks"], conflict["checks"]) == (["T-1", "T-3"], [check])
    assert "T-3.txt" in conflict["output"].splitlines()
    morning = world.qq("status").out
    for line in (
        "T-1, T-2, T-4 (the checks pass after each merge)",
        f"log: {conflict['log']}",
        "T-1 and T-3, which together fail",
        "waits for T-1",
    ):
        assert line in morning, morning

    world.git("merge", "-q", "--no-edit", "qq/t-1-feature-1")
    assert shown(world, "merging")[0]["order"] == ["T-2", "T-4"]
    world.git("merge", "-q", "--squash", "qq/t-2-feature-2")
    world.commit({})
    finished = world.qq("change", "finish", "--json")
    assert (finished.code, list(finished.result["retired"])) == (0, ["T-1", "T-2"]), finished
    assert world.git("branch", "--list", "qq/t-[12]-*") == ""
    world.qq("reap", "undo", finished.result["retired"]["T-2"])
    assert world.qq("change", "finish", "--json").result["retired"] == {}


def test_a_queued_and_a_running_task_can_be_canceled(world):
    sleep = sleeper()
    prepare(world, 2, {"T-1": [bash(sleep)]})
    batch = world.start("deliver", "--ready", "--jobs", 1, "--json")
    wait_for(lambda: survivors(sleep))
    assert [(item["name"], item["state"]) for item in shown(world, "unstarted")] == [
        ("T-2", "queued")
    ]
    for task in ("t-2", "1"):
        assert "has stopped" in world.qq("change", "cancel", task).out
    assert outcomes(world.finish(batch).result) == {"T-1": "canceled", "T-2": "canceled"}
    assert not survivors(sleep) and started(world) == ["T-1"]
    assert "Nothing is at work" in world.qq("change", "cancel", "T-1").out


def test_a_wait_for_ci_can_be_canceled_and_taken_up_again(world, github):
    prepare(world, 1)
    hosted = github.host(world)
    cancel = lambda text: text == "waiting for CI" and world.qq("change", "cancel", "T-1")  # noqa: E731
    stopped = deliver(world, on=cancel)
    assert (stopped["outcome"], stopped["stage"]) == ("canceled", "waiting for CI"), stopped
    hosted.set_status(stopped["commit"], "success")
    world.configure(delivery={"ci_grace": "0.6s"})
    assert deliver(world)["outcome"] == "succeeded"


def test_a_request_left_by_a_killed_cancel_stops_no_later_batch(inside):
    prepare(inside, 2, t2={"dependencies": ["T-1"]})
    files.write_atomic(repository(inside.repo).state.change("T-2").cancel_request, "")
    result = deliver(inside, "T-2", "T-1", "--max-tokens", 0)
    assert outcomes(result)["T-2"] == "waiting", result


def test_a_child_that_clashes_with_the_default_branch_is_told_to_follow_its_parent(world):
    check = "! test -f T-2.txt -a -f later.txt"
    prepare(world, 2, checks=[check], t2={"dependencies": ["T-1"]})
    deliver(world, "--ready", "--stack")
    world.commit({"later.txt": "x"})
    [problem] = deliver(world, "--ready", "--stack")["problems"]
    assert problem.startswith("T-2 clashes with main")
    assert problem.endswith("Merge T-1, then run `qq deliver T-2`.")
