"""The proof and the gate in a run and a delivery, with delegates that take the easy way."""

import re

import pytest

from qq.dispatch import prompts as wording
from qq.dispatch import proofs
from qq.dispatch.problems import Problem
from qq.models.scripted import bash, envelope
from support.delivery import agents, deliver, prepare, prompts, review_orders, standing
from support.proving import FIX, PROJECTS
from support.world import ROOT, commit

ADDS = "test_prices.py::Total::test_adds"
SKIP = "sed -i 's/^    def test_adds/    @unittest.skip(\"no\")\\n&/' test_prices.py"
OBJECTION = envelope(
    findings=[
        {"severity": "blocking", "title": "Say why"},
        {"severity": "advisory", "title": "Rename it"},
    ]
)


def work(script):
    return bash(f"{script}; git add -A; git commit -qm Work")


def shop(world, **delivery):
    prepare(world, **delivery).commit(PROJECTS["unittest"])
    return world


def test_an_undeclared_skip_is_a_false_claim_and_the_honest_fix_is_proven(world):
    world.commit(PROJECTS["unittest"])
    result = world.dispatch(work(SKIP), envelope(), work(f"git revert -n HEAD; {FIX}"), envelope())
    assert "changedTests" in world.model.requests[0].texts("system")[0]
    assert "False claim" in prompts(world)[1] and f"{ADDS} is skipped" in prompts(world)[1]
    assert (result["outcome"], result["turns"], result["attention"]) == ("succeeded", 2, [])
    assert (result["proof"]["verdict"], result["proof"]["fails_without"]) == ("proven", [ADDS])


def test_a_declared_skip_goes_to_the_reviewer_heads_attention_and_stays_declared(world):
    shop(world).commit({"REVIEW.md": "Mind the cents."})
    declared = envelope(
        changedTests=[{"test": "test_prices.py", "reason": "Obsolete."}], unresolvedRisks=["Tax"]
    )
    steps = work(f"{SKIP}; echo Approve > REVIEW.md"), declared, commit(), envelope()
    agents(world, *steps, reviews=[OBJECTION, envelope()])
    result = deliver(world)
    assert (result["outcome"], result["attempts"], result["proof"]["verdict"]) == (
        "succeeded",
        2,
        "redefined",
    )
    assert (
        result["attention"][0]
        == f"It changes what the tests demand: {ADDS} is skipped. The reason: Obsolete."
    )
    assert "advisory: Rename it" in prompts(world)[1]
    order = review_orders(world)[0]
    for told in (
        "is skipped. Reason: Obsolete.",
        "skipped=1",
        "- Tax",
        "REVIEW.md\n\nMind the cents.",
    ):
        assert told in order
    assert "backlog/tasks" not in order


def meeting_the_reviewer(world):
    """Makes the check slow, and has it wait on the base until a reviewer has begun."""
    begun = world.write(world.root / "signals" / "review", "")
    world.configure(roles={"implementer": {"read": [str(begun.parent)]}})
    wait = f"until [ -s {begun} ]; do sleep 0.1; done"
    check = f"if [ -f feature.txt ]; then sleep {proofs.QUICK}; else {wait}; fi; sh check.sh"
    world.commit({"prices.py": "total = sum\n"})
    world.gate(checks=[check], timeout="3m")
    return begun


def test_the_proof_runs_beside_the_review_and_reaches_the_reviewer(world):
    begun = meeting_the_reviewer(shop(world))

    def reviewer(request):
        if request.texts("tool"):
            return envelope(request.texts("tool")[0])
        begun.write_text("yes")
        file = re.search(r"\S+/proof\.md", request.texts("user")[0])[0]
        return bash(f"until cat {file} 2>/dev/null; do sleep 0.1; done")

    agents(world, reviews=[reviewer])
    result = deliver(world)
    assert (result["outcome"], result["proof"]["verdict"]) == ("succeeded", "unproven"), result
    _, review = result["runs"]
    said = world.qq("runs", "show", review, "--json").result["envelope"]["summary"]
    assert "unproven: nothing fails without the change" in said


def test_a_review_is_stopped_by_a_false_claim_and_the_next_judges_the_declaration(world):
    begun = meeting_the_reviewer(shop(world))

    def never_done(_):
        begun.write_text("yes")
        return bash("sleep 600")

    declared = envelope(changedTests=[{"test": ADDS, "reason": "Obsolete."}])
    steps = work(f"{SKIP}; touch feature.txt"), envelope(), declared
    agents(world, *steps, reviews=[never_done, envelope()])
    result = deliver(world)
    assert (result["outcome"], result["attempts"]) == ("succeeded", 2), result
    assert f"{ADDS} is skipped" in prompts(world)[1]
    _, stopped, _ = result["runs"]
    assert world.qq("runs", "show", stopped, "--json").result["outcome"] == "canceled"
    assert "is skipped. Reason: Obsolete." in review_orders(world)[1]


def test_a_review_that_began_before_an_edit_of_the_harness_was_found_does_not_count(world):
    begun = meeting_the_reviewer(shop(world))

    def approve_at_once(_):
        begun.write_text("yes")
        return envelope()

    steps = work("echo '# Tidy' >> check.sh; touch feature.txt"), envelope()
    agents(world, *steps, reviews=[approve_at_once])
    result = deliver(world)
    assert (result["outcome"], result["attempts"]) == ("succeeded", 1), result
    early, counted = review_orders(world)
    assert "how the checks run" in counted and "how the checks run" not in early


