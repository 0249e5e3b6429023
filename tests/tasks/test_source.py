import random
from contextlib import suppress

import pytest

from qq import tasks
from qq.core.errors import QQError
from qq.core.git import repository
from qq.models import scripted
from qq.tasks.backlog import markdown
from support.backlog import write_task
from support.world import commit

FOLDERS = {
    "usual": "backlog",
    "hidden": ".backlog",
    "hidden, with a root config": ".backlog",
    "configured": "team/plans",
    "linked": "team/plans",
}


def source():
    return tasks.source(repository.locate()[0])


def keep_backlog(world, place, tree):
    write_task(world, "T-1", "Cart", cwd=tree)
    (tree / "team").mkdir()
    (tree / "backlog").rename(tree / FOLDERS[place])
    if place == "linked":
        (tree / "backlog").symlink_to("team/plans")
    elif place == "configured":
        world.write(tree / "backlog.config.yml", "backlog_directory: ./team/plans/\n")
    elif place == "hidden, with a root config":
        (tree / ".backlog/config.yml").rename(tree / "backlog.config.yml")


@pytest.mark.parametrize("place", FOLDERS)
@pytest.mark.parametrize("pulled", [True, False])
def test_bookkeeping_is_what_backlog_manages_wherever_it_is_kept(inside, place, pulled):
    folder = FOLDERS[place]
    tree = inside.repo if pulled else inside.worktree()
    keep_backlog(inside, place, tree)
    tip = inside.commit({}, cwd=tree)
    inside.git("remote", "add", "origin", tree)
    inside.git("update-ref", "refs/remotes/origin/main", tip)
    task = f"{folder}/tasks/t-1 - Cart.md"
    document = f"{folder}/docs/plans/doc-1 - Plan.md"
    work = [f"{folder}/tasks/run.py", f"{folder}/guide.md", f"{folder}2/tasks/a.md", f"a/{task}"]
    assert source().load().get("T-1").path == task
    assert source().without_bookkeeping([task, document, *work]) == work
    assert list(filter(source().is_task_record, [task, document, *work])) == [task]
    assert source().uncommitted() == []
    for path in [task, document, *work]:
        inside.write(path, "edited")
    assert source().uncommitted() == [document, task]


def test_a_backlog_linked_out_of_the_repository_has_nothing_uncommitted(inside):
    write_task(inside, "T-1", "Cart", cwd=inside.root)
    (inside.repo / "backlog").symlink_to(inside.root / "backlog")
    assert source().uncommitted() == []
    assert source().find(["T-1"])["T-1"].title == "Cart"


def test_a_branch_cannot_move_the_backlog_over_its_own_work(inside, monkeypatch):
    side = inside.worktree()
    inside.commit({"backlog.config.yml": "backlog_directory: src\n"}, cwd=side)
    monkeypatch.chdir(side)
    changed = ["backlog.config.yml", "src/docs/api.md"]
    assert source().without_bookkeeping(changed) == changed


@pytest.mark.parametrize(
    "config", [b"backlog_directory: [\n", b"backlog_directory: ../x\n", b"\xff"]
)
def test_a_broken_config_stops_only_what_needs_a_task(inside, config):
    keep_backlog(inside, "configured", inside.repo)
    inside.commit({})
    inside.write("backlog.config.yml", config)
    with pytest.raises(QQError, match=r"backlog\.config\.yml"):
        source().load()
    assert source().find(["T-1"]) == {}
    assert source().is_task_record("team/plans/tasks/t-1 - Cart.md")
    assert source().uncommitted() == ["backlog.config.yml"]


def test_a_dispatch_works_beside_a_broken_config(world):
    world.commit({"backlog.config.yml": "backlog_directory: [\n"})
    world.gate(checks=["test -f feature.txt"])
    assert world.dispatch(commit(), scripted.envelope())["outcome"] == "succeeded"


def test_find_gives_what_load_would_and_parses_only_the_named_tasks(inside, monkeypatch):
    dice = random.Random(7)
    ids = [f"T-{number}" for number in range(1, 61)]
    for id in ids:
        write_task(inside, id, "Shared", criteria=["works"], plan="Go")
    inside.commit({})
    upstream = inside.worktree()
    for tree in (upstream, inside.repo):
        for file in sorted(tree.glob("backlog/tasks/*")):
            action = dice.choice(["keep", "keep", "edit", "close", "retitle", "delete", "complete"])
            if action == "edit":
                file.write_text(file.read_text().replace("works", f"works in {tree.name}"))
            elif action == "close":
                file.write_text(file.read_text().replace("To Do", "Done"))
            elif action == "retitle":
                file.rename(file.with_name(file.name.replace("Shared", tree.name)))
            elif action == "complete":
                inside.write(tree / "backlog/completed" / file.name, file.read_text())
            if action in ("delete", "complete"):
                file.unlink()
        write_task(inside, "T-61", f"Made in {tree.name}", cwd=tree)
    inside.git("remote", "add", "origin", upstream)
    inside.git("update-ref", "refs/remotes/origin/main", inside.commit({}, cwd=upstream))
    write_task(inside, "T-62", "Unnamed").rename(inside.repo / "backlog/tasks/cart.md")
    write_task(inside, "T-63", "Renumbered").rename(inside.repo / "backlog/tasks/t-99 - Old.md")
    write_task(inside, "T-64", "Plain")
    everything = source().load()
    expected = {}
    for id in [*ids, "T-62", "T-63", "t-064", "64"]:
        with suppress(QQError):
            expected[id] = everything.get(id)
    assert len(expected) > 40
    asked = [*expected, "T-61", "T-404"]
    assert source().find(asked) == expected
    assert source().find(list(expected)[::2]) == dict(list(expected.items())[::2])

    parsed = []
    parse = markdown.parse
    monkeypatch.setattr(markdown, "parse", lambda *args: parsed.append(args[1]) or parse(*args))
    assert source().find(["64"]) == {"64": expected["64"]}
    assert parsed == ["backlog/tasks/cart.md", "backlog/tasks/t-64 - Plain.md"]
