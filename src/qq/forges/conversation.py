"""Which of the things said on a pull request are requests to qq."""

import re
from collections.abc import Callable, Iterable
from functools import cache
from itertools import chain

from msgspec import Struct

from qq.forges.base import Comment, Conversation

# qq posts under the operator's name, so only this tells its posts from theirs.
_OWN_MARK = "<!-- qq -->"
_ANSWERS = re.compile(r"<!-- answers ([\w ,-]+) -->\s*\Z")  # last, so that no quoted text holds it
_COMMAND = re.compile(r"\s*/qq(?![\w/-])[\s:,]*", re.IGNORECASE)
_INSIDERS = ("OWNER", "MEMBER", "COLLABORATOR")
_REQUESTS_CHANGES = ("CHANGES_REQUESTED", "REQUEST_CHANGES")


class User(Struct):
    login: str


class Review(Struct):
    id: int
    state: str
    body: str
    user: User | None = None
    dismissed: bool = False
    comments_count: int = 0
    author_association: str = ""  # GitHub's


class Remark(Struct):
    """A plain comment, on an issue or in a pull request's main conversation."""

    id: int
    body: str = ""
    user: User | None = None
    created_at: str = ""


def marked(body: str) -> str:
    """Returns `body` as a post of qq's own."""
    return f"{_OWN_MARK}\n\n{body}"


def is_own(body: str) -> bool:
    return body.lstrip().startswith(_OWN_MARK)


def answering(requests: Iterable[Comment]) -> str:
    """Returns the hidden last line of a reply, by which any qq knows what has been answered."""
    return f"<!-- answers {','.join(request.key for request in requests)} -->"


def command(body: str) -> str | None:
    """Returns the text after a leading `/qq`, or None if the comment does not start so."""
    if found := _COMMAND.match(body):
        return body[found.end() :]
    return None


def gather(
    *,
    reviews: Iterable[Review],
    in_threads: Iterable[Comment],
    remarks: list[Remark] | None,
    trusts: Callable[[str], bool],
    writers_unknown: bool = False,
) -> Conversation:
    """`in_threads` are the unresolved line comments. `remarks` is None if they cannot be read.

    With `writers_unknown`, an insider's request for changes stands too. An insider may be only a
    reader, so their words still reach no delegate.
    """
    trusts = cache(trusts)
    found = Conversation()
    submitted = sorted((review for review in reviews if review.state != "PENDING"), key=_id)
    in_threads = list(in_threads)
    found.replied = _replied([*submitted, *(remarks or [])], in_threads, trusts)
    addressed, objectors = _standing(submitted)
    addressed += in_threads
    plain = [(f"remark-{remark.id}", remark.user, remark.body) for remark in remarks or []]
    for review in submitted:
        if review.state == "APPROVED":
            plain.append((f"review-{review.id}", review.user, review.body))
    for id, user, body in plain:
        asked = command(body)
        if user and asked:
            addressed.append(Comment(id, user.login, asked))
        elif body.strip() and not is_own(body):
            found.left_alone += 1
    for comment in addressed:
        if is_own(comment.body):
            continue
        if trusts(comment.author):
            found.requests.append(comment)
        else:
            found.left_alone += 1
    insiders = set()
    for review in submitted:
        if writers_unknown and review.user and review.author_association in _INSIDERS:
            insiders.add(review.user.login)
    found.waiting_for = sorted(login for login in objectors if login in insiders or trusts(login))
    if remarks is None:
        found.unseen.append("conversation comments")
    return found


def _replied(
    posts: list[Review | Remark], in_threads: list[Comment], trusts: Callable[[str], bool]
) -> list[str]:
    said = [(post.user.login, post.body) for post in posts if post.user]
    said += [(comment.author, comment.body) for comment in in_threads]
    keys: list[str] = []
    for author, body in said:
        answers = _ANSWERS.search(body) if is_own(body) else None
        # An app's token posts as a bot, which is nobody's collaborator.
        if answers and (author.endswith("[bot]") or trusts(author)):
            keys += answers[1].split(",")
    return keys


def _id(review: Review) -> int:
    return review.id


def _standing(reviews: list[Review]) -> tuple[list[Comment], set[str]]:
    """Returns each reviewer's texts since they last approved or were dismissed, and who objects."""
    texts: dict[str, list[Comment]] = {}
    objectors = set()
    for review in reviews:
        if not review.user:
            continue
        author = review.user.login
        body = review.body.strip()
        if review.dismissed or review.state in ("APPROVED", "DISMISSED"):
            texts.pop(author, None)
            objectors.discard(author)
            continue
        if review.state in _REQUESTS_CHANGES:
            objectors.add(author)
            body = body or "Changes requested."
        if body:
            texts.setdefault(author, []).append(Comment(f"review-{review.id}", author, body))
    return list(chain.from_iterable(texts.values())), objectors
