import pytest

from qq.models.scripted import bash, envelope
from support.killed_git import killed_at
from support.world import commit


@pytest.mark.parametrize("word", ["rev-list -g", "pack-objects", "index-pack"])
def test_commits_and_stashes_are_imported_after_a_git_on_their_way_is_killed(bubblewrapped, word):
    world, side = bubblewrapped, bubblewrapped.worktree()
    flag = killed_at(world, word)
    stash = bash("echo aside > README.md && git stash -q")
    result = world.dispatch(commit(), stash, envelope(), cwd=side)
    assert result["outcome"] == "failed", result
    flag.unlink()
    resumed = world.qq("runs", "resume", result["run_id"], "--json").result
    assert (resumed["outcome"], resumed["files_changed"]) == ("succeeded", ["feature.txt"])
    kept = world.git("for-each-ref", "--format=%(refname)", "refs/qq/runs")
    assert world.git("show", f"{kept}:README.md") == "aside"


def test_no_writer_starts_on_a_branch_whose_commits_are_locked_out(world):
    side, lock = world.worktree(), world.write(".git/refs/heads/side.lock", "")
    assert str(lock) in world.dispatch(commit(), envelope(), cwd=side)["reason"]
    refused = world.dispatch(cwd=side)
    assert refused["outcome"] == "refused" and str(lock) in refused["reason"]
    lock.unlink()
    assert "Add a feature" in world.shell("git log --format=%s", cwd=side)
