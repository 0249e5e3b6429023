"""Where a delegate works, in the kinds of repository that people have."""

import os
import subprocess
from pathlib import Path

import pytest

from qq.models.scripted import Reply, bash, envelope
from support.world import commit, need, wait_for


def test_a_writer_in_a_linked_worktree_works_there_and_keeps_the_edits_it_finds(confined):
    side = confined.worktree()
    confined.write(side / "README.md", "my edit\n")
    confined.write(side / "staged.txt", "staged\n")
    confined.git("add", "staged.txt", cwd=side)
    only_mine = bash("echo done > feature.txt; git add feature.txt; git commit -qm Add feature.txt")
    result = confined.dispatch(only_mine, envelope(), cwd=side)
    assert (result["outcome"], result["worktree"], result["branch"]) == (
        "succeeded",
        str(side),
        "side",
    )
    assert result["files_changed"] == ["feature.txt"]
    assert confined.git("status", "--porcelain", cwd=side) == " M README.md\nA  staged.txt"


def test_edits_that_a_delegate_discards_can_be_restored(world):
    side = world.worktree()
    world.write(side / "README.md", "my edit\n")
    world.write(side / "notes.txt", "my notes\n")
    result = world.dispatch(
        bash("git reset -q --hard; git clean -qfd"), commit(), envelope(), cwd=side
    )
    saved = f"refs/qq/runs/{result['run_id']}/found-0"
    assert world.git("show", f"{saved}:README.md", f"{saved}:notes.txt") == "my edit\nmy notes"


def test_two_writers_never_share_a_worktree(world):
    side = world.worktree()
    world.script(Reply(delay=120))
    world.start("dispatch", "implementer", "First", cwd=side)
    wait_for(lambda: world.model.requests)
    second = world.dispatch(cwd=side)
    assert (second["outcome"], second["exit"]) == ("refused", 2)
    assert "Another writer" in second["reason"]


def test_a_writer_never_commits_on_the_default_branch(world):
    world.git("switch", "-qc", "other")
    world.git("worktree", "add", "-q", world.root / "main", "main")
    before = world.git("rev-parse", "main")
    result = world.dispatch(commit(), envelope(), cwd=world.root / "main")
    assert result["outcome"] == "succeeded"
    assert world.git("rev-parse", "main") == before


def test_a_detached_worktree_gets_a_branch(world):
    world.git("worktree", "add", "-q", "--detach", world.root / "loose")
    result = world.dispatch(commit(), envelope(), cwd=world.root / "loose")
    assert world.git("show", f"{result['branch']}:feature.txt") == "done"


@pytest.mark.parametrize("remote", [False, True])
def test_the_default_branch_may_be_trunk_with_no_origin_head(world, remote):
    world.repo = world.new_repo(world.root / "trunked", "trunk")
    world.gate(checks=["echo from trunk"])
    if remote:
        world.git("clone", "-q", "--bare", ".", world.root / "origin.git")
        world.git("remote", "add", "origin", world.root / "origin.git")
        world.git("fetch", "-q", "origin")
    world.git("switch", "-qc", "topic")
    world.gate(checks=["echo from topic"])
    result = world.dispatch(commit(), envelope())
    commands = [check["command"] for check in result["checks"]]
    assert commands == ["echo from trunk", "echo from topic"]  # a branch only adds to the gate


def test_eight_dispatches_at_once_each_get_their_own_branch(world):
    world.gate(setup=["touch ~/cached"], checks=["test -f feature.txt"])
    world.script(lambda asked: commit(content=asked.last.split()[-1]), envelope())
    running = [world.start("dispatch", "implementer", f"Write {n}", "--json") for n in range(8)]
    results = [world.finish(process).result for process in running]
    assert [result["outcome"] for result in results] == ["succeeded"] * 8, results
    assert [world.git("show", f"{r['branch']}:feature.txt") for r in results] == list("01234567")
    assert sum(span["name"] == "invoke_agent" for span in world.spans()) == 8


def test_paths_may_have_spaces_and_quotes(confined):
    confined.repo = confined.new_repo(confined.root / 'my "big" project\'s ü')
    confined.gate(setup=["true"], checks=["test -f 'a file.txt'"])
    env = {"XDG_STATE_HOME": str(confined.root / "the state")}
    assert confined.dispatch(commit("a file.txt"), envelope(), env=env)["outcome"] == "succeeded"


