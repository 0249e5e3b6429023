"""A status stays true when the operator changes things between deliveries."""

from pathlib import Path

import pytest

from qq.core import config
from qq.core.errors import QQError
from qq.core.git import repository
from qq.models.scripted import bash, envelope
from support.backlog import write_task
from support.delivery import agents, deliver, prepare, prompts, review_orders, shell, standing
from support.studio import start_studio
from support.world import commit

TASK_FILE = "backlog/tasks/t-1 - Add-a-feature.md"
TICK = r"sed -i 's/- \[ \]/- [x]/' backlog/tasks/t-1*"


def test_a_task_set_to_done_by_hand_is_not_merged_and_frees_no_dependent(world):
    write_task(prepare(world), "T-2", "Build on it", dependencies=["T-1"])
    first = deliver(world)
    shell(world, "sed -i 's/status: To Do/status: Done/' backlog/tasks/t-1*")
    again = deliver(world)
    assert (again["stage"], again["commit"]) == ("ready", first["commit"])
    world.commit({}, "Call it done")
    assert world.qq("task", "ready", "--json").result["tasks"] == []
    assert "waits for T-1" in deliver(world, "T-2")["reason"]
    assert deliver(world, "--ready")["tasks"][0]["outcome"] == "waiting"
    assert "not merged" in world.qq("change", "land", "T-1").err
    world.git("merge", "-X", "theirs", "--no-edit", first["branch"])
    assert deliver(world)["stage"] == "merged"
    assert world.qq("change", "start", "T-2").code == 0


@pytest.mark.parametrize("lazily", [TICK, f"{TICK}; mkdir backlog/completed; mv backlog/tasks/* backlog/completed"])  # fmt: skip
def test_work_on_task_files_alone_is_no_work(world, lazily):
    agents(prepare(world, ["true"], attempts=1), bash(f"{lazily}; git add -A; git commit -m Done"), envelope())  # fmt: skip
    result = deliver(world)
    assert result["outcome"] == "exhausted" and "except Task files" in result["reason"]


def test_a_stricter_gate_is_run_with_no_model_work_and_can_turn_it_red(world):
    first = deliver(prepare(world, attempts=1))
    asked = len(world.model.requests)
    # The new check's script is on main alone, so only the merged result can pass it.
    world.commit({"lint.sh": "test -f feature.txt"})
    world.gate(checks=["sh lint.sh"])
    assert standing(world) == ("paused", "unchecked", "qq.yaml has changed since the checks.")
    again = deliver(world)
    assert (again["stage"], again["gate"], again["commit"]) == ("ready", "green", first["commit"])
    world.gate(checks=["test ! -f feature.txt"])
    red = deliver(world)
    assert (red["outcome"], red["gate"], len(world.model.requests)) == ("exhausted", "red", asked)
    assert standing(world)[:2] == ("exhausted", "red")


def test_a_merge_that_would_be_red_goes_back_though_git_merges_it_cleanly(world):
    prepare(world, ["test ! -f needs.txt || grep -f needs.txt feature.txt"])
    fix = bash("git merge --no-edit main && echo new > feature.txt && git commit -qam Follow")
    agents(world, commit(content="old"), envelope(), fix, envelope())
    deliver(world)
    world.commit({"needs.txt": "new"})
    assert standing(world) == ("paused", "unchecked", "main has moved since the checks.")
    result = deliver(world)
    assert (result["stage"], result["attempts"]) == ("ready", 2), result
    assert "merged with main" in prompts(world)[1] and "`git merge main`" in prompts(world)[1]
    assert world.git("log", "--format=%s", result["branch"]).count("Close T-1") == 1


def test_a_move_in_other_packages_or_in_task_files_is_said_but_checks_nothing(world):
    prepare(world).commit({"api/x": "x", "web/x": "x", "lib/x": "x"})
    declared = {name: {"path": name, "checks": ["true"]} for name in ("api", "web", "lib")}
    declared["api"]["depends_on"] = ["lib"]
    world.gate(packages=declared)
    agents(world, commit("api/new"), envelope())
    deliver(world)
    write_task(world, "T-2", "Another")
    world.commit({"web/y": "y"})
    state, gate, detail = standing(world)
    assert (state, gate) == ("ready", "green") and "main has moved" in detail
    assert "main has moved" in world.qq("status").out
    said = []
    assert deliver(world, on=said.append)["stage"] == "ready" and not said
    world.commit({"lib/y": "y"})
    assert standing(world)[0] == "paused"


def test_an_edit_to_the_task_ends_ready_at_once(world):
    deliver(prepare(world))
    file = world.repo / TASK_FILE
    before = file.read_text()
    file.write_text(before.replace("Please.", "Please, in red."))
    assert standing(world)[::2] == ("paused", "The Task has been edited.")
    file.write_text(before.replace("\n", "\r\n"))
    assert standing(world)[0] == "ready"


