"""`qq change start|status|land|retire`."""

from pathlib import Path

import pytest

from qq.core.git import repository
from qq.delivery import changes, landing
from qq.models.scripted import bash, envelope
from support.backlog import write_task
from support.delivery import agents, ci, deliver, prepare, shell
from support.forges import connected
from support.world import commit, kill, sleeper, survivors, wait_for


def test_one_task_has_one_branch_and_one_worktree(world):
    write_task(prepare(world), "T-1.2", "Añadir: ../x --force")
    first, again, sub = (
        world.qq("change", "start", task, "--json").result for task in ("T-1", "t-1", "T-1.2")
    )
    assert first["branch"] == again["branch"] == "qq/t-1-add-a-feature"
    assert sub["branch"] == "qq/t-1.2-a-adir-x-force"
    assert list(Path(sub["worktree"], "backlog/tasks").glob("t-1.2*"))
    assert deliver(world)["worktree"] == first["worktree"]
    listed = world.qq("change", "status", "--json").result["changes"]
    assert [(c["task"], c["stage"]) for c in listed] == [("T-1", "ready"), ("T-1.2", "started")]


@pytest.mark.parametrize("style", ["merge", "squash", "rebase"])
def test_a_new_task_lands_and_retires_after_any_kind_of_merge(world, gitea, style):
    world.commit({".gitignore": ".env\n"})
    world.configure(delivery={"ci_grace": "3s"})
    hosted = gitea.host(world)
    agents(world)
    result = deliver(world, "--new", "Add a feature", on=ci(hosted, "success"))
    world.write(Path(result["worktree"], ".env"), "precious")
    for command in ("land", "retire"):
        assert "not merged" in world.qq("change", command, "T-1").err
    hosted.merge(1, style)

    assert world.qq("change", "land", "T-1").code == 0
    assert (world.repo / "feature.txt").exists() and world.git("status", "--porcelain") == ""
    assert world.git("for-each-ref", "refs/qq/carried") == ""
    assert "status: Done" in next(world.repo.glob("backlog/tasks/*")).read_text()
    retired = world.qq("change", "retire", "T-1", "--json").result
    assert not Path(result["worktree"]).exists() and world.git("branch", "--list", "qq/*") == ""
    assert world.qq(*retired["reason"].split("`")[1].split()[1:]).code == 0
    assert Path(result["worktree"], ".env").read_text() == "precious"
    assert world.git("rev-parse", result["branch"]) == result["commit"]


def test_a_commit_made_after_the_merge_saves_its_branch(world, gitea):
    hosted = gitea.host(prepare(world, ci_grace="3s"))
    result = deliver(world, on=ci(hosted, "success"))
    hosted.merge(1, "squash")
    assert deliver(world)["stage"] == "merged"
    world.commit({"later.txt": "x"}, cwd=Path(result["worktree"]))
    assert "not merged" in world.qq("change", "retire", "T-1").err


def test_with_no_forge_the_printed_command_merges_a_task_that_was_never_committed(world):
    agents(world)
    result = deliver(world, "--new", "Add a feature")
    shell(world, result["next"].partition(" && qq ")[0])
    shell(world, "echo mine >> README.md && git stash push -m Mine")
    assert world.qq("change", "land", "T-1").code == 0
    assert world.git("stash", "list") == "stash@{0}: On main: Mine"
    assert world.qq("change", "retire", "T-1").code == 0
    assert (world.repo / "feature.txt").exists() and world.git("status", "--porcelain") == ""
    assert world.git("for-each-ref", "refs/qq/carried") == ""


def test_a_task_edited_after_its_delivery_stays_in_the_stash(world):
    agents(world)
    result = deliver(world, "--new", "Add a feature")
    file = next(world.repo.glob("backlog/tasks/*"))
    file.write_text(file.read_text() + "An afterthought\n")
    shell(world, result["next"].partition(" && qq ")[0])
    advice = world.qq("change", "land", "T-1").out.split("`")[1]
    assert "+An afterthought" in world.git(*advice.split()[1:]) and world.git("stash", "list")


@pytest.mark.parametrize(
    "stashing",
    [
        "echo mine >> README.md && git stash push -um {branch}",
        "echo mine > notes.txt && git stash push -um {branch}",
        "git rm -q README.md && git stash push -um {branch}",
        "echo mine >> README.md && git add README.md && {printed} && git reset --hard",
    ],
)
def test_landing_keeps_a_stash_that_holds_anything_else(world, stashing):
    agents(world)
    result = deliver(world, "--new", "Add a feature")
    printed = result["next"].partition(" && git merge ")[0]
    shell(world, stashing.format(branch=result["branch"], printed=printed))
    world.git("merge", result["branch"])
    landed = world.qq("change", "land", "T-1")
    assert landed.code == 0 and world.git("stash", "list") and "git stash show" in landed.out


def test_work_can_be_given_up_and_started_afresh(world):
    first = deliver(prepare(world))
    assert world.qq("change", "retire", "T-1", "--unmerged").code == 0
    second = deliver(world)
    assert second["outcome"] == "succeeded" and not set(first["runs"]) & set(second["runs"])


def test_landing_in_another_checkout_leaves_the_primary_one_alone(world):
    world.git("remote", "add", "origin", world.new_repo(world.root / "origin"))
    world.git("fetch", "-q", "origin")
    world.git("reset", "-q", "--hard", "origin/main")
    file = write_task(world, "T-1", "Add a feature")
    started = world.qq("change", "start", "T-1", "--json").result
    world.commit({"feature.txt": "x"}, cwd=Path(started["worktree"]))
    world.git("pull", "-q", world.repo, started["branch"], cwd=world.root / "origin")
    world.git("checkout", "-qb", "other")
    world.git("worktree", "add", "-q", world.root / "main", "main")
    landed = world.qq("change", "land", "T-1")
    assert landed.code == 0, landed
    assert (world.root / "main/feature.txt").exists() and file.exists()


