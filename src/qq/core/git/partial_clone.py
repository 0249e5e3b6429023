"""Partial clones, in which git downloads a file when it first needs it. No sandbox can do that."""

from qq.core.errors import QQError, outcome_of
from qq.core.git import Git


def promisor(git: Git) -> str | None:
    """Returns the remote that holds what the clone lacks, or None if the clone is whole."""
    for key, value in git.config.items():
        if key.startswith("remote.") and key.endswith(".promisor") and value != "false":
            return key.removeprefix("remote.").removesuffix(".promisor")
    return git.config.get("extensions.partialclone")


def fetch_files(git: Git, commit: str) -> None:
    """Downloads whichever of one commit's files the clone lacks, and none of its history."""
    remote = promisor(git)
    if not remote:
        return
    flags = ("--quiet", "--no-tags", "--no-write-fetch-head", "--filter=blob:none", "--stdin")
    # Told which commits are here, the remote would take their files to be here too.
    settings = {"fetch.negotiationAlgorithm": "noop"}
    for _ in ("folders", "the files in them"):
        missing = _missing(git, commit)
        if not missing:
            return
        try:
            git.run("fetch", *flags, "--", remote, stdin=missing, settings=settings)
        except QQError as error:
            raise QQError(
                f"Checks need every file of {commit[:12]}, and this partial clone could not get "
                f"the rest from {remote}: {error}",
                outcome_of(error),
            ) from None


def _missing(git: Git, commit: str) -> bytes:
    """Returns the ids of a commit's absent objects, one to a line."""
    flags = ("--objects", "--no-walk", "--quiet", "--missing=print")
    return git.run("rev-list", *flags, commit, "--").stdout.replace(b"?", b"")
