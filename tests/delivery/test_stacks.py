"""Chains of Tasks as stacked Changes."""

import pytest

from qq.models.scripted import bash, envelope
from support.batch import outcomes, prepare
from support.delivery import deliver, review_orders
from support.world import commit

PARENT, CHILD, THIRD = (f"qq/t-{n}-feature-{n}" for n in (1, 2, 3))
# A plain merge after a squash would conflict in the one file, and bring the other back.
CHAIN = {
    "T-1": [bash("echo old > old.txt"), commit("shared.txt", "one"), envelope()],
    "T-2": [bash("git rm -q old.txt"), commit("shared.txt", "two"), envelope()],
}
ON_T1 = {"dependencies": ["T-1"]}


def hosting(server, world):
    world.configure(delivery={"ci_grace": "0.1s"})
    return server.host(world)


def files(world, revision):
    names = world.git("ls-tree", "--name-only", revision).split()
    return {
        name: world.git("show", f"{revision}:{name}") for name in names if name.endswith(".txt")
    }


def aims(hosted):
    """The base of each open pull request, by its branch, and whether it is a draft."""
    pulls = [pull for pull in hosted.pulls() if pull["state"] == "open"]
    return {pull["head"]["ref"]: (pull["base"]["ref"], pull["draft"]) for pull in pulls}


def without_a_model(world, *arguments):
    asked = len(world.model.requests)
    result = deliver(world, *arguments)
    assert len(world.model.requests) == asked, result
    return result


@pytest.mark.parametrize(
    "style", ["merge", "squash", "rebase", "rebase-merge", "fast-forward-only"]
)
def test_after_any_kind_of_merge_the_child_moves_to_the_default_branch(world, gitea, style):
    prepare(world, 2, CHAIN, t2=ON_T1)
    hosted = hosting(gitea, world)
    hosted.call("PATCH", "", has_pull_requests=True, allow_fast_forward_only_merge=True)
    night = deliver(world, "--ready", "--stack")
    assert [task["stage"] for task in night["tasks"]] == ["ready", "stacked"], night
    assert aims(hosted) == {PARENT: ("main", False), CHILD: (PARENT, True)}
    assert "+one" not in review_orders(world)[1] and "+two" in review_orders(world)[1]
    refusal = gitea.send("POST", f"{hosted.path}/pulls/2/merge", Do="merge")
    assert refusal.status_code == 405

    if style != "fast-forward-only":
        world.commit({"other.txt": "x"})
        world.git("push", "-q")
    hosted.merge(1, style)
    moved = without_a_model(world, "T-2")
    assert (moved["outcome"], moved["stage"], moved["gate"]) == ("succeeded", "ready", "green"), (
        moved
    )
    assert aims(hosted) == {CHILD: ("main", False)}
    assert moved["commit"] != night["tasks"][1]["commit"]
    world.git("merge-base", "--is-ancestor", night["tasks"][1]["commit"], moved["commit"])
    hosted.merge(2, style)
    world.git("fetch", "-q")
    assert files(world, "origin/main") | {"other.txt": "x"} == {
        "shared.txt": "two",
        "other.txt": "x",
    }


def test_with_no_forge_commits_flow_down_and_only_a_true_conflict_goes_to_the_model(world):
    def resolve(request):
        merge = request.last.split("`")[1]
        return bash(f"{merge}; echo both > T-3.txt; git commit -qam Merge")

    scripts = CHAIN | {"T-3": [commit("T-3.txt"), envelope(), resolve, envelope()]}
    prepare(world, 3, scripts, t2=ON_T1, t3={"dependencies": ["T-2"]})
    night = deliver(world, "--ready", "--stack")
    assert night["merge_order"] == ["T-1", "T-2", "T-3"], night
    assert "(on T-2," in world.qq("status").out

    world.git("merge", "-q", "--squash", PARENT)
    world.commit({})
    world.commit({"later.txt": "x"})
    assert world.qq("change", "status", "T-2", "--json").result["outcome"] == "paused"
    again = without_a_model(world, "--ready")
    assert [task["stage"] for task in again["tasks"]] == ["ready", "stacked"], again
    assert files(world, THIRD) == {"shared.txt": "two", "later.txt": "x", "T-3.txt": "done"}

    world.git("merge", "-q", "--squash", CHILD)
    world.commit({})
    world.commit({"T-3.txt": "theirs"})
    last = deliver(world, "T-3")
    assert (last["stage"], last["attempts"]) == ("ready", 2), last