@pytest.mark.parametrize(
    "by_hand",
    [
        "true",
        "git merge main",
        "git rebase main",
        "git merge --no-ff --no-edit main",
        "touch x && git add x && git commit -m Dropped && git reset --hard main",
    ],
)
def test_a_change_with_no_commits_is_not_taken_for_merged(world, by_hand):
    started = prepare(world).qq("change", "start", "T-1", "--json").result
    world.commit({"other.txt": "x"})
    shell(world, by_hand, started["worktree"])
    for command in ("land", "retire"):
        assert "not merged" in world.qq("change", command, "T-1").err
    assert world.qq("change", "retire", "T-1", "--unmerged").code == 0


@pytest.mark.parametrize("reflogs", ["true", "false"])
def test_committing_the_task_that_a_change_carries_does_not_merge_the_change(world, reflogs):
    world.git("config", "core.logAllRefUpdates", reflogs)
    write_task(world, "T-1", "Add a feature")
    branch = world.qq("change", "start", "T-1", "--json").result["branch"]
    world.commit({}, "Add the Task")
    assert "not merged" in world.qq("change", "land", "T-1").err
    assert reflogs == "false" or world.qq("reap", "scan", "--json").result["nominations"] == []
    assert world.git("branch", "--list", branch)


@pytest.mark.parametrize(
    "catch_up", ["git merge -X theirs --no-edit main", "git rebase -X ours main"]
)
@pytest.mark.parametrize("reflog", [True, False])
def test_work_by_hand_that_caught_up_with_main_lands(world, catch_up, reflog):
    started = prepare(world).qq("change", "start", "T-1", "--json").result
    world.commit({"feature.txt": "x", "README.md": "Mine"}, cwd=Path(started["worktree"]))
    world.commit({"README.md": "Theirs"})
    shell(world, catch_up, started["worktree"])
    world.git("merge", "--no-edit", "--ff-only" if reflog else "--no-ff", started["branch"])
    if not reflog:
        world.git("reflog", "expire", "--expire=all", "--all")
    assert world.qq("change", "land", "T-1").code == 0


@pytest.mark.parametrize(
    "arrival",
    [
        "git pull --ff-only . side",
        "git merge --no-ff --no-edit side",
        "git reset --hard side",
        "git cherry-pick side && git merge -X ours --no-edit main",
    ],
)
@pytest.mark.parametrize("merge", ["git merge --no-ff -X theirs", "git merge --squash -X theirs"])
def test_work_lands_however_it_reached_the_branch(world, arrival, merge):
    started = prepare(world).qq("change", "start", "T-1", "--json").result
    world.commit({"README.md" if "pick" in arrival else "new.txt": "Mine"}, cwd=world.worktree())
    world.commit({"README.md": "Theirs"})
    shell(world, arrival, started["worktree"])
    assert "not merged" in world.qq("change", "land", "T-1").err
    shell(world, f"{merge} --no-commit {started['branch']} && git commit -m Merged")
    assert world.qq("change", "land", "T-1").code == 0


def test_a_delivery_rebased_by_hand_lands_without_a_reflog(world):
    result = deliver(prepare(world))
    world.commit({"other.txt": "x"})
    world.git("rebase", "main", cwd=result["worktree"])
    world.git("merge", "--ff-only", result["branch"])
    world.git("reflog", "expire", "--expire=all", "--all")
    assert world.qq("change", "land", "T-1").code == 0


def test_retiring_first_brings_a_killed_runs_commits_home(world):
    agents(prepare(world), commit(), bash(sleep := sleeper()))
    process = world.start("deliver", "T-1")
    wait_for(lambda: survivors(sleep))
    kill(process)
    assert world.qq("change", "retire", "T-1", "--unmerged").code == 0
    assert world.qq("reap", "undo").code == 0
    assert world.git("show", "qq/t-1-add-a-feature:feature.txt") == "done"


def test_status_does_not_advise_merging_a_commit_that_was_never_checked(world):
    result = deliver(prepare(world))
    world.commit({"by-hand.txt": "x"}, cwd=Path(result["worktree"]))
    shown = world.qq("change", "status", "T-1", "--json").result
    assert (shown["outcome"], shown["next"]) == ("paused", "qq deliver T-1")


def test_landing_a_task_like_an_earlier_one_does_not_heed_log_follow(world):
    world.git("config", "log.follow", "true")
    for number in (1, 2):
        agents(world, commit(content=str(number)), envelope())
        title = f"Make the parser accept CRLF in every kind of input file that it reads {number}"
        shell(world, deliver(world, "--new", title)["next"].partition(" && qq ")[0])
        assert world.qq("change", "land", f"T-{number}").code == 0
        assert not world.git("stash", "list")


def test_a_merge_made_since_the_last_fetch_is_landed_whole(inside, github, monkeypatch):
    hosted = connected(github, prepare(inside), monkeypatch)
    started = inside.qq("change", "start", "T-1", "--json").result
    inside.commit({"feature.txt": "done"}, cwd=Path(started["worktree"]))
    inside.git("push", "-q", "origin", started["branch"])
    hosted.merge(hosted.forge.open(started["branch"], "main", "Title", "").number, "squash")
    repo, _ = repository.locate()
    landing.land(repo, changes.get(repo, "T-1"), None, forge=hosted.forge)
    assert (inside.repo / "feature.txt").read_text() == "done"
