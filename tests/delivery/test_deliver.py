"""From a Task to a checked, reviewed branch. `test_publish.py` goes on to the forge."""

import json
import shutil
import sys

import pytest

from qq.delivery.opening import reviewer_model
from qq.models.scripted import bash, envelope
from support.backlog import write_task
from support.delivery import APPROVE, agents, deliver, prepare, prompts, review_orders
from support.world import QQ, commit

OBJECT = envelope(
    "No.",
    findings=[{"severity": "blocking", "title": "Off by one", "file": "feature.txt", "line": 1}],
)
TASK_FILE = "backlog/tasks/t-1 - Add-a-feature.md"


def implementer_run(world, result):
    return world.qq("runs", "show", result["runs"][0], "--json").result


def test_with_no_forge_it_ends_at_a_checked_reviewed_branch_that_closes_the_task(confined):
    prepare(confined, checks=["test -f feature.txt", "grep -q 'status: Done' backlog/tasks/*"])
    agents(confined, commit(), envelope("Wrote the feature."))
    result = deliver(confined)
    assert (result["outcome"], result["exit"], result["pull_request"]) == ("succeeded", 0, None), (
        result
    )
    task = confined.git("show", f"{result['branch']}:{TASK_FILE}")
    assert "- [x] #1" in task and "Wrote the feature." in task
    assert "status: To Do" in (confined.repo / TASK_FILE).read_text()
    run = implementer_run(confined, result)
    assert run["files_changed"] == ["feature.txt"] and len(run["commits"]) == 1
    assert (
        run["checks"][0]["commit"]
        == result["commit"]
        == confined.git("rev-parse", result["branch"])
    )
    [order] = review_orders(confined)
    assert (
        "feature.txt exists" in order
        and "+done" in order
        and "`test -f feature.txt`: exit 0" in order
    )


def test_one_trace_holds_the_delivery_its_runs_and_their_calls(world):
    result = deliver(prepare(world))
    spans = {span["span_id"]: span for span in world.spans()}
    assert {span["trace_id"] for span in spans.values()} == {result["trace_id"]}
    assert {span["attributes"]["task.id"] for span in spans.values()} == {"T-1"}
    parents = {(s["name"], spans.get(s["parent_span_id"], {}).get("name")) for s in spans.values()}
    assert parents == {
        ("invoke_workflow", None), ("invoke_agent", "invoke_workflow"), ("chat", "invoke_agent"),
        ("execute_tool", "invoke_agent"), ("check", "invoke_agent"),
    }  # fmt: skip
    assert sum(s["attributes"].get("cost.usd", 0) for s in spans.values()) == pytest.approx(
        result["usage"]["cost_usd"]
    )


def test_the_task_commit_is_not_the_delegates_work(world):
    agents(prepare(world, attempts=2), envelope("Nothing to do."))
    result = deliver(world)
    assert result["outcome"] == "exhausted" and "no commit changes anything" in result["reason"]


def test_blocking_findings_go_to_the_same_session_and_a_fresh_reviewer_sees_the_fix(world):
    steps = commit(), envelope(), commit(content="fixed"), envelope()
    agents(prepare(world), *steps, reviews=[OBJECT, APPROVE])
    result = deliver(world)
    assert (result["outcome"], result["attempts"], len(result["runs"])) == ("succeeded", 2, 3)
    assert "Off by one (feature.txt:1)" in prompts(world)[1]
    assert "+fixed" in review_orders(world)[1]
    assert implementer_run(world, result)["checks"][0]["commit"] == result["commit"]


def test_one_count_covers_repairs_and_review_and_a_rerun_goes_on(world):
    steps = commit("other.txt"), envelope(), commit(), envelope()
    agents(prepare(world, attempts=3), *steps, reviews=[OBJECT, OBJECT, APPROVE])
    result = deliver(world)
    assert (result["outcome"], result["exit"], len(prompts(world))) == ("exhausted", 2, 3)
    assert "Off by one" in result["reason"] and result["attempts"] == 3
    assert world.git("show", f"{result['branch']}:feature.txt") == "done"
    assert deliver(world)["outcome"] == "succeeded"
    assert "Off by one" in prompts(world)[3]


@pytest.mark.parametrize(
    ("check", "verdict"),
    [("false", "red on the base too"), ("test ! -f feature.txt", "green on the base")],
)
def test_what_stays_red_is_compared_with_the_base(world, check, verdict):
    result = deliver(prepare(world, checks=[check], attempts=2))
    assert (result["outcome"], result["gate"]) == ("exhausted", "red")
    assert verdict in result["reason"] and not review_orders(world)


def test_a_fix_by_hand_is_checked_and_reviewed_with_no_more_implementing(world):
    stopped = deliver(prepare(world, checks=["test -f by-hand.txt"], attempts=1))
    world.commit({"by-hand.txt": "x"}, cwd=world.root / stopped["worktree"])
    assert deliver(world)["outcome"] == "succeeded"
    assert len(prompts(world)) == 1 and "by-hand.txt" in review_orders(world)[0]