def test_submodules_are_there_for_the_delegate_and_the_checks(confined):
    library = confined.new_repo(confined.root / "library")
    confined.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", library, "libs/one")
    confined.gate(checks=["grep -q Shop libs/one/README.md", "test -f libs/one/new.txt"])
    library.rename(confined.root / "out of reach")
    inner = bash("cd libs/one && echo new > new.txt && git add -A && git commit -qm Inner")
    # Under Landstrip the outer repository sees the inner commit only in the next turn.
    result = confined.dispatch(inner, commit(), envelope(), commit(), envelope())
    assert (result["outcome"], result["files_changed"]) == (
        "succeeded",
        ["feature.txt", "libs/one"],
    )
    assert confined.git("log", "-1", "--format=%s", cwd=f"{result['worktree']}/libs/one") == "Inner"
    assert confined.git("status", "--porcelain", cwd=result["worktree"]) == ""
    assert not (confined.repo / "libs/one/new.txt").exists()
    assert "Change" in confined.shell("git -C libs/one log --format=%s", role="reviewer")


def test_git_lfs_files_are_real_inside_and_new_ones_are_imported(confined):
    need("git-lfs")
    confined.git("lfs", "install")
    confined.git("lfs", "track", "*.bin")
    confined.commit({"old.bin": "old content\n"})
    confined.gate(checks=["grep -q 'old content' old.bin", "grep -q 'old content' new.bin"])
    result = confined.dispatch(bash("cat old.bin old.bin > new.bin"), commit(), envelope())
    assert result["outcome"] == "succeeded", result
    assert "git-lfs" in confined.git("show", f"{result['branch']}:new.bin")
    confined.git("merge", "-q", result["branch"])
    assert (confined.repo / "new.bin").read_text() == "old content\n" * 2


