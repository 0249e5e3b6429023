"""Repositories as people have them: each delivers, or is refused before a model is asked."""

import shutil

import pytest

from qq.core import config
from qq.core.errors import QQError
from qq.core.git import partial_clone, repository
from qq.models.scripted import bash, envelope
from qq.tasks.backlog import writing
from support.backlog import write_task
from support.delivery import agents, deliver, prepare, prompts
from support.world import commit


def clone(world, *flags, to="clone"):
    world.git("config", "uploadpack.allowFilter", "true")
    world.git("clone", "-q", *flags, f"file://{world.repo}", world.root / to)
    return world.root / to


def bare_layout(world, git_folder=".bare"):
    bare = clone(world, "--bare", to=f"project/{git_folder}")
    world.git("worktree", "add", "-q", "../main", "main", cwd=bare)
    return bare


def test_a_sparse_blobless_clone_is_checked_on_all_of_its_files(world):
    world.commit({"elsewhere/price.txt": "9\n"})
    prepare(world, checks=["test -f feature.txt && grep 9 elsewhere/price.txt"])
    world.repo = clone(world, "--sparse", "--filter=blob:none")
    result = deliver(world)
    assert (result["outcome"], result["attempts"]) == ("succeeded", 1)
    assert not (world.repo / "elsewhere").exists()


def test_a_treeless_clone_gets_one_commits_files_and_no_history(inside):
    inside.commit({"a/b/c.txt": "old"})
    inside.commit({"a/b/c.txt": "new"})
    old, new = inside.git("rev-parse", "HEAD^:a/b/c.txt", "HEAD:a/b/c.txt").split()
    _, checkout = repository.locate(clone(inside, "--no-checkout", "--filter=tree:0"))
    partial_clone.fetch_files(checkout, "HEAD")
    here = checkout.text("cat-file", "--batch-all-objects", "--batch-check")
    assert new in here and old not in here


def test_a_partial_clone_whose_remote_is_gone_is_refused(world):
    world.commit({"elsewhere/price.txt": "9\n"})
    partial = clone(world, "--sparse", "--filter=blob:none")
    shutil.rmtree(world.repo)
    result = world.dispatch(commit(), envelope(), cwd=partial)
    assert "partial clone could not get" in result["reason"]
    assert not world.model.requests


@pytest.mark.parametrize("git_folder", [".bare", ".git"])
def test_a_bare_repositorys_primary_checkout_is_the_default_branchs(inside, git_folder):
    bare = bare_layout(inside, git_folder)
    main, side = bare.parent / "main", bare.parent / "a-side"
    inside.git("worktree", "add", "-q", side, cwd=bare)
    repo, _ = repository.locate(side)
    assert (repo.primary, repo.name) == (main, "project")
    assert [checkout.tree for checkout in repo.checkouts()] == [main, side]
    assert repo.checkout_at(main).dirty_files() == []

    inside.git("switch", "-qc", "other", cwd=main)
    repo, _ = repository.locate(side)
    for key in (main, bare):
        inside.configure(repositories={str(key): {"forge": "none"}})
        assert config.operator_config().repository(repo).forge == "none"
    with pytest.raises(QQError, match="git worktree add PATH main"):
        writing.create(repo, "A Task")
    assert not (bare / "backlog").exists()


def test_a_bare_sha256_repository_delivers_lands_and_retires(world):
    shutil.rmtree(world.repo / ".git")
    world.git("init", "-q", "-b", "main", "--object-format=sha256")
    world.gate(checks=["test -f feature.txt"])
    bare = bare_layout(world)
    world.git("remote", "remove", "origin", cwd=bare)
    world.repo = bare.parent / "main"
    write_task(world, "T-1", "Add a feature", criteria=["It exists"], description="Please.")
    world.git("add", "-A")
    world.git("commit", "-qm", "Plan")
    agents(world)
    result = deliver(world)
    assert result["outcome"] == "succeeded", result
    world.git("merge", "-q", result["branch"])
    assert world.qq("change", "retire", "T-1").code == 0
    assert world.git("branch", "--format=%(refname:short)") == "main"


def test_encrypted_files_stay_encrypted_and_take_no_plain_text(world):
    key = world.write(".git/git-crypt/keys/default", "made up")
    seal = world.program("seal", f"test -f '{key}' && tr a-z n-za-m")
    for setting, value in {"clean": seal, "smudge": seal, "required": "true"}.items():
        world.git("config", f"filter.git-crypt.{setting}", value)
    world.commit({".gitattributes": "vault/** filter=git-crypt\n", "vault/note": "hello\n"})
    prepare(world, checks=["grep uryyb vault/note feature.txt"])
    agents(
        world,
        commit("vault/new", "plain"),
        envelope(),
        bash(
            "git reset -q --hard HEAD^; cp vault/note feature.txt; git add -A; git commit -qm Add"
        ),
        envelope("Left the vault alone."),
    )
    result = deliver(world)
    assert (result["outcome"], result["attempts"]) == ("succeeded", 2), result
    assert "vault/new, which the repository keeps encrypted" in prompts(world)[1]
    assert world.git("show", f"{result['branch']}:feature.txt") == "uryyb"


def test_a_required_filter_that_fails_in_the_sandbox_is_refused(world):
    tool = world.program("strip", "cat")  # on no PATH, and so hidden from the sandbox
    for setting, value in {"clean": tool, "smudge": "cat", "required": "true"}.items():
        world.git("config", f"filter.strip.{setting}", value)
    world.commit({".gitattributes": "*.ipynb filter=strip\n", "a note.ipynb": "{}\n"})
    result = world.dispatch(commit(), envelope())
    assert "'strip' fails in the sandbox, on a note.ipynb" in result["reason"]
    assert not world.model.requests
