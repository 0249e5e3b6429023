import errno
import os

import pytest

from qq.core.errors import QQError
from qq.delivery import trash
from qq.delivery.trash import removal, storage
from support.reap import branches, finished_tree, repo, undo_last


def retire(world, tree, tip=None):
    tip = tip or world.git("rev-parse", "done")
    return trash.retire(repo(), "done", tip, tree and repo().checkout_at(tree))


def test_a_retired_branch_and_worktree_come_back(inside):
    tree = finished_tree(inside)
    batch = retire(inside, tree)
    assert not tree.exists() and branches(inside) == {"main"} and not repo().linked()
    assert storage.size(repo()) > 0
    assert len(undo_last(batch).restored) == 2
    assert (tree / ".env").read_text() == "SECRET=done"
    assert inside.git("status", "-sb", cwd=tree) == "## done"


def test_retire_refuses_a_moved_branch_a_dirty_tree_and_a_branch_checked_out(inside):
    tree = finished_tree(inside)
    with pytest.raises(QQError, match="no longer at"):
        retire(inside, tree, inside.git("rev-parse", "done~"))
    with pytest.raises(QQError, match="checked out"):
        retire(inside, None)
    inside.write(tree / "draft", "x")
    with pytest.raises(QQError, match="draft"):
        retire(inside, tree)
    assert tree.exists() and not storage.batches(repo())


def test_a_worktree_comes_straight_back_when_its_branch_cannot_go(inside):
    tree = finished_tree(inside)
    inside.write(".git/refs/heads/done.lock", "")
    with pytest.raises(QQError, match="not retired"):
        retire(inside, tree)
    assert inside.git("status", "-sb", cwd=tree) == "## done"


def test_a_tree_on_another_drive_is_kept_on_that_drive(inside, monkeypatch):
    tree, rename = finished_tree(inside), os.rename

    def within_a_drive(source, target):
        if (
            len({(inside.home in p.parents, inside.repo in p.parents) for p in (source, target)})
            > 1
        ):
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        rename(source, target)

    monkeypatch.setattr(os, "rename", lambda *paths: within_a_drive(*map(type(tree), paths)))
    retire(inside, tree)
    assert list(inside.root.glob(".qq-trash/*/*/.env")) and not tree.exists()
    assert not undo_last().left and (tree / ".env").exists()
    retire(inside, tree)
    for batch in storage.batches(repo()):
        removal.purge(repo(), batch)
    assert not list(inside.root.glob("**/*qq-trash")) and not repo().git.refs("refs/qq")