def test_several_parents_meet_in_a_branch_that_goes_when_they_are_merged(world, github):
    gives_up = {"T-4": [envelope("Cannot.", "failed")]}
    prepare(world, 5, gives_up, t3={"dependencies": ["T-1", "t-2"]}, t5={"dependencies": ["T-4"]})
    hosted = hosting(github, world)
    night = deliver(world, "--ready", "--stack")
    assert list(outcomes(night).values()) == [*["succeeded"] * 3, "failed", "waiting"], night
    base, draft = aims(hosted)[THIRD]
    assert draft and files(world, f"origin/{base}").keys() == {"T-1.txt", "T-2.txt"}

    numbers = {pull["head"]["ref"]: pull["number"] for pull in hosted.pulls()}
    hosted.close(numbers[CHILD])
    assert "stacked on T-2, which is closed" in without_a_model(world, "T-3")["reason"]
    hosted.records[numbers[CHILD] - 1]["state"] = "open"
    hosted.merge(numbers[PARENT], "squash")
    assert without_a_model(world, "T-3")["stacked_on"] == ["T-2"]
    hosted.merge(numbers[CHILD], "rebase")
    assert without_a_model(world, "T-3")["stage"] == "ready"
    assert aims(hosted) == {THIRD: ("main", False)}
    assert world.git("ls-remote", "origin", "refs/heads/qq/base/*") == ""


def test_a_child_merged_into_its_parent_is_not_merged_and_its_work_is_not_lost(world, github):
    prepare(world, 2, t2=ON_T1)
    hosted = hosting(github, world)
    deliver(world, "--ready", "--stack")
    hosted.merge(1, "squash")
    hosted.merge(2)  # into a branch that goes nowhere any more
    assert world.qq("change", "finish", "--json").result["retired"].keys() == {"T-1"}
    assert without_a_model(world, "T-2")["stage"] == "ready"
    assert aims(hosted) == {CHILD: ("main", False)} and len(hosted.pulls()) == 3


def test_what_is_taken_out_of_a_parent_leaves_its_child_too(world):
    prepare(world, 2, {"T-1": [commit("leak.txt"), commit("T-1.txt"), envelope()]}, t2=ON_T1)
    parent = deliver(world, "--ready", "--stack")["tasks"][0]
    leak = world.git("log", "--format=%H", PARENT, "--", "leak.txt")
    world.git("rebase", "-q", "--onto", f"{leak}^", leak, cwd=parent["worktree"])
    assert without_a_model(world, "T-2")["outcome"] == "blocked"
    again = deliver(world, "--ready")
    assert set(outcomes(again).values()) == {"succeeded"}, again
    assert world.git("log", "--format=%H", CHILD, "--", "leak.txt") == ""
    assert files(world, CHILD).keys() == {"T-1.txt", "T-2.txt"}


def test_a_child_waits_for_its_parent_to_be_pushed_and_then_for_the_ci_it_never_had(world, github):
    world.commit({".github/workflows/ci.yml": "name: CI\non: {pull_request: {branches: [main]}}\n"})
    prepare(world, 2, t2=ON_T1)
    world.gate(checks=["true"], conventions={"sign_off": True})
    hosted = hosting(github, world)
    hosted.set_status(deliver(world, "T-1")["commit"], "success", "CI / test")
    parent, child = deliver(world, "--ready", "--stack")["tasks"]
    assert (parent["ci"], child["ci"], child["stage"]) == ("green", "none", "stacked"), child
    assert "no CI runs for its base" in child["reason"]

    world.git("merge", "-q", "--squash", PARENT)
    world.commit({})
    assert world.qq("change", "finish", "--json").result["retired"].keys() == {"T-1"}
    assert without_a_model(world, "T-2")["stacked_on"] == ["T-1"]
    world.git("push", "-q")
    assert "no check started" in without_a_model(world, "T-2")["reason"]
    assert files(world, CHILD).keys() == {"T-1.txt", "T-2.txt"}
    assert "Signed-off-by: Operator" in world.git("log", "-1", "--merges", CHILD)
