"""`qq reap` when a git that it runs is killed."""

from support.killed_git import killed_at
from support.reap import branches, finished_branch, finished_tree


def test_an_apply_that_could_not_examine_a_worktree_has_not_succeeded(world):
    tree = finished_tree(world)
    world.qq("reap", "scan")
    flag = killed_at(world, f"--work-tree={tree} ")
    assert world.qq("reap", "apply", "latest").code == 1 and tree.exists()
    flag.unlink()
    assert world.qq("reap", "apply", "latest").code == 0 and not tree.exists()


def test_a_scan_that_fails_halfway_takes_no_branch_from_under_its_worktree(world):
    tree = finished_tree(world)
    world.qq("reap", "scan")
    before = branches(world)
    flag = killed_at(world, "--ignored --exclude-standard --directory")
    assert world.qq("reap", "apply", "latest").code == 1 and branches(world) == before
    flag.unlink()
    assert world.qq("reap", "apply", "latest").code == 0 and not tree.exists()


def test_an_undo_that_died_after_making_a_branch_still_restores_its_reflog(world):
    finished_branch(world)
    [name] = branches(world) - {"main"}
    tip, log = world.git("rev-parse", name), world.repo / ".git/logs/refs/heads" / name
    before = log.read_text()
    world.qq("reap", "scan")
    world.qq("reap", "apply", "latest")
    world.git("branch", name, tip)
    assert world.qq("reap", "undo").code == 0
    assert log.read_text().startswith(before)


def test_a_branch_whose_reflog_a_killed_git_had_deleted_is_still_reaped(world):
    finished_branch(world)
    lock = world.write(".git/refs/heads/merged.lock", "")
    world.qq("reap", "scan")
    assert world.qq("reap", "apply", "latest").code == 1
    (world.repo / ".git/logs/refs/heads/merged").unlink()
    lock.unlink()
    assert world.qq("reap", "apply", "latest").code == 0 and branches(world) == {"main"}
