"""Commits made the way that a repository's qq.yaml asks."""

import os
import re
from contextlib import suppress

from qq.core import config
from qq.core.config import Conventions
from qq.core.errors import QQError
from qq.core.git import Git
from qq.core.git.repository import Repository
from qq.core.text import one_line

TYPES = (
    "feat",
    "fix",
    "docs",
    "style",
    "refactor",
    "perf",
    "test",
    "build",
    "ci",
    "chore",
    "revert",
)
_CONVENTIONAL = re.compile(rf"(({'|'.join(TYPES)})(\([^()]+\))?!?): \S")
_SIGNING_SECONDS = 15


def of(repo: Repository) -> Conventions:
    """Returns the default branch's conventions. A broken qq.yaml is for a delivery to refuse."""
    with suppress(QQError):
        return config.gate(repo).conventions
    return Conventions()


def kind_of(subject: str) -> str | None:
    """Returns the `fix(cart)!` of a Conventional Commit's subject, or None for any other."""
    found = _CONVENTIONAL.match(subject)
    return found[1] if found else None


def with_kind(kind: str, text: str) -> str:
    """Returns a conventional subject. Linters want it to start in lower case."""
    first_word = text.partition(" ")[0]
    if first_word.istitle():
        text = text[:1].lower() + text[1:]
    return f"{kind}: {text}"


def own_message(repo: Repository, checkout: Git, subject: str, *, parent: str) -> bytes:
    """Returns the message for a commit of qq's own.

    It also does as its `parent` does, since a check may demand what qq.yaml does not name.
    """
    wanted = of(repo)
    before = repo.git.run("cat-file", "commit", parent).stdout.partition(b"\n\n")[2]
    if wanted.conventional_commits or kind_of(os.fsdecode(before)):
        subject = one_line(with_kind("chore", subject), 72)
    message = os.fsencode(f"{subject}\n")
    # Only the operator's own sign-off is followed.
    follows = b"Signed-off-by" in before and signed_off(repo, checkout, before) == before
    return signed_off(repo, checkout, message) if wanted.sign_off or follows else message


def signed_off(repo: Repository, checkout: Git, message: bytes) -> bytes:
    """Returns `message` with the operator's sign-off, which it may have already."""
    identity = repo.git.run("var", "GIT_COMMITTER_IDENT", settings=checkout.identity).stdout
    person = os.fsdecode(identity.rpartition(b">")[0])
    trailer = ("--if-exists=addIfDifferent", "--trailer", f"Signed-off-by: {person}>")
    return repo.git.run("interpret-trailers", "--no-divider", *trailer, stdin=message).stdout


def commit_tree(
    repo: Repository, checkout: Git, *args: str, message: bytes, env: dict[str, str] | None = None
) -> str:
    """Returns a new commit, signed if signing is asked for and works unattended."""

    def make(signing: str) -> str:
        # Not run in the work tree, where a relative `gpg.program` would be the delegate's.
        made = repo.git.run(
            "commit-tree",
            signing,
            *args,
            stdin=message,
            settings=checkout.identity,
            env=env,
            timeout=_SIGNING_SECONDS,
        )
        return made.stdout.decode().strip()

    by_git = checkout.config.get("commit.gpgsign", "").lower() in ("true", "yes", "on", "1")
    if by_git or of(repo).signed:
        with suppress(QQError):
            return make("--gpg-sign")
    return make("--no-gpg-sign")