def test_a_question_waits_for_its_answer(world):
    asks = envelope("Stuck.", "blocked", openQuestions=["v1 or v2?"])
    agents(prepare(world), asks, commit(), envelope())
    blocked = deliver(world)
    assert (blocked["outcome"], blocked["exit"]) == ("blocked", 2) and "v1 or v2?" in blocked[
        "reason"
    ]
    assert deliver(world)["outcome"] == "blocked" and len(world.model.requests) == 1
    world.qq("runs", "resume", blocked["runs"][0], "v2")
    done = deliver(world)
    assert done["outcome"] == "succeeded" and len(prompts(world)) == 2
    assert "status: Done" in world.git("show", f"{done['branch']}:{TASK_FILE}")


def test_a_reviewer_that_fails_approves_nothing(world):
    agents(prepare(world), reviews=[envelope("Could not read it.", "failed")])
    assert deliver(world)["outcome"] == "failed"


def test_a_panel_reviews_independently_and_any_blocker_blocks(world):
    manifest = "---\nname: security\ndescription: x\ntools: read\ntimeout: 5m\n---\nLook for holes."
    world.write(world.home / ".config/qq/roles/security.md", manifest)
    prepare(world, reviewers=["reviewer", "security"], attempts=1)
    agents(world, reviews=[APPROVE, OBJECT])
    assert deliver(world)["outcome"] == "exhausted"
    first, second = review_orders(world)
    assert first == second


@pytest.mark.parametrize(
    ("pinned", "expected"),
    [
        ({}, ["asked", "asked"]),
        ({"implementer": "model", "reviewer": "model", "researcher": "model"}, ["asked", "asked"]),
        ({"researcher": "other"}, ["asked", "other"]),
        ({"implementer": "model", "reviewer": "model", "researcher": "other"}, ["model", "other"]),
    ],
)
def test_the_model_flag_leaves_a_mixed_panel_its_models(world, pinned, expected):
    catalog = json.loads((world.pi / "models.json").read_text())
    [(provider, entry)] = catalog["providers"].items()
    entry["models"] += [{"id": "asked"}, {"id": "other"}]
    world.write(world.pi / "models.json", json.dumps(catalog))
    prepare(world, reviewers=["reviewer", "researcher"])
    world.configure(roles={role: {"model": f"{provider}/{id}"} for role, id in pinned.items()})
    assert deliver(world, "T-1", "--model", f"{provider}/asked")["outcome"] == "succeeded"
    assert [r.body["model"] for r in world.model.requests] == ["asked", "asked", *expected]


def test_the_model_flag_does_not_reach_a_reviewer_on_another_agent(inside):
    inside.configure(roles={"reviewer": {"agent": "codex"}})
    assert reviewer_model("reviewer", "scripted/model") is None


def test_resuming_a_run_can_continue_its_delivery(world):
    agents(prepare(world), envelope("Stuck.", "blocked"), commit(), envelope())
    run = deliver(world)["runs"][0]
    done = world.qq("runs", "resume", run, "Go on", "--deliver", "--json")
    assert (done.code, done.result["stage"], len(review_orders(world))) == (0, "ready", 1)


@pytest.mark.parametrize(
    ("cap", "instead", "outcome", "reviews"),
    [
        ("--max-tokens", [], "exhausted", 0),
        ("--task-max-tokens", [], "exhausted", 0),
        ("--max-tokens", ["--max-tokens", 10**6], "succeeded", 1),
    ],
)
def test_a_continued_delivery_keeps_the_caps_of_its_command(world, cap, instead, outcome, reviews):
    agents(prepare(world), envelope("Stuck.", "blocked"), commit(), envelope())
    run = deliver(world, "T-1", cap, 1)["runs"][0]
    done = world.qq("runs", "resume", run, "Go on", "--deliver", *instead, "--json")
    assert (done.result["outcome"], len(review_orders(world))) == (outcome, reviews), done


def test_a_continued_delivery_keeps_the_model_of_its_command(world):
    catalog = json.loads((world.pi / "models.json").read_text())
    [(provider, entry)] = catalog["providers"].items()
    entry["models"].append({"id": "asked"})
    world.write(world.pi / "models.json", json.dumps(catalog))
    agents(prepare(world), envelope("Stuck.", "blocked"), commit(), envelope())
    run = deliver(world, "T-1", "--model", f"{provider}/asked")["runs"][0]
    assert world.qq("runs", "resume", run, "Go on", "--deliver").code == 0
    assert {request.body["model"] for request in world.model.requests} == {"asked"}


def test_with_no_forge_a_conflict_with_the_base_goes_back_too(world):
    merge = bash("git merge -X ours --no-edit main")
    agents(world, commit(), envelope(), merge, envelope())
    deliver(world, "--new", "Add a feature")
    world.commit({}, "Add the Task")  # which the branch adds too, as done
    result = deliver(world)
    assert result["stage"] == "ready" and "`git merge main`" in prompts(world)[-1], result
    world.git("merge", "--ff-only", result["branch"])


