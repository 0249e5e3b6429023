"""What people take out of history stays out, on a real Gitea."""

import signal
from pathlib import Path

import pytest

from qq.models.scripted import bash, envelope
from support.delivery import agents, ci, deliver, prepare, prompts, remote_head, shell, standing
from support.world import commit

WITH_DUMP = commit(), commit("dump.sql", "customers", "Add a dump"), envelope(filesChanged=["dump.sql"])  # fmt: skip


@pytest.fixture
def hosted(world, gitea):
    return gitea.host(prepare(world, ci_grace="0.6s"))


def history_on_remote(world):
    return world.git("log", "--name-only", "--format=%s", remote_head(world))


def rewrite_elsewhere(world, hosted, branch, how):
    clone = hosted.clone(world.root / "elsewhere")
    shell(world, f"git checkout -q {branch} && {how} && git push -qf", clone)


@pytest.mark.parametrize(
    "how",
    [
        "git reset -q --hard HEAD~2",
        "git reset -q --soft origin/main && git rm -qf dump.sql && git commit -qm Squashed",
    ],
)
def test_a_rewritten_pull_request_is_taken_as_it_is_and_the_old_commits_are_kept(
    world, hosted, how
):
    agents(world, *WITH_DUMP)
    first = deliver(world)
    rewrite_elsewhere(world, hosted, first["branch"], how)
    assert world.qq("status", "--refresh", "--json").result["waiting"][0]["state"] == "paused"
    result = deliver(world)
    assert (result["outcome"], result["commit"]) == ("succeeded", remote_head(world)), result
    assert "dump.sql" not in history_on_remote(world) and len(prompts(world)) == 1
    assert not Path(result["worktree"], "dump.sql").exists()
    assert first["commit"] in world.git("for-each-ref", "refs/qq/rewritten")


def test_a_file_that_the_implementer_puts_back_is_not_pushed(world, hosted):
    agents(world, *WITH_DUMP, commit("backup.sql", "customers"), envelope())
    first = deliver(world)
    rewrite_elsewhere(world, hosted, first["branch"], "git reset -q --hard HEAD~2")
    hosted.comment(1, "Tidy up.", "feature.txt", 1)
    result = deliver(world)
    assert result["outcome"] == "blocked" and "backup.sql" in result["reason"], result
    assert "restore nothing" in prompts(world)[1] and ".sql" not in history_on_remote(world)


def test_a_force_push_during_a_repair_is_not_undone_by_the_next_push(world, hosted):
    def drop_the_dump(_):
        rewrite_elsewhere(world, hosted, "qq/t-1-add-a-feature", "git reset -q --hard HEAD~2")
        return commit(content="fixed")

    agents(world, *WITH_DUMP, drop_the_dump, envelope())
    world.configure(delivery={"ci_grace": "3s"})
    assert deliver(world, on=ci(hosted, "failure", "success"))["outcome"] == "succeeded"
    assert "dump.sql" not in history_on_remote(world)


def test_a_branch_rewritten_in_its_worktree_waits_for_the_operators_own_force_push(world, hosted):
    agents(world, *WITH_DUMP)
    first = deliver(world)
    shell(world, "git reset -q --hard HEAD~2", first["worktree"])
    blocked = deliver(world)
    assert blocked["outcome"] == "blocked" and not Path(first["worktree"], "dump.sql").exists()
    shell(world, blocked["reason"].split("`")[1])
    assert deliver(world)["outcome"] == "succeeded" and "dump.sql" not in history_on_remote(world)


@pytest.mark.parametrize("pushed", [False, True])
def test_a_commit_purged_from_main_is_never_pushed_again(world, hosted, pushed):
    world.commit({"dump.sql": "customers"})
    world.git("push", "-q")

    def purge(_=None):
        rewrite_elsewhere(world, hosted, "main", "git reset -q --hard HEAD~ && git commit -q --allow-empty -m Next")  # fmt: skip
        return envelope()

    agents(world, commit(message="Add the feature"), envelope() if pushed else purge)
    result = deliver(world)
    if pushed:
        purge()
        shell(world, deliver(world)["reason"].split("`")[1])
        result = deliver(world)
    assert result["outcome"] == "succeeded", result
    assert "dump.sql" not in history_on_remote(world) and len(prompts(world)) == 1
    assert world.git("log", "--format=%an %s", "-3", result["commit"]).split("\n")[1:] == [
        "Operator Add the feature", "Operator Next",
    ]  # fmt: skip


