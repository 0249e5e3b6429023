"""What a batch leaves for the morning, on the board."""

import re

from msgspec.structs import replace

from qq.core import files
from qq.delivery import changes, facts
from qq.delivery.batch import records
from qq.delivery.batch.conflicts import Conflict, Member
from qq.delivery.batch.records import Roster, Together, Unstarted
from qq.delivery.observer import Observer
from qq.observe.spans import now
from support.backlog import write_task
from support.studio import repository, start_studio, store_change


def groups(page):
    """The Tasks under each heading, from top to bottom."""
    lists = re.findall(r'inbox" aria-label="(.*?)">(.*?)</section>', page, re.S)
    return {heading: re.findall(r'id="row-.*?(T-\d+)"', rows) for heading, rows in lists}


def store_order(repo, tasks, conflict):
    tip = repo.default_tip()
    together = Together(
        order=[Member(task, task, tip) for task in tasks],
        trees=[repo.git.resolve(f"{tip}^{{tree}}")] * (len(tasks) + 1),
        gate_digest=Observer(repo).gate_digest,
        heads=dict.fromkeys([*tasks, *conflict.tasks], tip),
        conflicts=[conflict],
    )
    files.save(repo.state.together, together)
    return together


def test_only_the_checked_order_is_shown_as_one_and_in_the_words_of_qq_status(inside):
    repo = repository(inside.repo)
    for task in ("T-1", "T-2", "T-3"):
        store_change(repo, task, "ready", "succeeded")
    clash = Conflict(("T-1", "T-3"), ("https://example.com/1", "qq/t-3"), files=["<b>.py"])
    together = store_order(repo, ["T-2", "T-1"], clash)
    store_change(repository(inside.new_repo(inside.root / "other")), "T-4", "ready", "succeeded")
    _, client = start_studio(inside)
    page = client.get("").text
    assert groups(page) == {
        "To merge, in this order": ["T-2", "T-1"],
        "Ready, but not in that order": ["T-3"],
        "To merge": ["T-4"],
    }
    assert "T-2, T-1 (git merges them; no check is declared)" in page
    assert "T-1 and T-3, in &lt;b&gt;.py" in page and 'href="https://example.com/1"' in page

    for task, clashes in (("T-3", True), ("T-2", False)):
        assert ("T-1 and T-3, in" in client.get(f"{repo.id}/changes/{task}").text) == clashes

    files.save(repo.state.together, replace(together, gate_digest="an earlier qq.yaml"))
    page = client.get("").text
    assert groups(page) == {"To merge": ["T-1", "T-2", "T-3", "T-4"]}
    assert "out of date" in page


def test_stacks_and_tasks_that_have_not_started_are_shown(inside):
    repo = repository(inside.repo)
    store_change(repo, "T-1", "ready", "succeeded")
    tip = repo.default_tip()
    stack = facts.Stacked((facts.Parent("T-1", "qq/t-1", tip),), base=tip, target="qq/t-1")
    changes.record(repo, store_change(repo, "T-2", "ready", "succeeded"), stack)
    unstarted = [
        Unstarted("T-3", "Third", "queued", ""),
        Unstarted("T-4", "Fourth", "waiting", "It waits for T-3 to be ready."),
    ]
    for one in unstarted:
        write_task(inside, one.task, one.title)
    _, client = start_studio(inside)
    with records.running(repo) as id:
        records.save(repo, Roster(id=id, started=now(), tasks=unstarted))
        page = client.get("").text
    assert groups(page)["Queued, waiting or never started"] == ["T-3", "T-4"]
    for words in (">queued<", "It waits for T-3 to be ready.", ">stacked<", "Merge T-1, then"):
        assert words in page
    assert "Not started. Its batch was killed." in client.get("").text
