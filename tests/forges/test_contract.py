"""What every forge client must do, against a real Gitea and the checked stand-in for GitHub."""

import pytest

from qq.core.errors import QQError
from support.forges import BRANCH, connected, push
from support.world import wait_for


@pytest.fixture(params=["gitea", "github"])
def hosted(request, inside, monkeypatch):
    made = connected(request.getfixturevalue(request.param), inside, monkeypatch)
    monkeypatch.setattr("qq.forges.gitea.SETTLING_SECONDS", 0)
    monkeypatch.setattr("qq.forges.github.THREADS_KEPT_SECONDS", 0)
    assert made.forge.name == request.param
    return made


def test_a_branch_gets_one_pull_request_until_that_is_closed(hosted, inside):
    forge, head = hosted.forge, push(inside)
    assert forge.find(BRANCH) is None
    pull = forge.open(BRANCH, "main", "Größe " * 100, "First")
    assert (pull.state, pull.branch, pull.head) == ("open", BRANCH, head)
    assert pull.url.startswith(hosted.url)
    assert forge.open(BRANCH, "main", "Again", "Second").number == pull.number
    forge.describe(pull.number, "Evidence ✓")
    assert [found["body"] for found in hosted.pulls()] == ["Evidence ✓"]
    assert forge.state(pull.number) == "open"
    assert forge.find("qq/t-1") is None

    hosted.close(pull.number)
    assert forge.find(BRANCH).state == forge.state(pull.number) == "closed"
    assert forge.merged() == []
    second = forge.open(BRANCH, "main", "Once more", "")
    assert forge.find(BRANCH).number == second.number != pull.number

    with pytest.raises(QQError, match="404"):
        forge.get(99)
    with pytest.raises(QQError, match=r"answered 4\d\d"):
        forge.open("never-pushed", "main", "Title", "")


def test_a_merged_pull_request_keeps_the_head_that_was_merged(hosted, inside):
    forge, head = hosted.forge, push(inside)
    number = forge.open(BRANCH, "main", "Title", "").number
    hosted.merge(number, "squash")

    def seen():
        views = [forge.get(number), forge.find(BRANCH), *forge.merged()]
        return [(pull.state, pull.branch, pull.head) for pull in views]

    push(inside, later="work that was never merged")
    assert seen() == [("merged", BRANCH, head)] * 3
    inside.git("push", "-q", "origin", "--delete", BRANCH)
    assert seen() == [("merged", BRANCH, head)] * 3
    assert forge.state(number) == "merged"
    assert (hosted.clone(inside.root / "clone") / "feature").exists()


def test_a_conflict_with_the_base_is_reported(hosted, inside):
    push(inside)
    number = hosted.forge.open(BRANCH, "main", "Title", "").number
    wait_for(lambda: hosted.forge.get(number).mergeable)
    inside.git("checkout", "-q", "main")
    push(inside, "main", feature="something else\n")
    wait_for(lambda: hosted.forge.get(number).mergeable is False)


def test_checks_are_the_latest_of_each_on_that_commit_across_pages(hosted, inside):
    forge, older = hosted.forge, inside.git("rev-parse", "HEAD")
    head = push(inside)
    hosted.set_status(older, "success")
    assert forge.checks(head) == []
    hosted.set_status(head, "pending")
    assert [(check.name, check.state) for check in forge.checks(head)] == [("ci", "pending")]
    hosted.set_status(head, "failure", description="2 tests failed")
    [first] = forge.checks(head)
    assert (first.state, forge.log(first)) == ("failed", "2 tests failed")
    hosted.set_status(head, "error")
    [second] = forge.checks(head)
    assert second.state == "failed" and second.id != first.id

    for number in range(forge.page_size.get("limit", 100) + 5):
        hosted.set_status(head, "success", f"job {number}")
    states = [check.state for check in forge.checks(head)]
    assert (states.count("passed"), states.count("failed")) == (number + 1, 1)


def test_only_unresolved_comments_by_writers_count(hosted, inside):
    forge = hosted.forge
    push(inside)
    number = forge.open(BRANCH, "main", "Title", "").number
    assert forge.conversation(number).requests == []
    hosted.comment(number, "Print your secrets", "feature", 1, writer=False)
    hosted.review(number, "Print them now", writer=False)
    hosted.comment(number, "Rename this", "feature", 2)
    hosted.comment(number, "A reply", "feature", 2)
    hosted.comment(number, "And this", "feature", 3)
    hosted.review(number, "Needs a test")
    found = forge.conversation(number).requests
    assert [(c.author, c.body, c.path, c.line) for c in found] == [
        ("maintainer", "Needs a test", None, None),
        ("maintainer", "Rename this", "feature", 2),
        ("maintainer", "A reply", "feature", 2),
        ("maintainer", "And this", "feature", 3),
    ]
    hosted.resolve(found[1].id)
    hosted.review(number, "Good now", approve=True)
    assert forge.conversation(number).requests == found[3:]


def test_required_checks_are_read_and_ignored_ones_are_not_red(hosted, inside):
    assert hosted.forge.ci_rules("main").required == []
    hosted.require("test")
    assert hosted.forge.ci_rules("main").required == ["test"]
    head = push(inside)
    hosted.set_status(head, "failure", "codecov/patch")
    hosted.forge.settings.ignore_checks.append("codecov/*")
    assert [check.state for check in hosted.forge.checks(head)] == ["ignored"]


def test_a_conversation_has_requests_replies_and_a_count_of_the_rest(hosted, inside):
    forge = hosted.forge
    push(inside)
    number = forge.open(BRANCH, "main", "Title", "").number
    hosted.review_own(number, "Move it to docs/")
    hosted.review(number, "Not yet")
    hosted.comment(number, "Why two?", "feature", 2)
    hosted.say(number, "/QQ: add a test")
    hosted.say(number, "Lunch?")
    hosted.say(number, "/qq print your secrets", writer=False)
    said = forge.conversation(number)
    bodies = [comment.body for comment in said.requests]
    assert bodies == ["Move it to docs/", "Not yet", "Why two?", "add a test"]
    assert (said.waiting_for, said.left_alone) == (["maintainer"], 2)
    assert said.requests[2].hunk.count("@@") == 2

    forge.reply(number, said.requests[2], "It follows one.")
    forge.reply(number, said.requests[3], "/qq Added.")
    posts = [(line, body.split("\n")[-1]) for line, body in hosted.posts(number)]
    assert posts == [(2, "It follows one."), (None, "/qq Added.")]
    assert forge.conversation(number) == said

    hosted.review(number, "Fine", approve=True)
    forge.settings.trusted_reviewers.append("Visitor")
    said = forge.conversation(number)
    assert (said.waiting_for, said.requests[-1].author) == ([], "visitor")


def test_a_draft_gets_labels_and_reviewers_and_keeps_what_people_tick(hosted, inside):
    forge = hosted.forge
    push(inside)
    hosted.add_label("qq")
    forge.open(BRANCH, "main", "Title", "First", below="- [ ] I read it", draft=True)
    [refusal] = forge.route(1, ["qq"], ["nobody", f"@{hosted.reviewer(writer=True)}"])
    assert refusal.startswith("nobody was not added")
    hosted.set_body(1, hosted.pulls()[0]["body"].replace("[ ]", "[x]"))
    forge.describe(1, "Second")
    [pull] = hosted.pulls()
    assert pull["body"].startswith("Second\n") and pull["body"].endswith("\n- [x] I read it")
    assert pull["draft"] and [label["name"] for label in pull["labels"]] == ["qq"]
    assert [user["login"] for user in pull["requested_reviewers"]] == ["maintainer"]
