"""People's requests on a pull request, from the comment to the reply."""

import re
import shutil

import pytest

from qq.delivery.steps.conversation import answer_in
from qq.forges.conversation import Remark, User, gather, marked
from qq.models.scripted import envelope
from support.delivery import APPROVE, agents, ci, deliver, prepare, prompts, review_orders, standing
from support.world import commit

UNMET = envelope("No.", findings=[{"severity": "blocking", "title": "It is not in docs/"}])


def test_a_request_is_reviewed_answered_and_waited_on(world, gitea):
    hosted = gitea.host(prepare(world, ci_grace="3s"))

    def answer(request):
        tag = re.search(r"\[comment-\d+\]", "".join(request.texts("user")))[0]
        return envelope(f"Moved it.\n{tag} Because `done` is the word, @maintainer.")

    unrelated = commit(content="other"), envelope()
    moved = commit("docs.txt"), answer
    agents(world, commit(), envelope(), *unrelated, *moved, reviews=(APPROVE, UNMET, APPROVE))
    deliver(world, on=ci(hosted, "success"))
    hosted.review(1, "Do not merge: this must go in docs/")
    hosted.comment(1, "Why this word?", "feature.txt", 1)
    hosted.say(1, "Lunch?")

    result = deliver(world, on=ci(hosted, "success"))
    assert (result["outcome"], result["next"]) == ("blocked", "qq deliver T-1"), result
    assert "waits for maintainer" in result["reason"] == standing(world)[2]
    assert "+done" in prompts(world)[1] and "Lunch" not in prompts(world)[1]
    assert all("must go in docs/" in order for order in review_orders(world)[1:])
    (line, in_thread), (_, in_general) = hosted.posts(1)
    assert line == 1 and "Because `done`" in in_thread and "@maintainer" not in in_thread
    assert "Moved it." in in_general and result["commit"] in in_general

    hosted.review(1, "", approve=True)
    result = deliver(world)
    assert result["outcome"] == "succeeded" and "left 1 comment alone" in str(result["attention"])
    assert (len(hosted.posts(1)), len(prompts(world))) == (2, 3)


def test_an_answer_in_words_is_reviewed_too(world, github):
    hosted = github.host(prepare(world, ci_grace="3s"))
    hosted.forbidden.add("checks/list-for-ref")
    agents(world, commit(), envelope(), envelope("It is safe."), envelope("There too."))
    deliver(world, on=ci(hosted, "success"))
    hosted.review_own(1, "Is this safe?")
    assert "1 new request" in world.qq("status", "--refresh", "--json").out
    result = deliver(world)
    assert result["outcome"] == "succeeded"
    assert "cannot read checks by apps" in str(result["attention"])
    assert "Is this safe?" in review_orders(world)[1]
    [(_, reply)] = hosted.posts(1)
    assert "It is safe." in reply and "changed nothing" in reply

    hosted.reviews[1][0]["body"] = "Is this safe on Windows?"
    assert "1 new request" in world.qq("status", "--refresh", "--json").out
    assert deliver(world)["outcome"] == "succeeded"
    assert "on Windows" in prompts(world)[2] and "There too." in hosted.posts(1)[1][1]


def test_another_machine_takes_over_only_the_requests_that_have_no_reply(world, github):
    hosted = github.host(prepare(world, ci_grace="3s"))
    agents(world, commit(), envelope(), envelope("It is safe."))
    deliver(world, on=ci(hosted, "success"))
    hosted.review_own(1, "Is this safe?")
    made = deliver(world)
    world.git("worktree", "remove", "--force", made["worktree"])
    world.git("branch", "-D", made["branch"])
    shutil.rmtree(world.state / "repos")
    assert "no open pull request with a request" in world.qq("change", "adopt", "T-1").err

    hosted.comment(1, "Why this word?", "feature.txt", 1)
    assert world.qq("change", "adopt", "T-1").code == 0
    agents(world, envelope("It is the usual one."))
    result = deliver(world, on=ci(hosted, "success"))
    assert (result["outcome"], result["attempts"]) == ("succeeded", 1), result
    assert result["gate"] == "green" and result["proof"]
    [order] = prompts(world)
    assert "Why this word?" in order and "Is this safe?" not in order
    assert "Why this word?" in review_orders(world)[-1]
    assert len(hosted.posts(1)) == 2 and "the usual one" in dict(hosted.posts(1))[1]


def test_only_the_last_line_of_a_writers_reply_says_what_was_answered():
    def post(login, key, after=""):
        return Remark(1, marked(f"<!-- answers {key} -->{after}"), User(login))

    remarks = [
        post("operator", "a 1,b 2"),
        post("stranger", "c 3"),
        post("operator", "d 4", "\n```"),
    ]
    said = gather(reviews=[], in_threads=[], remarks=remarks, trusts="operator".__eq__)
    assert said.replied == ["a 1", "b 2"]


@pytest.mark.parametrize(
    ("summary", "answer"),
    [
        ("Done.", "Done."),
        ("Done.\n[review-2] Not this.", "Done."),
        ("Done.\n- **[comment-1]**: Yes,\nquite.\n[review-2] No.", "Yes,\nquite."),
    ],
)
def test_each_thread_gets_its_own_answer(summary, answer):
    assert answer_in(summary, ["comment-1"]) == answer
