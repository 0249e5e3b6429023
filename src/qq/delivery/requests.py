"""What a Change knows of people's requests on its pull request. It is pure."""

from qq.core.text import count, listing
from qq.delivery.change import Change
from qq.delivery.facts import CiSeen, ConversationSeen, Replied, SentBack
from qq.dispatch.problems import Problem
from qq.forges.base import Comment, Conversation


def subject(change: Change, comment: Comment) -> str:
    """Returns a request's name, which changes with its words: an edit is a new request."""
    by_id = f"comment {comment.id}"
    for sent in change.every(SentBack):
        # Format 1 did not record the words that were answered.
        if any(by_id in problem.subjects for problem in sent.problems):
            return by_id
    return f"comment {comment.key}"


def seen(change: Change, said: Conversation) -> ConversationSeen:
    return ConversationSeen(
        requests=tuple(subject(change, comment) for comment in said.requests),
        waiting_for=tuple(said.waiting_for),
        left_alone=said.left_alone,
        unseen=tuple(said.unseen),
    )


def carried_by(sent: SentBack) -> list[Problem]:
    return [problem for problem in sent.problems if problem.kind == "comment"]


def owed_a_reply(change: Change) -> dict[str, str]:
    """Returns the commit at which each request was sent back, if it has had no reply since."""
    owed: dict[str, str] = {}
    for fact in change.facts:
        if isinstance(fact, SentBack):
            for problem in carried_by(fact):
                owed |= dict.fromkeys(problem.subjects, fact.commit)
        elif isinstance(fact, Replied):
            for answered in fact.subjects:
                owed.pop(answered, None)
    return owed


def for_reviewer(change: Change, answer: str) -> str:
    """Returns the end of a reviewer's order. `answer` is the implementer's summary, fenced."""
    asked = []
    for sent in change.every(SentBack):
        asked += [problem.evidence for problem in carried_by(sent)]
    if not asked:
        return ""
    duty = (
        "These went to the implementer, oldest first. Check each against the change. A request "
        "that is neither met, nor withdrawn by a later one, nor a question that has been "
        "answered, is a blocking finding."
    )
    heading = "## Requests by people on the pull request"
    parts = [
        "",
        heading,
        duty,
        *dict.fromkeys(asked),
        "The implementer's unverified answer:",
        answer,
    ]
    return "\n\n".join(parts)


def not_read(change: Change) -> list[str]:
    """Returns a sentence for each kind of thing on the pull request that qq did not act on."""
    said = change.latest(ConversationSeen) or ConversationSeen()
    ci = change.latest(CiSeen)
    checks = ci.checks if ci else ()
    sentences = []
    if skipped := [check.name for check in checks if check.state == "skipped"]:
        sentences.append(f"CI skipped {listing(skipped)}.")
    if ignored := [check.name for check in checks if check.state == "ignored"]:
        sentences.append(f"These did not pass, and need not: {listing(ignored)}.")
    if unseen := [*(ci.unseen if ci else ()), *said.unseen]:
        sentences.append(f"The token cannot read {' or '.join(unseen)}.")
    if said.left_alone:
        left = count(said.left_alone, "comment")
        sentences.append(f"qq left {left} alone: it acts on writers' reviews and on `/qq`.")
    return sentences
