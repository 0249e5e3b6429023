"""`qq plan`"""

import json
import os
import pty
import random
from pathlib import Path

import pytest

from qq import tasks as sources
from qq.core.errors import QQError
from qq.core.git import repository
from qq.delivery import planning
from qq.models.scripted import bash, envelope
from qq.tasks import plan
from support.backlog import write_task
from support.delivery import agents, deliver, prompts, review_orders
from support.world import commit


def part(key, *depends_on, **more):
    return {"key": key, "title": f"Do {key}", "description": f"About {key}.", "criteria": [f"{key}, at last, works"], "depends_on": depends_on} | more  # fmt: skip


def text(*parts):
    return json.dumps({"title": "Gift cards", "approach": "Keep a ledger.", "tasks": parts})


def proposing(*parts):
    return envelope(f"Here it is.\n\n```json\n{text(*parts)}\n```\nGood luck.")


def listed(world):
    return {task["id"]: task for task in world.qq("task", "list", "--json").result["tasks"]}


@pytest.mark.parametrize(
    ("parts", "complaint"),
    [
        ([part("a", "b"), part("b", "a")], "cycle"),
        ([part("a", "a")], "cycle"),
        ([part("store"), part("b", "stor")], "Did you mean 'store'"),
        ([part("a"), part("A")], "two tasks"),
        ([part("a", criteria=[])], "criteria"),
        ([part("a", title=" ")], "is not text"),
        ([part(str(n)) for n in range(51)], "50"),
        ([], "tasks"),
    ],
)
def test_a_plan_that_cannot_be_delivered_is_refused(parts, complaint):
    with pytest.raises(QQError, match=complaint):
        plan.parse(text(*parts), "plan")


@pytest.mark.parametrize("seed", range(20))
def test_every_part_comes_after_those_it_depends_on(seed):
    chance = random.Random(seed)
    keys = [f"k{n}" for n in range(chance.randint(1, 20))]
    parts = [part(key, *chance.sample(keys[:n], min(n, 2))) for n, key in enumerate(keys)]
    chance.shuffle(parts)
    seen = set()
    for one in plan.parse(text(*parts), "plan").tasks:
        assert seen >= set(one.depends_on)
        seen.add(one.key)
    assert seen == set(keys)


def test_a_goal_too_long_to_become_a_task_is_refused_before_any_planning():
    goal = plan.Goal("x" * (planning.LONGEST_GOAL + 1))
    with pytest.raises(QQError, match="limit of 100,000 characters"):
        planning.start(None, goal, options=None, watch=None)


def test_code_that_the_planner_quotes_is_not_taken_for_its_plan(world):
    world.script(envelope(f"See:\n```py\ntasks = []\n```\n```json\n{text(part('a'))}\n```"))
    assert world.qq("plan", "Sell gift cards", "--yes").code == 0
    assert len(world.model.requests) == 1 and listed(world)["T-1.1"]["title"] == "Do a"


def test_from_a_question_through_an_edit_to_an_implementer_who_knows_the_whole(world):
    world.script(
        bash("touch planted"),
        envelope("Unclear.", "blocked", openQuestions=["Do cards expire?"]),
        proposing(part("a", "b"), part("b", "a")),
        proposing(part("page", "store"), part("store", title="--help $(id)")),
    )
    asked = world.qq(
        "plan", world.write(world.root / "goal.md", "Sell gift cards.\r\n"), "--yes", "--json"
    )
    assert (asked.code, asked.result["questions"]) == (2, ["Do cards expire?"]), asked
    run = asked.result["run_id"]
    shown = world.qq("plan", "--run", run, "Never.", "--json").result
    assert "cycle" in world.model.requests[-1].last and shown["outcome"] == "blocked"
    assert world.git("status", "--porcelain") == ""

    draft = Path(shown["file"])
    draft.write_text(draft.read_text().replace("Do page", "Show the balance"))
    made = world.qq("plan", "--run", run, "--yes")
    assert "qq deliver T-1.1 T-1.2 --stack" in made.out, made
    assert "accepted already" in world.qq("plan", "--run", run, "--yes").err
    tasks = listed(world)
    assert [task["title"] for task in tasks.values()] == [
        "Gift cards",
        "--help $(id)",
        "Show the balance",
    ]
    assert tasks["T-1.2"]["dependencies"] == ["T-1.1"]
    assert [criterion["text"] for criterion in tasks["T-1.2"]["criteria"]] == [
        "page, at last, works"
    ]

    agents(world)
    assert [task["outcome"] for task in deliver(world, "--ready")["tasks"]] == [
        "succeeded",
        "waiting",
    ]
    for words in ("> Sell gift cards.", "Keep a ledger.", "Show the balance", "About store."):
        assert words in prompts(world)[0]

    agents(world, commit("page.txt"), envelope())
    last = deliver(world, "T-1.2", "--stack")
    assert "(done before this one" in prompts(world)[0]
    assert "backlog/" not in review_orders(world)[-1]
    world.git("stash", "-qu")
    world.git("merge", "-q", last["branch"])
    assert {task["status"] for task in listed(world).values()} == {"Done"}


