"""People's requests on the pull request: passed to the implementer, and answered."""

import re
from functools import partial

from qq.core.errors import Outcome, QQError
from qq.core.text import clip, count, fenced
from qq.delivery import next_step, orders, prose, requests
from qq.delivery.change import Change
from qq.delivery.context import Delivery
from qq.delivery.facts import Replied
from qq.delivery.observed import Observed
from qq.dispatch.problems import Problem
from qq.forges.base import Comment
from qq.forges.conversation import answering

_LONGEST_QUOTE = 8000
_HOW_TO_ANSWER = (
    "To the implementer: answer each of these in your summary, in a paragraph that starts with "
    "its tag, such as [{id}]. qq posts that paragraph as the reply."
)
_TAG = re.compile(r"^[ \t*`-]*\[((?:comment|review|remark)-\d+)\][*`:]*", re.MULTILINE)


def catch_up(work: Delivery, observed: Observed) -> tuple[Problem, ...]:
    """Replies to the requests that the implementer has had, and returns those that it has not."""
    pull = work.change.pull_request
    assert work.forge and pull
    said = work.forge.conversation(pull.number)
    work.record(requests.seen(work.change, said))
    subject = partial(requests.subject, work.change)
    answered = next_step.answered(work.change, observed)
    _reply(work, observed, [one for one in said.requests if subject(one) in answered])
    new = [comment for comment in said.requests if subject(comment) not in answered]
    return (problem_of(work.change, new),) if new else ()


def problem_of(change: Change, new: list[Comment]) -> Problem:
    """Returns requests as the implementer gets them."""
    return Problem(
        kind="comment",
        headline=f"The pull request has {count(len(new), 'unresolved review comment')}.",
        evidence="\n\n".join([*map(_quote, new), _HOW_TO_ANSWER.format(id=new[0].id)]),
        subjects=tuple(requests.subject(change, comment) for comment in new),
    )


def _quote(comment: Comment) -> str:
    place = f" on {comment.path}:{comment.line or ''}".rstrip(":") if comment.path else ""
    lines = [f"[{comment.id}] {comment.author}{place}:"]
    lines.append(fenced(clip(comment.body, _LONGEST_QUOTE)))
    if comment.hunk:
        lines += ["It is about the end of this hunk:", fenced(clip(comment.hunk, 2000))]
    return "\n".join(lines)


def _reply(work: Delivery, observed: Observed, answered: list[Comment]) -> None:
    """Posts once in each thread. A forge that refuses the post does not end the delivery."""
    pull = work.change.pull_request
    assert work.forge and pull
    subject = partial(requests.subject, work.change)
    owed = requests.owed_a_reply(work.change)
    threads: dict[str, list[Comment]] = {}
    for comment in answered:
        if subject(comment) in owed:
            threads.setdefault(comment.thread or comment.id, []).append(comment)
    for comments in threads.values():
        subjects = tuple(map(subject, comments))
        body = _answer(work, observed, comments, asked_at=owed[subjects[-1]])
        try:
            work.forge.reply(pull.number, comments[-1], body)
        except QQError as error:
            if error.outcome is not Outcome.FAILED:
                raise
            work.tell(f"could not reply to {comments[-1].author}: {error}")
        else:
            work.record(Replied(subjects))


def _answer(work: Delivery, observed: Observed, comments: list[Comment], asked_at: str) -> str:
    run = next_step.implementer(work.change, observed)
    summary = orders.summary(run) if run else ""
    words = answer_in(summary, [comment.id for comment in comments])
    parts = []
    if not comments[-1].thread:
        parts.append(f"> {prose.inert(comments[-1].body, 300)}")
    parts.append(prose.rendered(words))
    if observed.head == asked_at:
        parts.append("qq: the implementer changed nothing for this.")
    else:
        parts.append(f"qq: checked and reviewed with this request at {observed.head}.")
    parts.append(answering(comments))
    return "\n\n".join(filter(None, parts))


def answer_in(summary: str, ids: list[str]) -> str:
    """Returns what a summary says under the tags `ids`, or else what it says under none."""
    untagged, *rest = _TAG.split(summary)
    tagged = zip(rest[::2], rest[1::2], strict=True)
    answers = [text.strip() for id, text in tagged if id in ids]
    return "\n\n".join(answers) or untagged.strip()
