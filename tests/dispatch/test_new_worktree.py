"""A new worktree is never left empty or half made, however its checkout ends."""

import os
import signal

import pytest

from qq.models.scripted import Reply, bash, envelope
from support.killed_git import killed_at
from support.reap import add_submodule
from support.world import commit, need, wait_for


def filtered(world, smudge):
    """The first file that git checks out goes through `smudge`, and the others wait for it."""
    world.git("config", "filter.slow.clean", "cat")
    world.git("config", "filter.slow.required", "true")
    attributes = "0-first filter=slow\n"
    world.commit({".gitattributes": attributes, "0-first": "1\n", "AGENTS.md": "Price in euros.\n"})
    world.git("config", "filter.slow.smudge", smudge)


def the_tree(world):
    return next(world.state.glob("repos/*/worktrees/*"))


def test_the_delegate_finds_the_guidance_every_file_and_a_clean_index(confined):
    filtered(confined, "sleep 3; cat")
    assert confined.shell("git status --porcelain; cat 0-first README.md").strip() == "1\n# Shop"
    assert str(confined.model.requests[0].body).count("Price in euros.") == 1


def test_a_checkout_that_fails_asks_the_model_nothing_and_can_be_resumed(world):
    filtered(world, "false")
    result = world.dispatch(commit(), envelope())
    assert result["outcome"] == "failed" and "0-first" in result["reason"]
    run = world.qq("runs", "show", "--json").result
    assert run["outcome"] == "failed" and f"qq runs resume {run['run_id']}" in result["reason"]
    assert not world.model.requests and not run["uncommitted"]
    world.git("config", "filter.slow.smudge", "cat")
    resumed = world.qq("runs", "resume", run["run_id"], "--json").result
    assert (resumed["outcome"], resumed["files_changed"]) == ("succeeded", ["feature.txt"])


@pytest.mark.parametrize("word", ["branch --no-track", "worktree add"])
def test_a_run_whose_worktree_was_never_added_is_resumed_as_its_message_says(world, word):
    flag = killed_at(world, word)
    result = world.dispatch(commit(), envelope())
    flag.unlink(missing_ok=True)
    resumed = world.qq(*result["reason"].split("`")[1].split()[1:], "--json").result
    assert (resumed["outcome"], resumed["files_changed"]) == ("succeeded", ["feature.txt"])


def test_an_edit_made_after_qq_was_killed_during_the_checkout_is_kept(world):
    began, go = world.root / "began", world.root / "go"
    filtered(world, f"touch {began}; until [ -e {go} ]; do sleep 0.05; done; cat")
    world.script(bash("true"), envelope(status="blocked"))
    process = world.start("dispatch", "implementer", "Work")
    wait_for(began.exists)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    go.touch()
    wait_for(lambda: any(world.repo.glob(".git/worktrees/*/index")))
    world.git("config", "filter.slow.smudge", "cat")
    edited = world.write(the_tree(world) / "README.md", "my edit\n")
    [run] = world.qq("runs", "list", "--json").result["runs"]
    assert world.qq("runs", "resume", run["run_id"], "--json").result["outcome"] == "blocked"
    assert edited.read_text() == "my edit\n"


def test_a_run_that_ends_before_its_first_turn_still_leaves_a_whole_worktree(world):
    result = world.dispatch(Reply("Hello."), flags=["--max-tokens", "0"])
    assert result["outcome"] == "exhausted" and not world.model.requests
    assert world.git("status", "--porcelain", cwd=the_tree(world)) == ""


def test_a_run_that_waits_for_its_provider_has_a_whole_worktree_meanwhile(world):
    world.script(Reply("Rate limit reached. Please try again in 1h.", status=429))
    world.start("dispatch", "researcher", "Look")
    wait_for(lambda: any(world.state.glob("pauses/*.json")))
    waiting = world.start("dispatch", "implementer", "Work")
    assert any("paused until" in line for line in waiting.stderr)
    assert world.git("status", "--porcelain", cwd=the_tree(world)) == ""


def kill_at_checkout(world):
    """Kills a writer's qq as it is about to give its new worktree files."""
    kill = f"kill -9 $(cat {world.root}/pid); exit 1"
    git = world.program("git", f'case "$*" in *read-tree*) {kill};; esac; exec {need("git")} "$@"')
    process = world.start("dispatch", "implementer", "-", env={"QQ_GIT_BIN": str(git)})
    world.write(world.root / "pid", str(process.pid))
    assert world.finish(process, "Work").code == -signal.SIGKILL
    assert not (the_tree(world) / "README.md").exists()


@pytest.mark.parametrize("record_format", [1, 2])
def test_a_run_killed_before_the_checkout_gets_its_files_when_qq_next_looks(world, record_format):
    kill_at_checkout(world)
    if record_format == 1:
        [mark] = world.state.glob("repos/*/unfinished/*")
        mark.rename(world.repo / ".git/worktrees" / mark.name / "qq-no-files")
    assert "killed" in world.qq("runs", "show", "--json").result["reason"]
    assert world.git("status", "--porcelain", cwd=the_tree(world)) == ""
    assert not list(world.repo.glob(".git/worktrees/*/qq-no-files"))


def test_a_checkout_that_could_download_waits_for_a_command_that_starts_work(world):
    smudged = world.root / "smudged"
    filtered(world, f"touch {smudged}; cat")
    kill_at_checkout(world)
    run = world.qq("runs", "show", "--json").result
    assert not smudged.exists() and f"qq runs resume {run['run_id']}" in run["warnings"][0]
    world.script(commit(), envelope())
    resumed = world.qq("runs", "resume", run["run_id"], "--json").result
    assert (resumed["outcome"], resumed["files_changed"]) == ("succeeded", ["feature.txt"])
    assert world.git("status", "--porcelain", cwd=the_tree(world)) == ""


def test_a_look_checks_out_no_repository_that_uses_lfs(world):
    world.commit({"art/.gitattributes": "*.png filter=lfs\n"})
    kill_at_checkout(world)
    assert "may lack files" in world.qq("runs", "show", "--json").result["warnings"][0]
    assert not (the_tree(world) / "README.md").exists()


def test_submodules_that_only_the_primary_checkout_has_work_too(bubblewrapped):
    add_submodule(world := bubblewrapped)
    world.git("switch", "-qc", "other")
    world.git("worktree", "add", "-q", start := world.root / "on-main", "main")
    said = world.shell("git status --porcelain; git -C vendor/lib log --format=%s", cwd=start)
    assert said.strip() == "Change"


def test_a_sparse_checkout_stays_sparse_and_delivers_no_deletion(world):
    world.commit({"api/main.py": "", "web/main.js": ""})
    world.git("sparse-checkout", "set", "--sparse-index", "api")
    result = world.dispatch(commit(), envelope())
    assert (result["outcome"], result["files_changed"]) == ("succeeded", ["feature.txt"])
    assert [path.name for path in the_tree(world).glob("*/main.*")] == ["main.py"]