def test_no_gitattributes_can_hide_a_file_from_the_review(world):
    world.commit({".gitattributes": "*.txt -diff\n"})
    agents(
        prepare(world),
        bash("echo '* -diff' > .gitattributes"),
        commit(content="hidden"),
        envelope(),
    )
    deliver(world)
    assert "+hidden" in review_orders(world)[0]


def test_new_makes_the_task_in_a_repository_with_no_backlog_and_says_unchecked(world):
    agents(world)
    result = deliver(world, "--new", "--force $(touch pwned)\n\nAnd the details.")
    assert (result["outcome"], result["task"], result["gate"]) == (
        "succeeded",
        "T-1",
        "unchecked",
    ), result
    assert "unchecked" in result["reason"] and "And the details." in prompts(world)[0]
    assert "backlog/config.yml" in world.git("ls-tree", "-r", "--name-only", result["branch"])
    assert not list(world.root.rglob("pwned"))


def test_refusals_come_before_any_task_or_branch(world):
    world.write("qq.yaml", "checks: [pytest]")
    assert "Commit it" in deliver(world, "--new", "Work")["reason"]
    assert not (world.repo / "backlog").exists()
    write_task(world, "T-1", "First", status="Done")
    write_task(world, "T-2", "Second")
    write_task(world, "T-3", "Third", dependencies=["T-2"])
    world.commit({})
    assert "done already" in deliver(world, "T-1")["reason"]
    assert "waits for T-2" in deliver(world, "T-3")["reason"]
    assert deliver(world, "T-9")["outcome"] == "refused"
    assert world.git("branch", "--list", "qq/*") == "" and not world.model.requests


def test_only_changed_packages_and_their_dependents_are_checked(world):
    prepare(world)
    world.commit({f"{name}/{name}.txt": "x" for name in ("schema", "api", "web")})
    declared = {
        name: {"path": f"{name}/", "checks": [f"test -f {name}.txt"]}
        for name in ("schema", "api", "web")
    }
    declared["api"]["depends_on"] = ["schema"]
    world.gate(packages=declared)
    agents(world, commit("schema/new.txt"), envelope())
    run = implementer_run(world, deliver(world))
    assert [(c["package"], c["exit_code"]) for c in run["checks"]] == [("api", 0), ("schema", 0)]


def test_an_edit_to_the_task_reaches_the_implementer_the_reviewer_and_the_branch(world):
    agents(world, commit(), envelope(), commit(content="in red"), envelope())
    deliver(world, "--new", "Add a feature\n\nIn blue.")
    file = world.repo / TASK_FILE
    file.write_text(file.read_text().replace("In blue.", "In red."))
    result = deliver(world)
    assert (result["outcome"], result["attempts"]) == ("succeeded", 1), result
    assert "edited the Task" in prompts(world)[1] and "In red." in prompts(world)[1]
    assert "+in red" in review_orders(world)[1]
    task = world.git("show", f"{result['branch']}:{TASK_FILE}")
    assert "In red." in task and "status: Done" in task
    assert deliver(world)["commit"] == result["commit"] and len(prompts(world)) == 2


def test_an_edit_to_the_task_can_answer_a_question(world):
    merge = bash("git merge -X ours --no-edit main")  # both sides now edit the Task's file
    agents(prepare(world), envelope("Which?", "blocked"), commit(), envelope(), merge, envelope())
    assert deliver(world)["outcome"] == "blocked"
    write_task(world, "T-1", "Add a feature", description="Use v2.")
    world.commit({})
    assert deliver(world)["outcome"] == "succeeded" and "Use v2." in prompts(world)[1]
    world.git("merge", "--no-edit", "qq/t-1-add-a-feature")


def test_a_symlink_loop_in_the_operators_backlog_does_not_hide_a_committed_task(world):
    shutil.rmtree(folder := prepare(world).repo / "backlog/tasks")
    folder.symlink_to("tasks")
    assert deliver(world)["outcome"] == "succeeded"


# A child that another thread is starting can hold a run's lock for an instant after its end.
WITH_NO_ROOM_TO_END_A_RUN = f"""
import sys
from qq.cli.main import main
from qq.dispatch import journal, runs

def finish(*_):
    raise OSError(28, "No space left on device")

journal.Journal.finish = finish
runs.is_alive = lambda *_: True
del sys.argv[1 : {len(QQ) + 1}]
main()
"""


@pytest.mark.parametrize("which", ["T-1", "--ready"])
def test_a_delivery_has_failed_though_its_run_could_not_store_its_ending(world, which):
    prefix = [sys.executable, "-I", "-c", WITH_NO_ROOM_TO_END_A_RUN]
    done = prepare(world).qq("deliver", which, "--json", prefix=prefix)
    [task] = done.result.get("tasks", [done.result])
    assert done.code != 0 and task["outcome"] == "failed" and "No space left" in task["reason"]
    assert deliver(world)["outcome"] == "succeeded"
