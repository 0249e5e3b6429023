import shutil
import subprocess

import pytest

from qq.core.git import worktrees
from qq.delivery.trash import in_use
from support.reap import add_submodule, repo
from support.world import need, wait_for


def obstacle(tree):
    checkout = next(c for c in repo().linked() if c.tree == tree)
    return in_use.Inspection(repo()).obstacle(checkout)


def test_a_process_in_a_subfolder_or_with_an_open_file_holds_a_tree(inside):
    tree = inside.worktree()
    (tree / "sub").mkdir()
    assert obstacle(tree) is None
    inside.started.append(sleeper := subprocess.Popen(["sleep", "600"], cwd=tree / "sub"))
    assert f"process {sleeper.pid}" in obstacle(tree)
    sleeper.kill()
    sleeper.wait()
    with (tree / "README.md").open():
        assert "in use" in obstacle(tree)


def test_a_tmux_pane_holds_a_tree(inside):
    tree, tmux = inside.worktree(), [need("tmux"), "-S", "socket"]
    subprocess.run([*tmux, "new-session", "-d", "-c", tree, "sh"], check=True)
    try:
        assert "in use" in wait_for(lambda: obstacle(tree))
    finally:
        subprocess.run([*tmux, "kill-server"], check=True)


def test_a_writer_holds_a_tree(inside):
    tree = inside.worktree()
    with worktrees.writer_lock(repo().checkout_at(tree)):
        assert "live run" in obstacle(tree)


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("echo x >> README.md", "uncommitted"),
        ("git config status.showUntrackedFiles no; touch new", "uncommitted"),
        ("git worktree lock .", "locked"),
        ("git update-index --assume-unchanged README.md; echo x >> README.md", "overlook"),
        ("git bisect start", "unfinished"),
        ("git switch --detach; git commit --allow-empty -m x", "detached"),
        ("echo in > .gitignore; git add .; git commit -m x; git worktree add in", "contains"),
        ("git clone . in; git add in; git commit -m x", "repository of its own"),
        ("rm .git; git init", "no longer belongs"),
        ("ln -s loop loop; echo 'gitdir: loop' > .git", "no longer belongs"),
        ("touch new; git add new; rm -r $PWD", "staged"),
    ],
)
def test_a_tree_with_something_to_lose_is_held(inside, command, reason):
    tree = inside.worktree()
    subprocess.run(["sh", "-ec", command], cwd=tree, check=True, capture_output=True)
    assert reason in obstacle(tree)


def test_work_inside_a_submodule_holds_a_tree(inside):
    add_submodule(inside)
    tree = inside.worktree()
    inside.git("submodule", "update", "--init", cwd=tree)
    assert obstacle(tree) is None
    inside.write(tree / "vendor/lib/new", "x")
    assert "vendor/lib/new" in obstacle(tree)
    inside.git("stash", "-u", cwd=tree / "vendor/lib")
    assert "nowhere else" in obstacle(tree)
    shutil.rmtree(tree)
    assert "nowhere else" in obstacle(tree)


def test_a_missing_drive_is_not_a_deleted_folder(inside):
    tree = inside.root / "drive" / "side"
    inside.git("worktree", "add", "-q", tree)
    shutil.rmtree(tree)
    assert "drive" in obstacle(tree)
    inside.write(tree.with_name("neighbour"), "")
    assert obstacle(tree) is None
    shutil.rmtree(tree.parent)
    assert "drive" in obstacle(tree)
