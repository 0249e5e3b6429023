"""A repository's state follows it when it moves, and never goes to a copy."""

import shutil
from pathlib import Path

import pytest

from qq.core import files
from qq.core.git import repository
from qq.core.git.registration import Registration
from qq.core.text import digest_of_path
from qq.models.scripted import bash, envelope
from support.agents import use
from support.delivery import deliver, prepare
from support.reap import add_submodule, apply_report, finished_tree, store_run, undo_last
from support.world import commit, kill, need, sleeper, survivors, wait_for


def move(world, name="elsewhere/renamed"):
    (world.root / name).parent.mkdir(exist_ok=True)
    world.repo = world.repo.rename(world.root / name)


def state(path):
    repo = repository.locate(path)[0]
    repo.register()
    return repo.state.root


def test_a_change_goes_on_after_a_move(world):
    add_submodule(prepare(world))
    tree = Path(world.qq("change", "start", "T-1", "--json").result["worktree"])
    move(world)
    assert world.qq("change", "status", "T-1", "--json").result["worktree"] == str(tree)
    assert world.git("status", "--porcelain", cwd=tree) == ""
    inner = tree / "vendor/lib"
    assert world.git("rev-parse", "--show-toplevel", cwd=inner) == str(inner)
    assert deliver(world)["outcome"] == "succeeded"


@pytest.mark.parametrize("agent", ["pi", "codex", "claude"])
def test_a_run_in_the_primary_checkout_resumes_after_a_move(world, agent):
    use(world, agent)
    asked = world.dispatch(envelope(status="blocked"), envelope(), role="researcher")
    move(world)
    done = world.qq("runs", "resume", asked["run_id"], "Go on", "--json").result
    assert (done["outcome"], done["worktree"]) == ("succeeded", str(world.repo))
    assert world.model.requests[-1].texts("assistant")


def test_a_killed_runs_commits_come_home_after_a_move(world):
    world.script(commit(), bash(sleep := sleeper()))
    process = world.start("dispatch", "implementer", "Work")
    wait_for(lambda: survivors(sleep))
    kill(process)
    move(world)
    assert world.qq("runs", "show", "--json").result["files_changed"] == ["feature.txt"]


@pytest.mark.parametrize("name", ["done", "shop/done"])
def test_the_trash_is_restored_after_two_moves(inside, name):
    add_submodule(inside)
    tree = finished_tree(inside, "work")
    inside.git("worktree", "move", tree, tree := inside.root / name)
    inside.git("submodule", "update", "--init", cwd=tree)
    assert apply_report().undo and not tree.exists()
    for place in ("between", "renamed"):
        move(inside, place)
        state(inside.repo)
    assert not undo_last().left
    tree = inside.root / name.replace("shop", "renamed")
    assert (tree / ".env").read_text() == "SECRET=work"
    assert inside.git("status", "--porcelain", "--branch", cwd=tree) == "## work"
    assert inside.git("status", "--porcelain", cwd=tree / "vendor/lib") == ""
    assert not (inside.root / "shop").exists()


def test_a_copy_or_clone_is_separate_even_in_the_originals_place(inside):
    add_submodule(inside)
    own, old, tree = state(inside.repo), inside.repo, inside.worktree()
    inside.git("submodule", "update", "--init", cwd=tree)
    copy = shutil.copytree(old, inside.root / "copy")
    move(inside)
    inside.git("clone", "-q", inside.repo, old)
    assert len({own, state(copy), state(old)}) == 3
    assert state(inside.repo) == own
    state(copy.rename(inside.root / "moved-copy"))
    for checkout in (tree, tree / "vendor/lib"):
        assert inside.git("rev-parse", "--git-dir", cwd=checkout).startswith(str(inside.repo))
    assert len(set(repository.known())) == len(repository.known()) == 3


def test_a_move_to_another_drive_is_told_from_a_copy_by_the_original_being_gone(inside):
    own = state(inside.repo)
    known = files.load(own / "repository.json", Registration)
    known.device += 1
    files.save(own / "repository.json", known)
    there = shutil.copytree(inside.repo, inside.root / "there")
    assert repository.locate(there)[0].state != own
    shutil.rmtree(inside.repo)
    assert state(there) == own


def test_a_snapshot_which_keeps_inode_numbers_is_a_copy(inside):
    own = state(inside.repo)
    snapshot = shutil.copytree(inside.repo, inside.root / "snapshot")
    known = files.load(own / "repository.json", Registration)
    known.device, known.inode = known.device + 1, (snapshot / ".git").stat().st_ino
    files.save(own / "repository.json", known)
    assert state(snapshot) != own == state(inside.repo)


@pytest.mark.parametrize("renumbered", [0, 1])
def test_a_second_mount_shares_the_state_and_is_no_move(inside, renumbered):
    own, tree = state(inside.repo), inside.worktree()
    known = files.load(own / "repository.json", Registration)
    known.device += renumbered  # as after a reboot
    files.save(own / "repository.json", known)
    run = store_run("20270131-070000-3f9c", inside.repo, "main")
    (view := inside.root / "view").mkdir()
    mounted = [need("bwrap"), "--dev-bind", "/", "/", "--bind", inside.repo, view, "--chdir", view]
    assert run.run_id in inside.qq("runs", "list", prefix=mounted).out
    assert inside.git("status", "--porcelain", cwd=tree) == ""


def test_a_backup_restored_in_place_keeps_the_state(inside):
    own = state(inside.repo)
    backup = shutil.copytree(inside.repo, inside.root / "backup")
    shutil.rmtree(inside.repo)
    assert state(backup.rename(inside.repo)) == own


def test_another_account_can_read_the_mark_and_leaves_it_alone(inside, monkeypatch):
    state(inside.repo)
    before = (mark := inside.repo / ".git/qq-state").stat()
    monkeypatch.setenv("XDG_STATE_HOME", str(inside.root / "another"))
    state(inside.repo)
    assert mark.stat().st_ino == before.st_ino and before.st_mode & 0o044 == 0o044


def test_state_that_names_only_a_path_opens_and_then_follows_a_move(inside):
    common = inside.repo / ".git"
    own = inside.state / "repos" / f"shop-{digest_of_path(common)}"
    inside.write(own / "repository.json", f'{{"version":1,"common":"{common}"}}\n')
    (own / "runs").mkdir()
    assert repository.locate()[0].state.root == own
    move(inside)
    assert state(inside.repo) == own


def test_a_deleted_repositorys_runs_can_be_read_and_its_successor_starts_afresh(inside):
    state(inside.repo)
    run = store_run("20270131-070000-3f9c", inside.repo, "main")
    shutil.rmtree(inside.repo)
    assert inside.qq("runs", "show", run.run_id, cwd=inside.home).code == 0
    inside.new_repo(inside.repo)
    assert inside.qq("runs", "list", "--json").result["runs"] == []
    assert "no longer at" in inside.qq("runs", "show", run.run_id).err


def test_traces_are_found_after_a_rename(world):
    run = world.dispatch(envelope(), role="researcher")
    move(world)
    assert world.qq("observe", "show", "--json").result["trace_id"] == run["trace_id"]
