"""What the operator had in a worktree is kept, and is not confused with the delegate's work."""

from qq.models.scripted import bash, envelope
from support.agents import grant_token
from support.world import commit

ONLY_MINE = bash("echo done > feature.txt; git add feature.txt; git commit -qm Add feature.txt")


def test_edits_inside_a_submodule_are_saved_and_are_not_the_delegates(world):
    local = ("-c", "protocol.file.allow=always", "submodule")
    world.git(*local, "add", "-q", world.new_repo(world.root / "library"), "one")
    world.commit({})
    side = world.worktree()
    world.git(*local, "update", "-q", "--init", cwd=side)
    world.write(side / "one/README.md", "mine")
    result = world.dispatch(ONLY_MINE, envelope(), cwd=side)
    assert (result["outcome"], result["uncommitted"]) == ("succeeded", ["one/README.md"])
    saved = f"refs/qq/runs/{result['run_id']}/found-0:README.md"
    assert world.git("show", saved, cwd=side / "one") == "mine"


def test_a_further_edit_to_a_dirty_file_is_the_delegates(world):
    side = world.worktree()
    world.write(side / "README.md", "mine\n")
    result = world.dispatch(ONLY_MINE, bash("echo more >> README.md"), envelope(), cwd=side)
    assert "Left uncommitted, so not delivered: README.md" in result["reason"]


def test_a_file_that_a_filter_cleans_is_not_uncommitted(confined):
    confined.git("config", "filter.strip.clean", "sed /OUTPUT/d")
    confined.commit({".gitattributes": "*.txt filter=strip\n"})
    result = confined.dispatch(commit(content="code\nOUTPUT"), envelope())
    assert (result["outcome"], result["uncommitted"]) == ("succeeded", [])


def test_a_committed_credential_is_reported_however_the_run_ends(world):
    grant_token(world)
    leak = bash("echo $SHOP_TOKEN > token.txt")
    result = world.dispatch(leak, commit(), envelope(status="blocked"))
    assert "credential" in result["warnings"][0] and "credential" in world.qq("runs", "show").out


def test_a_program_in_a_worktree_is_never_run_on_the_host(world):
    side, marker = world.worktree(), world.root / "ran"
    world.write(side / ".venv/bin/git", f"#!/bin/sh\ntouch {marker}").chmod(0o755)
    assert world.qq("runs", "list", env={"PATH": f"{side}/.venv/bin:{world.env['PATH']}"}).code == 0
    assert not marker.exists()


def test_a_granted_token_cannot_be_committed_but_a_granted_address_can(world):
    env = {"NPM_TOKEN": "npm-dummy-0123456789abcdef", "DB_URL": "postgres://localhost/shop_test"}
    world.configure(roles={"implementer": {"env": list(env)}})
    for name, outcome in (("DB_URL", "succeeded"), ("NPM_TOKEN", "exhausted")):
        result = world.dispatch(bash(f"echo ${name} > settings"), commit(), envelope(), env=env)
        assert result["outcome"] == outcome
