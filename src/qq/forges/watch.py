"""Waiting for a pull request to end."""

import re
from functools import partial
from typing import Literal

from msgspec import Struct

from qq.core.errors import Outcome, QQError
from qq.core.git import repository
from qq.core.stop import Stop
from qq.forges import address
from qq.forges.base import Forge
from qq.forges.connecting import Note, connect, connect_to

INTERVAL = 30.0
OUTAGE = 600.0  # a laptop that changes networks should not end a day's watch


class Ending(Struct):
    outcome: Outcome
    state: Literal["merged", "closed", "unknown"]
    reason: str
    number: int
    url: str | None = None


def watch(reference: str, interval: float = INTERVAL, note: Note = lambda _: None) -> Ending:
    """Waits for the pull request with that address, or that number in the current repository."""
    where, number = _parse(reference)
    stop = Stop()
    if where:
        connecting = partial(connect_to, where, repository.here())
    else:
        connecting = partial(connect, repository.locate()[0])
    try:
        forge = connecting(stop=stop, note=note)
        if not forge:
            raise QQError("This repository's remote is not on GitHub, Gitea or Forgejo.")
    except QQError as error:
        return _unknown(number, None, error)
    return follow(forge, number, stop=stop, interval=interval, note=note)


def follow(forge: Forge, number: int, stop: Stop, interval: float, note: Note) -> Ending:
    """Polls a pull request until it merges or closes, or the forge stops answering."""
    from qq.core.http import HttpError

    url = None
    silent_for = 0.0
    try:
        pull = forge.get(number)
        url = pull.url
        state = pull.state
        if state == "open":
            note(f"Watching {url} until it merges or closes.")
        while state == "open":
            stop.sleep(interval)
            try:
                state = forge.state(number)
                silent_for = 0
            except HttpError as error:
                silent_for += interval
                if not error.transient or silent_for > max(OUTAGE, interval):
                    raise
    except QQError as error:
        return _unknown(number, url, error)
    if state == "merged":
        return Ending(Outcome.SUCCEEDED, state, f"{url} was merged.", number=number, url=url)
    return Ending(
        Outcome.FAILED, state, f"{url} was closed without merging.", number=number, url=url
    )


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
    return Ending(Outcome.BLOCKED, "unknown", reason, number=number, url=url)