def test_with_no_forge_work_that_needs_a_purged_commit_waits_for_the_operator(world):
    prepare(world).commit({"feature.txt": "secret\n"})
    result = deliver(world)
    world.git("reset", "-q", "--hard", "HEAD~")
    assert standing(world)[::2] == ("paused", "It builds on commits that main has lost.")
    blocked = deliver(world)
    assert blocked["outcome"] == "blocked" and "git rebase --onto main" in blocked["reason"]
    assert world.git("rev-parse", result["branch"]) == result["commit"]


def test_with_the_forge_switched_off_an_interrupted_wait_ends_at_the_branch(world, hosted):
    world.configure(delivery={"ci_grace": "1m"})

    def interrupt(text):
        if text == "waiting for CI":
            world.started[-1].send_signal(signal.SIGINT)

    assert deliver(world, on=interrupt)["exit"] == 130
    world.configure(repositories={str(world.repo): {"forge": "none"}})
    result = deliver(world)
    assert (result["stage"], result["pull_request"], result["ci"]) == ("ready", None, None)
    assert result["next"].startswith("git merge") and standing(world)[0] == "ready"


@pytest.mark.parametrize("lazily", ["true", "git commit -q --allow-empty -m 'Run CI again'"])
def test_a_job_that_code_cannot_fix_gets_one_turn_however_the_summary_is_worded(
    world, hosted, lazily
):
    world.configure(delivery={"ci_grace": "3s"})
    again = [step for n in range(5) for step in (bash(lazily), envelope(f"Try {n}: not my fault."))]
    agents(world, commit(), envelope("Wrote it."), *again)
    result = deliver(world, on=ci(hosted, "failure"))
    assert (result["outcome"], result["attempts"], len(prompts(world))) == ("blocked", 2, 2)
    assert history_on_remote(world).count("Close T-1") == 1


def test_a_force_push_after_the_operators_own_push_is_not_undone(world, hosted):
    agents(world, bash("mkdir .circleci; echo x > .circleci/x"), *WITH_DUMP)
    blocked = deliver(world)
    shell(world, blocked["reason"].split("`")[1])
    rewrite_elsewhere(world, hosted, blocked["branch"], "git reset -q --hard HEAD~2")
    assert deliver(world)["outcome"] == "succeeded" and "dump.sql" not in history_on_remote(world)


def test_a_purged_commit_that_the_operator_merged_in_by_hand_is_not_pushed(world, hosted):
    first = deliver(world)
    world.commit({"dump.sql": "customers"})
    world.git("push", "-q")
    shell(world, "git merge -q --no-edit origin/main", first["worktree"])
    rewrite_elsewhere(world, hosted, "main", "git reset -q --hard HEAD~")
    deliver(world)
    assert "dump.sql" not in history_on_remote(world) + world.git("ls-tree", first["branch"])


def test_a_file_that_a_colleague_deletes_is_no_false_claim_and_their_squash_is_whole(world, hosted):
    agents(world, *WITH_DUMP)
    first = deliver(world)
    rewrite_elsewhere(world, hosted, first["branch"], "git rm -q dump.sql && git commit -qm Drop")
    assert deliver(world)["outcome"] == "succeeded" and len(prompts(world)) == 1
    world.commit({"suggestion.txt": "x"}, cwd=world.root / "elsewhere")
    world.git("push", "-q", cwd=world.root / "elsewhere")
    hosted.merge(1, "squash")
    assert "T-1 is merged" in world.qq("runs", "resume", first["runs"][0], "More").err
    assert [world.qq("change", step, "T-1").code for step in ("land", "retire")] == [0, 0]
