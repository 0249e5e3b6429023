from support.backlog import write_task


def test_list_show_and_ready(world):
    write_task(world, "T-1", "Cart \x1b]0;title\x07", criteria=["adds"], plan="Start small")
    write_task(world, "T-2", "Checkout", dependencies=["T-1"], status="In Progress")
    world.write("backlog/tasks/t-3 - broken.md", "no front matter")
    listed = world.qq("task", "list", cwd=world.worktree())
    assert listed.code == 0 and "Checkout" in listed.out and "\x1b" not in listed.out
    assert "t-3 - broken.md" in listed.err
    result = world.qq("task", "list", "--json", "--status", "in progress").result
    assert [(t["id"], t["waiting_on"]) for t in result["tasks"]] == [("T-2", ["T-1"])]
    assert len(result["problems"]) == 1
    assert [t["id"] for t in world.qq("task", "ready", "--json").result["tasks"]] == ["T-1"]
    shown = world.qq("task", "show", "1").out
    assert "[ ] adds" in shown and "Start small" in shown
    unknown = world.qq("task", "show", "T-9")
    assert unknown.code == 2 and "no Task 'T-9'" in unknown.err


def test_a_repository_with_no_backlog_or_commit_has_no_tasks(world):
    world.git("init", "-q", world.root / "new")
    listed = world.qq("task", "list", cwd=world.root / "new")
    assert listed.code == 0 and "No Tasks yet" in listed.out