def test_an_operator_who_signs_commits_can_dispatch(world):
    key = world.home / "signing-key"
    subprocess.run([need("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    for setting in (("commit.gpgsign", "true"), ("gpg.format", "ssh"), ("user.signingkey", key)):
        world.git("config", *setting)
    world.commit({"signed.txt": "x"})
    side = world.worktree()
    world.write(side / "README.md", "an edit to save first")
    result = world.dispatch(commit(), envelope(), cwd=side)
    assert result["outcome"] == "succeeded"
    assert world.git("log", "-1", "--format=%an <%ae>", "side") == "Operator <op@example.com>"


def test_a_shallow_clone_works(world):
    world.commit({"second.txt": "x"})
    world.git("clone", "-q", "--depth=1", f"file://{world.repo}", world.root / "shallow")
    result = world.dispatch(commit(), envelope(), cwd=world.root / "shallow")
    assert result["outcome"] == "succeeded"


@pytest.mark.parametrize("tracked", [True, False])
def test_a_symlinked_agents_md_is_readable_inside(confined, tracked):
    shared = confined.write(confined.home / "method" / "AGENTS.md", "Always agree scope first.")
    confined.write(confined.home / "method" / "private.txt", "not for delegates")
    (confined.repo / "AGENTS.md").symlink_to(shared)
    if tracked:
        confined.commit({})
    seen = confined.shell(f"cat AGENTS.md {shared.parent}/private.txt")
    assert ("agree scope first" in seen) == tracked and "not for delegates" not in seen
    assert "agree scope first" in "".join(confined.model.requests[0].texts("system", "developer"))


def test_an_agents_md_link_is_no_way_to_read_another_file(world):
    secret = world.write(world.home / ".ssh" / "id_ed25519", "PRIVATE KEY")
    (world.repo / "AGENTS.md").symlink_to(secret)
    world.commit({})
    world.shell("cat AGENTS.md")
    assert "PRIVATE KEY" not in str([request.body for request in world.model.requests])


def test_stashes_and_side_branches_are_kept(confined):
    work = "git switch -qc try; echo a > a.txt; git add -A; git commit -qm Try; git switch -q -"
    stash = "echo b > b.txt; git stash -qu"
    result = confined.dispatch(bash(f"{work}; {stash}"), commit(), envelope())
    assert result["files_changed"] == ["feature.txt"]
    kept = confined.git("for-each-ref", "--format=%(subject)", "refs/qq")
    assert "Try" in kept and "WIP on" in kept
    assert confined.git("stash", "list") == ""


def test_rewriting_the_operators_commits_is_turned_back(world):
    side = world.worktree()
    mine = world.commit({"mine.txt": "x"}, cwd=side)
    amend = bash("echo y > mine.txt; git commit -qa --amend -m Rewritten")
    result = world.dispatch(amend, envelope(), commit(), envelope(), cwd=side)
    assert "may not be rewritten" in world.model.requests[2].last
    assert result["outcome"] == "succeeded"
    assert world.git("rev-parse", "side^") == mine


def test_a_commit_the_operator_makes_meanwhile_is_not_overwritten(world):
    side = world.worktree()

    def interfere(_):
        world.git("commit", "-q", "--allow-empty", "-m", "The operator's", cwd=side)
        return envelope(status="failed")

    world.dispatch(commit(), interfere, cwd=side)
    assert world.git("log", "-1", "--format=%s", "side") == "The operator's"
    assert world.git("for-each-ref", "--format=%(subject)", "refs/qq") == "Add a feature"


def test_only_listed_ignored_files_reach_a_worktree(world):
    world.commit({".gitignore": ".env*\n", ".env": "A=1", ".env.production": "B=2"})
    assert ".env" not in world.shell("ls -a").split()
    world.configure(repositories={str(world.repo): {"copy": [".env"]}})
    world.gate(checks=["test -f .env -a ! -f .env.production"])
    result = world.dispatch(commit(), envelope())
    assert result["gate"] == "green"
    assert sorted(path.name for path in Path(result["worktree"]).glob(".env*")) == [".env"]


def test_inherited_git_variables_do_not_redirect_qq(world):
    other = world.new_repo(world.root / "other")
    env = {
        "GIT_DIR": f"{other}/.git",
        "GIT_INDEX_FILE": os.devnull,
        "GIT_COMMON_DIR": f"{other}/.git",
    }
    result = world.dispatch(commit(), envelope(), env=env)
    assert world.git("show", f"{result['branch']}:feature.txt") == "done"
    assert world.git("branch", "--list", "qq/*", cwd=other) == ""


def kept_subjects(world):
    return sorted(world.git("for-each-ref", "--format=%(subject)", "refs/qq").splitlines())


def test_the_operators_other_branches_and_tags_are_not_kept_as_the_delegates(world):
    world.git("switch", "-qc", "other")
    for number in range(3):
        world.commit({"other.txt": str(number)})
    world.git("tag", "-am", "Release", "v1", "HEAD~")
    world.git("switch", "-q", "main")
    tagged = bash("git commit -q --allow-empty -m Tagged; git tag v2; git reset -q --hard HEAD~")
    assert world.dispatch(tagged, commit(), envelope())["outcome"] == "succeeded"
    assert kept_subjects(world) == ["Tagged"]


@pytest.mark.parametrize(
    "leave", ["switch -q main", "checkout -q HEAD~", "checkout -q --orphan empty"]
)
def test_commits_reach_the_branch_when_a_turn_ends_elsewhere(world, leave):
    side = world.worktree()
    world.commit({"later.txt": "x"}, "The operator's")
    world.dispatch(commit(), bash(f"git {leave}"), envelope(status="failed"), cwd=side)
    assert world.git("log", "--format=%s", "side") == "Add a feature\nChange"


def test_a_delegate_that_ends_elsewhere_is_told_so(world):
    back = bash("git reset -q --hard")
    result = world.dispatch(commit(), bash("git switch -q main"), envelope(), back, envelope())
    assert "away from its branch" in world.model.requests[3].last
    assert (result["outcome"], result["files_changed"]) == ("succeeded", ["feature.txt"])


def test_work_on_a_new_branch_on_top_of_its_own_is_delivered(world):
    result = world.dispatch(bash("git switch -qc mine"), commit(), envelope())
    assert (result["outcome"], kept_subjects(world)) == ("succeeded", [])


def test_commits_are_imported_after_a_submodule_was_moved(bubblewrapped):
    world = bubblewrapped
    library = world.new_repo(world.root / "library")
    world.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", library, "libs/one")
    world.commit({})
    result = world.dispatch(commit(), bash("mv libs vendor"), envelope(status="blocked"))
    assert (result["outcome"], result["files_changed"]) == ("blocked", ["feature.txt"])