def test_a_task_is_split_on_a_terminal_after_an_edit(world):
    write_task(world, "T-1", "First")
    goal = write_task(
        world, "T-2", "Gift cards", dependencies=["T-1"], description="With a ledger."
    )
    text = goal.read_text().replace("assignee: []", "assignee: ['@sam', '@kim']")
    goal.write_text(text.replace("labels: []", "labels: [api, Blocked]\nmilestone: m-0"))
    write_task(world, "T-2.1", "Made earlier")
    world.script(proposing(part("store")))
    editor = world.program("editor", 'sed "s/Do store/Edited/" "$1" > "$1.new" && mv "$1.new" "$1"')
    keyboard, terminal = pty.openpty()
    process = world.start(
        "plan", "t-2", stdin=terminal, stdout=terminal, env={"EDITOR": str(editor)}
    )
    os.write(keyboard, b"e\ny\n")
    assert world.finish(process).code == 0
    os.close(keyboard)
    os.close(terminal)
    made = listed(world)["T-2.2"]
    assert (made["title"], made["parent"], made["dependencies"]) == ("Edited", "T-2", ["T-1"])
    assert (made["labels"], made["milestone"]) == (["api"], "m-0")
    assert made["assignees"] == ["@sam", "@kim"]
    assert "With a ledger." in world.model.requests[0].last


def test_the_parts_of_an_issue_take_its_place_under_its_label(world, github):
    hosted = github.host(world)
    number = hosted.open_issue("Gift cards", "With a ledger.")
    for label in ("qq", "good first issue"):
        hosted.label(number, label)
    world.script(proposing(part("store")))
    assert world.qq("plan", f"#{number}", "--yes").code == 0

    def ready():
        result = world.qq("task", "ready", "--label", "qq", "--json").result
        return {task["id"]: task["labels"] for task in result["tasks"]}

    assert ready() == {"T-1.1": ["qq", "good first issue"]}
    hosted.label(number, "blocked")
    assert ready() == {}


@pytest.mark.parametrize(
    ("reference", "first_status", "third_needs", "closes"),
    [
        ("planned from issue-7", "To Do", ["T-1.2"], "Closes #7"),
        ("planned from text", "To Do", ["T-1.2"], ""),
        ("planned from issue-7", "Done", ["T-1.2"], "Closes #7"),
        ("planned from issue-7", "To Do", ["T-1.1"], None),
        ("an epic of the operator's", "To Do", ["T-1.2"], None),
    ],
)
def test_the_part_that_comes_after_all_others_closes_a_planned_goal(
    inside, reference, first_status, third_needs, closes
):
    def extend(path, line):
        path.write_text(path.read_text().replace("title:", f"{line}\ntitle:", 1))

    goal = write_task(inside, "T-1", "Gift cards")
    extend(goal, f'references: ["{reference}"]')
    needs = {"T-1.1": [], "T-1.2": ["T-1.1"], "T-1.3": third_needs}
    for id, dependencies in needs.items():
        status = first_status if id == "T-1.1" else "To Do"
        written = write_task(inside, id, "Part", status=status, dependencies=dependencies)
        extend(written, "parent_task_id: T-1")
    source = sources.source(repository.locate()[0])
    second, third = map(source.load().get, ["T-1.2", "T-1.3"])
    assert not source.goal_finished_by(second) and not source.closing_words(second)
    assert bool(source.goal_finished_by(third)) == (closes is not None)
    assert source.closing_words(third) == (closes or "")


def test_an_edit_of_the_goal_reaches_the_branch_that_closes_it(inside):
    goal = write_task(inside, "T-1", "Gift cards", description="Sell them.")
    goal.write_text(goal.read_text().replace("title:", "references: [planned from text]\ntitle:"))
    last = write_task(inside, "T-1.1", "Part")
    last.write_text(last.read_text().replace("title:", "parent_task_id: T-1\ntitle:"))
    repo, _ = repository.locate()
    source = sources.source(repo)
    checkout = repo.checkout_at(inside.worktree("change"))
    task = source.load().get("T-1.1")
    for edited in (False, True):
        source.carry(checkout, task, edited)
        source.close(checkout, task, "Done.")
        goal.write_text(goal.read_text().replace("Sell them.", "Give them away."))
    closed = (checkout.tree / goal.relative_to(inside.repo)).read_text()
    assert "Give them away." in closed and "status: Done" in closed
