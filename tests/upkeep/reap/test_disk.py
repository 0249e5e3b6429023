"""What can be made again is deleted, and what cannot is named before it goes."""

import os
import time

import pytest

from qq.core import files, layout
from qq.core.git import repository
from qq.sandbox import package_cache
from qq.sandbox.ignored import visits
from qq.upkeep.reap.scan import scan
from support.reap import apply_report, finished_tree, repo, store_run, undo_last, verdicts


def age(days, *paths):
    for path in paths:
        os.utime(path, (time.time() - days * 86400,) * 2)


def test_dependencies_and_a_sandboxs_builds_stay_out_of_the_trash(inside):
    tree = finished_tree(inside)
    inside.write(".git/info/exclude", ".env\nnode_modules\nvenv\ndist\nbuild\nnotes\nvendor\n")
    with visits.visit(repository.locate(tree)[1], []):
        time.sleep(0.05)  # file times are coarser than the clock
        inside.write(tree / "dist/app.js", "made")
    time.sleep(0.05)
    rebuilt = ["web/node_modules/a/a.js", "venv/pyvenv.cfg"]
    kept = ["build/by-hand.txt", "notes/plan.md", "vendor/bought.so"]
    kept += ["notes/lab/pyvenv.cfg", "notes/lab/results.csv", "notes/node_modules/todo.md"]
    for name in rebuilt + kept:
        inside.write(tree / name, "x")
    shared = inside.write(inside.root / "shared/node_modules/a.js", "x")
    (tree / "node_modules").symlink_to(shared.parent)
    [named] = [each.evidence for each in scan(repo()).nominations if each.kind == "worktree"]
    assert ".env, notes, vendor/bought.so" in named

    assert not apply_report().failed
    undo_last()
    assert all((tree / name).exists() for name in (*kept, ".env", "node_modules/a.js"))
    assert not any((tree / name).exists() for name in (*rebuilt, "dist"))


def test_a_repository_in_an_ignored_folder_holds_its_worktree(inside):
    tree = finished_tree(inside)
    inside.write(".git/info/exclude", ".env\nscratch/\n")
    inside.new_repo(tree / "scratch/prototype")
    assert "scratch/prototype is a repository of its own" in verdicts()[1][str(tree)]


@pytest.fixture
def cache(inside):
    repo().register()
    made = package_cache.of(repo())
    inside.write(made.home / ".cache/pip/wheel", "x")
    inside.write(made.installs / "old/record", "x")
    inside.write(made.installs / "new/record", "x")
    return made


def test_an_unused_install_goes_and_then_the_whole_cache(cache):
    age(15, cache.installs / "old")
    assert verdicts()[0] == {str(cache.installs / "old")}
    assert apply_report().undo is None
    assert os.listdir(cache.installs) == ["new"]
    age(15, cache.home, cache.kept)
    apply_report()
    assert os.listdir(cache.home.parent) == []


def test_a_cache_stays_while_its_repository_has_recent_or_live_runs(inside, cache):
    age(15, cache.home, cache.kept)
    store_run("r-1", inside.repo)
    assert verdicts()[0] == set()
    run = repo().state.run("r-1")
    age(15, run.record)
    with files.lock(run.lock):
        assert verdicts()[0] == set()
    assert verdicts()[0] == {str(cache.home)}


def test_another_repositorys_cache_goes_only_once_that_repository_has(inside):
    other = repository.locate(inside.new_repo(inside.root / "other"))[0]
    other.register()
    home = package_cache.of(other).home
    age(15, home)
    assert verdicts()[0] == set()
    files.remove_tree(other.primary)
    assert verdicts()[0] == {str(home)}
    apply_report()
    assert layout.every_cache() == []


def test_what_was_replaced_goes_once_it_is_old_or_its_branch_is_gone_and_comes_back(inside):
    inside.git("branch", "qq/t-2")
    kept = ["refs/qq/rewritten/t-1/0123456789ab", "refs/qq/rewritten/t-2/0123456789ab"]
    for ref in kept:
        inside.git("update-ref", ref, "HEAD")
    repo().register()
    old = inside.write(repo().state.replaced_changes / "t-1-old/change.json", "{}")
    inside.write(repo().state.replaced_changes / "t-1-new/change.json", "{}")
    age(31, old.parent)
    assert verdicts()[0] == {"t-1", "t-1-old"}
    assert not apply_report().failed
    assert list(repo().git.refs("refs/qq/rewritten")) == kept[1:] and not old.exists()
    undo_last()
    assert list(repo().git.refs("refs/qq/rewritten")) == kept and old.exists()
