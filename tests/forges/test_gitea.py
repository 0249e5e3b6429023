from pathlib import Path

import pytest

from qq import forges
from qq.core.errors import QQError
from qq.core.git import repository
from qq.forges import access, transport, workflows
from qq.forges import gitea as client
from support.forges import BRANCH, connected, push
from support.world import wait_for

WORKFLOW = "on: push\njobs:\n  test:\n    runs-on: linux\n    steps:\n      - run: pytest\n"


@pytest.fixture
def hosted(gitea, inside, monkeypatch):
    return connected(gitea, inside, monkeypatch)


def test_a_failed_actions_job_gives_its_log(hosted, inside):
    head = push(inside, **{".gitea/workflows/ci.yml": WORKFLOW})
    hosted.fail_job("collected 2 items\n\x1b[31mFAILED\x1b[0m test_größe")
    [check] = wait_for(lambda: [c for c in hosted.forge.checks(head) if c.state == "failed"])
    assert hosted.forge.log(check) == "collected 2 items\nFAILED test_größe\n"
    proposal = workflows.Proposal(BRANCH, "main", frozenset())
    rules = hosted.forge.ci_rules("main")
    [workflow] = workflows.started_by(proposal, repository.locate()[0].git, head, rules)
    assert workflow.made(check)


def test_a_writer_who_is_no_admin_can_tell_writers_from_readers(hosted, inside, monkeypatch):
    push(inside)
    number = hosted.forge.open(BRANCH, "main", "Title", "").number
    hosted.comment(number, "From a reader", "feature", 1, writer=False)
    hosted.comment(number, "From a writer", "feature", 2)
    monkeypatch.setenv("GITEA_TOKEN", hosted.server.token("colleague"))
    hosted.call("PUT", "/collaborators/colleague", permission="write")
    found = forges.connect(repository.locate()[0]).conversation(number).requests
    assert [comment.body for comment in found] == ["From a writer"]


def test_a_conflict_is_believed_only_once_it_has_lasted(hosted, inside, monkeypatch):
    push(inside)
    inside.git("checkout", "-q", "main")
    push(inside, "main", feature="something else\n")
    monkeypatch.setattr(client, "SETTLING_SECONDS", 3600)
    number = hosted.forge.open(BRANCH, "main", "Title", "").number
    assert hosted.forge.get(number).mergeable is None
    monkeypatch.setattr(client, "SETTLING_SECONDS", 0)
    assert hosted.forge.get(number).mergeable is False


def test_without_a_variable_the_credential_comes_from_git(hosted, inside, monkeypatch):
    def merged():
        return forges.connect(repository.locate()[0]).merged()

    token = inside.env["GITEA_TOKEN"]
    monkeypatch.delenv("GITEA_TOKEN")
    assert merged() == []
    inside.git("config", "--global", "--remove-section", f"credential.{hosted.server.url}")
    asked = inside.root / "asked"
    monkeypatch.setenv("SSH_ASKPASS", str(inside.program("askpass", f"touch {asked}")))
    with pytest.raises(QQError, match=r"No token .* set GITEA_TOKEN"):
        merged()
    assert not asked.exists()
    inside.git("remote", "set-url", "origin", hosted.url.replace("//", f"//operator:{token}@"))
    assert merged() == []
    inside.git("remote", "set-url", "origin", hosted.url.replace("//", "//operator:wrong-secret@"))
    with pytest.raises(QQError, match="401") as raised:
        merged()
    assert "wrong-secret" not in str(raised.value)


def test_a_renamed_repository_still_works_through_its_old_remote(hosted, inside):
    push(inside)
    hosted.call("PATCH", "", name=f"renamed-{hosted.url.rpartition('/')[2]}")
    number = hosted.forge.open(BRANCH, "main", "Title", "").number
    hosted.forge.describe(number, "Evidence")
    assert hosted.forge.find(BRANCH).number == number


def test_the_token_stands_in_where_git_has_no_login_and_is_not_stored(hosted, inside, monkeypatch):
    inside.git("config", "--global", f"credential.{hosted.server.url}.helper", "store")
    repo = repository.locate()[0]
    assert access.prove(repo, hosted.forge) == []
    transport.write(repo, hosted.forge, "push", "origin", "HEAD:refs/heads/pushed")
    assert {branch["name"] for branch in hosted.call("GET", "/branches")} == {"main", "pushed"}
    head = inside.git("rev-parse", "HEAD")
    assert transport.tips(repo, "pushed", "absent") == {"pushed": head}
    inside.git("update-ref", "-d", "refs/remotes/origin/pushed")
    transport.fetch(repo, "pushed")
    assert repo.remote_tip("pushed") == head
    assert not Path(inside.env["HOME"], ".git-credentials").exists()
    monkeypatch.setenv("GITEA_TOKEN", hosted.server.token(hosted.reviewer(writer=False)))
    with pytest.raises(QQError, match="cannot push"):
        access.prove(repo, forges.connect(repo))
