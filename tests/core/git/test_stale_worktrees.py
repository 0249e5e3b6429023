import subprocess

import pytest

from qq.core.git import repository, worktrees
from support.world import need


@pytest.mark.parametrize("write", range(1, 6))
def test_a_stale_worktree_that_a_killed_git_left_is_cleared_and_made_again(inside, write):
    repo, _ = repository.locate()
    inside.git("branch", "qq/a")
    add = [
        "git",
        "worktree",
        "add",
        "-q",
        "--no-checkout",
        worktrees.path_for(repo, "qq/a"),
        "qq/a",
    ]
    kill = [need("strace"), f"--inject=write:signal=KILL:when={write}"]
    subprocess.run([*kill, *add], capture_output=True)
    repo, _ = repository.locate()
    inside.git("branch")
    checkout = worktrees.create(repo, "qq/a", inside.git("rev-parse", "HEAD"), [])
    assert checkout.branch() == "qq/a" and checkout.dirty_files() == []
    assert "locked" not in inside.git("worktree", "list", "--porcelain").split()