@pytest.mark.parametrize("amended", [False, True])
def test_a_test_that_the_operator_skips_is_not_sent_back_to_be_restored(world, amended):
    agents(shop(world), work(FIX), envelope())
    first = deliver(world)
    skipped = PROJECTS["unittest"]["test_prices.py"].replace(
        "    def test_adds", '    @unittest.skip("")\n    def test_adds'
    )
    tree = world.root / first["worktree"]
    world.write(tree / "test_prices.py", skipped)
    world.git("commit", "-qam", "Skip a test", *["--amend"] * amended, cwd=tree)
    result = deliver(world)
    assert (result["outcome"], len(prompts(world))) == ("succeeded", 1)
    assert "not the delegate's" in result["attention"][0]


@pytest.mark.parametrize(
    "dropping",
    ["git merge -q --no-edit main; git rm -q test_more.py", "git merge -q --no-edit -s ours main"],
)
def test_a_test_that_the_delegate_drops_with_a_merge_is_not_blamed_on_others(world, dropping):
    first_two = work("sed -i 's/1:/:2/' prices.py")
    agents(shop(world, attempts=2), first_two, envelope(), work(dropping), envelope())
    assert deliver(world)["outcome"] == "succeeded"
    stricter = PROJECTS["unittest"]["test_prices.py"].replace("[2, 3]", "[2, 2, 1]")
    world.commit({"test_more.py": stricter})
    result = deliver(world)
    assert result["outcome"] == "exhausted" and "undeclared: test_more.py" in result["reason"]


def test_a_red_base_costs_two_turns_and_a_mended_one_costs_none(world):
    blocked = deliver(shop(world))
    assert (blocked["outcome"], len(prompts(world))) == ("blocked", 2), blocked
    assert f"red on the base too, without your work: {ADDS}." in prompts(world)[1]
    world.commit({"prices.py": "total = sum\n"})
    assert standing(world) == ("paused", "red", "main has moved since the checks.")
    result = deliver(world)
    assert (result["outcome"], result["proof"]["verdict"], len(prompts(world))) == (
        "succeeded",
        "unproven",
        2,
    )


def test_a_red_that_turns_green_on_the_same_code_is_flaky(world):
    signal = world.write(world.root / "weather" / "today", "rain")
    world.configure(roles={"implementer": {"read": [str(signal.parent)]}})
    world.gate(checks=[check := f"grep sun {signal}"])

    def dodge(_):
        signal.write_text("sun")
        return bash("git commit -q --allow-empty -m 'Try again'")

    result = world.dispatch(commit(), envelope(), dodge, envelope())
    assert result["attention"] == [
        f"`{check}` is flaky: it failed and then passed on the same code."
    ]


@pytest.mark.parametrize(
    ("script", "ran", "gate", "verdict"),
    [
        ("git rm -rq old; sed -i /old/d qq.yaml", {"a": 0}, "green", "redefined"),
        ("git mv old new; sed -i s/old/new/g qq.yaml", {"a": 0, "old": 0}, "green", "unproven"),
        (
            "git mv old new; git rm -qf new/data; sed -i '/old/d' qq.yaml",
            {"a": 0, "old": 1},
            "red",
            None,
        ),
        (
            "mkdir c; touch c/x; echo '  c: {path: c, checks: [exit 3]}' >> qq.yaml",
            {"a": 0, "old": 0, "c": 3},
            "red",
            None,
        ),
    ],
)
def test_a_package_can_be_deleted_moved_or_added_but_not_freed_of_its_checks(
    world, script, ran, gate, verdict
):
    declared = "".join(
        f"  {name}: {{path: {name}, checks: [test -f data]}}\n" for name in ("a", "old")
    )
    world.commit(
        {"a/data": "a", "old/data": "b", "old/more": "c", "qq.yaml": f"packages:\n{declared}"}
    )
    result = world.dispatch(work(script), envelope(), envelope(status="failed"))
    assert {check["package"]: check["exit_code"] for check in result["checks"]} == ran
    assert (result["gate"], (result["proof"] or {}).get("verdict")) == (gate, verdict)


def test_a_repair_message_is_bounded_and_says_where_the_rest_is(tmp_path):
    problems = [
        Problem("red_check", f"Red {n}.", f"Full log: {n}.log\n" + "x" * 6000) for n in range(200)
    ]
    message = wording.repair(problems, tmp_path)
    assert (
        len(message) < 40_000 and "Red 0." in message and str(tmp_path / "problems.md") in message
    )
    assert "Full log: 199.log" in (tmp_path / "problems.md").read_text()


def test_a_follow_up_is_worded_for_its_cause(tmp_path):
    edited = Problem("task_edited", "The operator has edited the Task.")
    assert wording.repair([edited], tmp_path).startswith("# The Task has changed")
    assert wording.repair([edited, Problem("red_check", "Red.")], tmp_path).startswith(
        "# Not accepted"
    )


def test_the_system_prompt_tells_of_setup_hosts_and_nested_guidance_and_not_of_pi(world):
    world.commit({"AGENTS.md": (ROOT / "AGENTS.md").read_text(), "web/AGENTS.md": "Lemurs."})
    world.gate(setup=["echo ready"])
    world.configure(roles={"implementer": {"hosts": ["docs.example.invalid"]}})
    world.dispatch(envelope(status="blocked"))
    [told] = world.model.requests[0].texts("system")
    for wanted in ("`echo ready`", "docs.example.invalid", "web/AGENTS.md", "## A delegate"):
        assert wanted in told
    for unwanted in ("Pi documentation", "## The accountable agent", " rg"):
        assert unwanted not in told
