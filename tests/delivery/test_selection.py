"""What `--ready` takes."""

import pytest

from support.backlog import backlog, write_task

FRONT = {
    "T-1": "",
    "T-2": "status: Blocked",
    "T-3": "status: in progress",
    "T-4": "assignee: [@Sam]",
    "T-5": "assignee: ['@op']\nlabels: [API, web]\nmilestone: v2",
    "T-6": "",
    "T-6.1": "parent_task_id: t-06\nlabels: [api]",
    "T-7": "labels: [On Hold]",
    "T-2.1": "parent_task_id: 2",
    "T-2.1.1": "parent_task_id: T-2.1",
    "T-9": "parent_task_id: T-9",
}


@pytest.fixture
def ready(world):
    write_task(world, "T-1", "Item").unlink()
    for id, more in FRONT.items():
        world.write(
            f"backlog/tasks/{id.lower()} - Item.md", f"---\nid: {id}\ntitle: Item\n{more}\n---\n"
        )

    def ask(*flags):
        result = world.qq("task", "ready", "--json", *flags).result
        return [task["id"] for task in result["tasks"]], {
            t["task"]: t["reason"] for t in result["left_out"]
        }

    return ask


def test_work_that_is_held_taken_or_split_is_left_out_with_its_reason(ready):
    taken, why = ready()
    assert taken == ["T-1", "T-5", "T-6.1"]
    words = {
        "T-2": "Blocked",
        "T-3": "in progress",
        "T-4": "@Sam",
        "T-6": "T-6.1",
        "T-7": "on hold",
        "T-2.1": "part of T-2,",
        "T-2.1.1": "part of T-2,",
        "T-9": "open subtasks",
    }
    assert why.keys() == words.keys() and all(words[task] in why[task] for task in words)


def test_filters_narrow_it_whatever_their_case(ready):
    assert ready("--label", "api") == (["T-5", "T-6.1"], {})
    assert ready("--label", "api", "--label", "WEB", "--milestone", "V2") == (["T-5"], {})
    assert ready("--assignee", "sam") == (["T-4"], {})


def test_a_task_in_progress_here_goes_on(world, ready):
    assert world.qq("change", "start", "T-3").code == 0
    assert "T-3" in ready()[0]


def test_a_batch_says_what_it_left_out_and_starts_nothing(world, ready):
    done = world.qq("deliver", "--ready", "--label", "on hold")
    assert done.code == 0 and "T-7: It is labelled on hold." in done.out, done
    assert "narrow --ready" in world.qq("deliver", "T-1", "--label", "api").err


def test_a_retired_change_is_no_claim_on_a_task_that_someone_has_taken(world, ready):
    assert world.qq("change", "start", "T-4").code == 0
    assert "T-4" in ready()[0]
    retired = world.qq("change", "retire", "T-4", "--unmerged")
    assert retired.code == 0, retired
    assert "@Sam" in ready()[1]["T-4"]


def test_a_milestone_goes_by_its_title_and_by_the_id_that_backlog_md_stores(world, ready):
    backlog(world, "milestone", "add", "Spring release")
    backlog(world, "task", "edit", "T-1", "--milestone", "Spring release")
    assert "milestone: m-0" in next(world.repo.glob("backlog/tasks/t-1 *")).read_text()
    world.write("backlog/tasks/t-8 - Item.md", "---\nid: T-8\nmilestone: Spring release\n---\n")
    world.write("backlog/milestones/readme.md", "No front matter.\n")
    for name in ("spring RELEASE", "M-0"):
        assert ready("--milestone", name) == (["T-1", "T-8"], {})