def test_every_view_agrees_after_an_answer_and_after_a_red_resume(world):
    asks = envelope("Stuck.", "blocked", openQuestions=["Which name?"])
    breaks = bash("git mv feature.txt other.txt && git commit -qm Rename")
    agents(prepare(world), asks, commit(), envelope(), breaks, envelope())
    run = deliver(world)["runs"][0]
    world.qq("runs", "resume", run, "feature.txt")
    state, _, detail = standing(world)
    assert state == "paused" and "Which name?" not in detail
    deliver(world)
    assert world.qq("runs", "resume", run, "Rename it", "--json").result["gate"] == "red"
    assert standing(world)[:2] == ("paused", "red")
    repo = world.qq("status", "--json").result["waiting"][0]["repository"]["id"]
    page = start_studio(world)[1].get(f"{repo}/changes/T-1").text
    assert "checks red" in page and "checks green" not in page and "git merge" not in page


def test_a_backlog_in_a_dot_folder_selects_no_package_and_merges_as_printed(world):
    prepare(world).commit({"a/x": "x", "b/x": "x"})
    world.gate(packages={name: {"path": name, "checks": ["true"]} for name in "ab"})
    world.git("mv", "backlog", ".backlog")
    world.commit({})
    agents(world, commit("a/z"), envelope())
    result = deliver(world, "--new", "More")
    checks = world.qq("runs", "show", result["runs"][0], "--json").result["checks"]
    assert [check["package"] for check in checks] == ["a"]
    shell(world, result["next"].partition(" && qq ")[0])
    assert world.qq("change", "land", "T-2").code == 0 and not world.git("stash", "list")


def test_a_run_is_not_resumed_where_its_commits_would_be_stranded(world):
    result = deliver(prepare(world))
    asked = len(world.model.requests)

    def refusal():
        done = world.qq("runs", "resume", result["runs"][0], "More")
        assert (done.code, len(world.model.requests)) == (2, asked)
        return done.err

    world.git("merge", result["branch"])
    assert "T-1 is merged" in refusal()
    world.qq("change", "land", "T-1")
    assert "T-1 is landed" in refusal()
    late = world.commit({"late.txt": "x"}, cwd=Path(result["worktree"]))
    assert "the merge left out" in standing(world)[2]
    assert world.qq("change", "retire", "T-1", "--unmerged").code == 0
    assert "T-1 is retired" in refusal()
    world.qq("reap", "undo")
    assert world.git("rev-parse", result["branch"]) == late and standing(world)[0] == "blocked"
    write_task(world, "T-1", "Add a feature")
    world.qq("change", "retire", "T-1", "--unmerged")
    world.commit({}, "Reopen")
    world.qq("change", "start", "T-1")
    assert "an earlier Change" in refusal() and len(review_orders(world)) == 1


def test_a_merge_that_is_undone_is_no_merge_and_takes_no_work_from_the_branch(world):
    result = deliver(prepare(world))
    before = world.git("rev-parse", "main")
    world.git("merge", "--no-ff", "--no-edit", result["branch"])
    world.commit({"late.txt": "x"}, cwd=Path(result["worktree"]))
    assert deliver(world)["stage"] == "merged" and "left out" in standing(world)[2]
    world.qq("change", "land", "T-1")
    world.git("reset", "-q", "--hard", before)
    assert "not merged" in world.qq("change", "retire", "T-1").err
    again = deliver(world)
    assert again["stage"] == "ready" and len(prompts(world)) == 1
    assert world.git("show", f"{again['commit']}:feature.txt") == "done"


def test_a_merge_that_leaves_nothing_of_the_work_closes_no_task(world):
    yields = bash("git merge -X theirs --no-edit main")
    agents(prepare(world, attempts=2), commit(), envelope(), yields, envelope())
    deliver(world)
    world.commit({"feature.txt": "theirs\n"})
    assert "except Task files" in deliver(world)["reason"]


def test_an_unpushed_commit_on_main_does_not_hide_the_remotes_stricter_gate(inside):
    inside.gate(checks=["true"])
    inside.git("clone", "-q", inside.repo, clone := inside.root / "clone")
    inside.gate(checks=["false"])
    inside.commit({"unpushed": "x"}, cwd=clone)
    inside.git("fetch", "-q", cwd=clone)
    assert config.gate(repository.locate(clone)[0]).checks == ["false"]
    inside.commit({"qq.yaml": "checks: [other]"}, cwd=clone)
    with pytest.raises(QQError, match="both here and on origin"):
        config.gate(repository.locate(clone)[0])
