"""Delivering from a fork."""

import pytest

from qq.core.errors import QQError
from qq.core.git import repository
from qq.delivery import forks
from support.delivery import deliver, prepare
from support.world import wait_for


def test_a_change_starts_at_the_parent_and_its_pull_request_goes_there(world, gitea):
    parent = gitea.host(prepare(world))
    user = parent.reviewer(writer=False)
    fork = parent.call("POST", "/forks", user, name=f"fork-{next(gitea.numbers)}")
    newer = world.commit({"newer.txt": "x"})
    world.git("push", "-q")
    world.git("reset", "-q", "--hard", "HEAD~")
    world.git("remote", "rename", "origin", "upstream")
    world.git("remote", "add", "origin", fork["clone_url"])
    world.git("update-ref", "refs/remotes/upstream/main", "HEAD")
    world.git("config", "qq.upstream", "upstream")
    token = world.env["GITEA_TOKEN"] = gitea.token(user)
    helper = f"!printf 'username={user}\\npassword={token}\\n' #"
    world.git("config", "--global", f"credential.{gitea.url}.helper", helper)

    result = deliver(world)
    assert result["outcome"] == "succeeded", result
    world.git("merge-base", "--is-ancestor", newer, result["commit"])
    [pull] = parent.pulls()
    assert pull["head"]["repo"]["id"] == fork["id"]
    parent.merge(1, "squash")
    wait_for(lambda: parent.pulls()[0]["merged"])
    landed = world.qq("change", "land", "T-1")
    assert landed.code == 0 and (world.repo / "feature.txt").exists(), landed


def test_without_the_setting_a_stale_base_is_named(inside):
    base = inside.git("rev-parse", "HEAD")
    assert forks.why_stale(repository.locate()[0], base) is None
    inside.git("update-ref", "refs/remotes/upstream/main", inside.commit({"newer.txt": "x"}))
    assert "1 commit behind upstream/main" in forks.why_stale(repository.locate()[0], base)
    inside.git("config", "qq.upstream", "mistyped")
    with pytest.raises(QQError, match="not a remote"):
        repository.locate()[0].default_tip()
