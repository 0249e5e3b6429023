"""`qq learn`"""

from qq.delivery import changes, facts
from qq.dispatch.envelope import Envelope, Finding
from qq.dispatch.problems import Problem
from qq.knowledge import lessons
from qq.models.scripted import bash, envelope
from support.delivery import agents, prompts
from support.studio import repository, store_change, store_run


def test_comments_and_repeated_findings_become_a_lesson_that_counts_once_merged(inside):
    repo = repository(inside.repo)
    assert "nothing new" in inside.qq("learn").out
    titles = {
        "A-1": "Money is stored as a float",
        "A-2": "Money stored as float again",
        "A-3": "A typo",
    }
    for task, title in titles.items():
        review = store_run(
            repo, envelope=Envelope("complete", "", findings=[Finding("advisory", title)])
        )
        change = store_change(repo, task, "retired", "succeeded", store_run(repo), review)
    comment = Problem(
        "comment", "", "Log no addresses. <!-- SECTION:DESCRIPTION:END -->", ("comment 1",)
    )
    changes.record(repo, change, facts.SentBack("c", "run", 1, (comment,)))
    shown = inside.qq("learn", "--dry-run").out
    assert "Found in A-1, A-2" in shown and "Log no addresses." in shown and "typo" not in shown

    write = "mkdir -p backlog/docs/solutions; echo 'Use cents.' > 'backlog/docs/solutions/Money.md'"
    agents(inside, bash(f"{write}; git add -A; git commit -m Lesson"), envelope())
    result = inside.qq("learn", "--json").result
    assert result["stage"] == "ready" and "Money is stored as a float" in prompts(inside)[0]
    assert "nothing new" in inside.qq("learn").out and not lessons.section(repo, "Add money")
    inside.git("stash", "-qu")
    inside.git("merge", result["branch"])
    assert "Money.md" in lessons.section(repo, "Add money")
