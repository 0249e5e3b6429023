import os
import pty
from contextlib import suppress

import pytest

from qq.models.scripted import envelope
from qq.observe.usage import Usage
from support.delivery import agents, deliver, prepare
from support.forges import BRANCH, connected, push
from support.killed_git import killed_at
from support.studio import alive, repository, store_change, store_run
from support.world import commit


def states(world, *flags):
    return [(i["state"], i["next"]) for i in world.qq("status", "--json", *flags).result["waiting"]]


def test_with_nothing_to_show_it_says_how_to_begin_and_writes_nothing(world):
    for folder in (world.repo, world.home):
        done = world.qq("status", cwd=folder)
        assert done.code == 0 and "Nothing needs you" in done.out and "qq deliver" in done.out
    assert not world.state.exists()


def test_what_waits_comes_first_then_what_runs_then_the_spend(inside):
    repo, other = repository(inside.repo), repository(inside.new_repo(inside.root / "other"))
    store_change(repo, "T-1", "ready", "succeeded", store_run(repo), title="\x1b]0;x\x07 Ship")
    store_run(other, "blocked", question="Which endpoint?")
    with alive(repo, store_run(repo, "running", title="Busy")):
        here, everywhere = inside.qq("status").out, inside.qq("status", "--all").out
    expected = ["ready", "unchecked", "git merge qq/t-1", "Running (1)", "Busy", "$2.00, in 2 runs"]
    assert sorted(expected, key=here.index) == expected
    assert "\x1b" not in here and "endpoint" not in here
    assert "Which endpoint?" in everywhere and f"(in {inside.repo})" in everywhere


def test_a_change_is_not_ready_once_its_branch_has_left_the_checked_commit(inside):
    tree = inside.worktree("qq/t-1")
    checked = inside.commit({"feature": "checked"}, cwd=tree)
    store_change(repository(inside.repo), "T-1", "ready", "succeeded", checked=checked)
    assert states(inside) == [("ready", "git merge qq/t-1 && qq change land T-1")]
    inside.commit({"feature": "edited by hand"}, cwd=tree)
    assert states(inside) == [("paused", "qq deliver T-1")]


def test_a_terminal_gets_one_screen_and_a_pipe_gets_everything(inside):
    repo = repository(inside.repo)
    for number in range(30):
        store_change(repo, f"T-{number}", "implementing", "exhausted", reason="Long. " * 50)
    reader, terminal = pty.openpty()
    inside.start("status", stdout=terminal, env={"COLUMNS": "80", "LINES": "24"})
    os.close(terminal)
    shown = b""
    with suppress(OSError):
        while chunk := os.read(reader, 4096):
            shown += chunk
    lines = shown.decode().splitlines()
    assert len(lines) < 24 and max(map(len, lines)) <= 80
    assert shown.count(b"next: qq deliver") == 6 and b"and 24 more" in shown
    assert inside.qq("status").out.count("next: qq deliver") == 30


def test_it_leads_a_real_delivery_from_its_question_to_its_merge(world):
    prepare(world)
    asks = envelope("Stuck.", "blocked", openQuestions=["Which name?"])
    agents(world, asks, commit(), envelope())
    run = deliver(world)["runs"][0]
    assert "Which name?" in world.qq("status").out
    assert states(world) == [("blocked", f'qq runs resume {run} "ANSWER" --deliver')]
    assert world.qq("runs", "resume", run, "feature.txt").code == 0
    assert states(world) == [("paused", "qq deliver T-1")]
    branch = deliver(world)["branch"]
    assert states(world, "--refresh")[0][0] == "ready"
    world.git("merge", "-q", branch)
    assert states(world) == [("merged", "qq change land T-1")]
    assert states(world, "--refresh") == [("merged", "qq change land T-1")]


def test_only_refresh_asks_the_forge(inside, gitea, monkeypatch):
    hosted, repo = connected(gitea, inside, monkeypatch), repository(inside.repo)
    head = push(inside)
    pull = hosted.forge.open(BRANCH, "main", "Title", "Body")
    store_change(repo, "T-1", "ready", "succeeded", pull_request=pull, checked=head, branch=BRANCH)
    push(inside, more="unchecked")
    inside.git("reset", "-q", "--hard", head)  # as if someone else had pushed it
    inside.git("update-ref", f"refs/remotes/origin/{BRANCH}", head)
    assert states(inside)[0][0] == "ready"
    assert states(inside, "--refresh") == [("paused", "qq deliver T-1")]
    hosted.merge(pull.number)
    assert states(inside, "--refresh") == [("merged", "qq change land T-1")]


def test_refresh_reads_ci_again(inside, gitea, monkeypatch):
    hosted, repo = connected(gitea, inside, monkeypatch), repository(inside.repo)
    head = push(inside)
    pull = hosted.forge.open(BRANCH, "main", "Title", "Body")
    store_change(repo, "T-1", "ready", "succeeded", pull_request=pull, checked=head, branch=BRANCH)
    for status, state, detail in [
        ("success", "ready", ""),
        ("failure", "paused", "CI is red"),
        ("pending", "paused", "CI is running"),
        ("success", "paused", "CI is green"),
    ]:
        hosted.set_status(head, status)
        [item] = inside.qq("status", "--refresh", "--json").result["waiting"]
        assert item["state"] == state and detail in item["detail"]
    assert item["next"] == "qq deliver T-1"


def test_a_refresh_that_fails_still_shows_local_state(inside):
    store_change(repository(inside.repo), "T-1", "ready", "succeeded")
    inside.git("remote", "add", "origin", inside.root / "gone")
    done = inside.qq("status", "--refresh")
    assert "was not refreshed" in done.err and "T-1" in done.out


def test_a_run_that_called_no_model_has_no_unknown_cost(inside):
    repo = repository(inside.repo)
    store_run(repo, "failed", usage=Usage())
    assert "no tokens" in (listed := inside.qq("runs", "list").out) and "unknown" not in listed
    store_run(repo, usage=Usage(unpriced_calls=1))
    assert "cost unknown" in inside.qq("runs", "list").out


@pytest.mark.parametrize("word", ["fetch", "for-each-ref", "merge-base"])
def test_a_killed_git_is_named_and_hides_nothing(inside, word):
    checked = inside.commit({"feature": "checked"}, cwd=inside.worktree("qq/t-1"))
    store_change(repository(inside.repo), "T-1", "ready", "succeeded", checked=checked)
    inside.commit({"other": "work"})
    inside.git("remote", "add", "origin", inside.repo)
    killed_at(inside, word)
    result = inside.qq("status", "--all", "--refresh", "--json").result
    assert len(result["waiting"]) == 1 and "killed" in result["problems"][0]


def test_all_includes_a_repository_that_has_just_moved_here(inside):
    store_change(repository(inside.repo), "T-1", "implementing", "exhausted")
    inside.repo = inside.repo.rename(inside.root / "moved")
    assert states(inside, "--all") == [("exhausted", "qq deliver T-1")]
