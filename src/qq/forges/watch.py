"""Waiting for a pull request to end."""

import re
from typing import Literal

from msgspec import Struct

from qq import forges
from qq.core.errors import Outcome, QQError
from qq.core.git import repository
from qq.core.stop import Stop
from qq.forges import address
from qq.forges.base import Forge

INTERVAL = 30.0
OUTAGE = 600.0  # a laptop that changes networks should not end a day's watch


class Ending(Struct):
    outcome: Outcome
    state: Literal["merged", "closed", "unknown"]
    reason: str
    number: int
    url: str | None = None


def watch(reference: str, interval: float = INTERVAL, note: forges.Note = lambda _: None) -> Ending:
    """`reference` is a pull request's address, or its number in the current repository."""
    where, number = _parse(reference)
    stop = Stop()
    try:
        repo = repository.locate()[0]
    except QQError:
        if not where:
            raise
        repo = None
    try:
        if where:
            forge = forges.connect_to(where, repo, stop, note)
        else:
            forge = forges.connect(repo, stop, note) if repo else None
        if not forge:
            raise QQError("This repository's remote is not on GitHub, Gitea or Forgejo.")
    except QQError as error:
        return _unknown(number, None, error)
    return follow(forge, number, stop, interval, note)


def follow(forge: Forge, number: int, stop: Stop, interval: float, note: forges.Note) -> Ending:
    from qq.core.http import HttpError

    url, silence = None, 0.0
    try:
        pull = forge.get(number)
        url, state = pull.url, pull.state
        if state == "open":
            note(f"Watching {url} until it merges or closes.")
        while state == "open":
            stop.sleep(interval)
            try:
                state, silence = forge.state(number), 0
            except HttpError as error:
                silence += interval
                if not error.transient or silence > max(OUTAGE, interval):
                    raise
    except QQError as error:
        return _unknown(number, url, error)
    if state == "merged":
        return Ending(Outcome.SUCCEEDED, state, f"{url} was merged.", number, url)
    return Ending(Outcome.FAILED, state, f"{url} was closed without merging.", number, url)


def _parse(reference: str) -> tuple[address.Address | None, int]:
    if plain := re.fullmatch(r"#?([0-9]{1,9})", reference.strip()):
        return None, int(plain[1])
    if found := address.pull_request(reference.strip()):
        return found
    # Not quoted back: an address may hold a password.
    raise QQError("Name a pull request by its number, or by the address of its page.")


def _unknown(number: int, url: str | None, error: QQError) -> Ending:
    if error.outcome in (Outcome.CANCELED, Outcome.EXHAUSTED):
        raise error
    reason = f"Pull request {number} can't be inspected. {error}"
    return Ending(Outcome.BLOCKED, "unknown", reason, number, url)
