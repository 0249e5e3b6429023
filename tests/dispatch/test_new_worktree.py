"""A new worktree gets its files while Pi starts. Neither the model nor the operator can tell."""

import os
import signal

from qq.dispatch.scripted import Reply, bash, envelope
from support import commit, wait_for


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
    assert not world.model.requests and not result["uncommitted"]
    world.git("config", "filter.slow.smudge", "cat")
    resumed = world.qq("runs", "resume", result["run_id"], "--json").result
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
