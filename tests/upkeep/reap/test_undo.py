import itertools
import os
import shlex
import signal

from qq.core import process
from support.reap import (
    add_submodule,
    apply_report,
    branches,
    finished_branch,
    finished_tree,
    undo_last,
    write_report,
)
from support.world import need, wait_for


def collect_garbage(world):
    world.git("worktree", "prune")
    world.git("reflog", "expire", "--expire=now", "--all")
    world.git("gc", "-q", "--prune=now")


def test_everything_comes_back_after_garbage_collection(inside):
    add_submodule(inside)
    tree = finished_tree(inside)
    inside.git("submodule", "update", "--init", cwd=tree)
    inside.git("config", "branch.done.description", "Two\nlines")
    inside.commit({"dropped": "1"}, cwd=tree)
    inside.git("reset", "-q", "--hard", "HEAD~", cwd=tree)
    reflog, config = inside.git("reflog", "done"), inside.git("config", "--local", "-l")
    done = apply_report()
    assert not tree.exists() and "branch.done" not in inside.git("config", "-l")
    collect_garbage(inside)
    assert inside.qq("reap", "undo", done.report).code == 0
    assert (tree / ".env").read_text() == "SECRET=done"
    assert inside.git("status", "-sb", cwd=tree) == "## done"
    assert inside.git("log", "--format=%s", cwd=tree / "vendor/lib") == "Change"
    assert (inside.git("reflog", "done"), inside.git("config", "--local", "-l")) == (reflog, config)
    inside.git("fsck")
    assert not inside.git("for-each-ref", "refs/qq") and not undo_last().restored


def test_nothing_newer_is_overwritten_and_a_later_undo_finishes(inside):
    tree = finished_tree(inside)
    tip = inside.git("rev-parse", "done")
    apply_report()
    inside.git("branch", "done", "main")
    inside.write(tree / "newer", "x")
    done = inside.qq("reap", "undo")
    assert done.code == 2 and tip in done.out
    assert os.listdir(tree) == ["newer"] and inside.git("rev-parse", "done") != tip
    (tree / "newer").unlink()
    inside.git("branch", "-D", "done")
    collect_garbage(inside)
    assert not undo_last().left and inside.git("rev-parse", "HEAD", cwd=tree) == tip


def test_a_worktree_returns_detached_when_its_branch_and_record_are_taken(inside):
    add_submodule(inside)
    tree, other = finished_tree(inside), inside.root / "elsewhere" / "done"
    inside.git("submodule", "update", "--init", cwd=tree)
    tip = inside.git("rev-parse", "done")
    apply_report()
    inside.git("worktree", "add", "-q", other)
    assert "detached" in undo_last().restored[0].reason
    assert inside.git("rev-parse", "HEAD", cwd=tree) == tip
    assert not inside.git("status", "--short", cwd=tree)
    assert inside.git("status", "-sb", cwd=other) == "## done"


def killed_at(step, action):
    """Runs `action` in a copy of this process, which dies before its `step`th change to the disk."""
    if child := os.fork():
        status = os.waitpid(child, 0)[1]
        assert status in (0, signal.SIGKILL)
        return bool(status)
    steps = itertools.count()

    def deadly(real, counts=lambda *_: True):
        def call(*args, **options):
            if counts(*args) and next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)
            return real(*args, **options)

        return call

    os.rename, os.replace = deadly(os.rename), deadly(os.replace)
    process.run = deadly(process.run, lambda argv: "update-ref" in argv)
    try:
        action()
        os._exit(0)
    finally:
        os._exit(1)


def test_a_kill_at_any_step_of_apply_or_undo_loses_nothing(inside):
    tree = finished_tree(inside)
    finished_branch(inside)

    def check():
        inside.git("worktree", "prune")
        inside.git("gc", "-q", "--prune=now")
        assert not undo_last().left
        assert branches(inside) == {"main", "done", "merged"} and (tree / ".env").exists()
        assert inside.git("status", "-sb", cwd=tree) == "## done"

    for step in itertools.count():
        apply_report()
        killed = killed_at(step, undo_last)
        check()
        if not killed:
            break
    assert step > 3
    for step in itertools.count():
        report = write_report()
        killed = killed_at(step, lambda report=report: apply_report(report))
        check()
        if not killed:
            break
    assert step > 5


def test_undo_waits_for_the_git_that_a_killed_apply_left_running(inside):
    finished_branch(inside)
    started, git = inside.root / "started", shlex.quote(need("git"))
    pause = f'case "$*" in *update-ref*--stdin) touch "{started}"; sleep 1;; esac'
    slow = inside.program("git", f'{pause}\n{git} "$@"; code=$?; rm -f "{started}"; exit $code')
    running = inside.start("reap", "apply", write_report(), env={"QQ_GIT_BIN": str(slow)})
    wait_for(started.exists)
    running.kill()
    undo_last()
    wait_for(lambda: not started.exists())
    assert branches(inside) == {"main", "merged"}


def test_undo_steps_back_and_names_the_commit_of_a_branch_it_cannot_restore(inside):
    tip = finished_branch(inside, "first")
    apply_report()
    finished_branch(inside, "second")
    apply_report()
    inside.git("branch", "first/newer")
    assert [remark.name for remark in undo_last().restored] == ["second"]
    assert tip in undo_last().left[0].reason
