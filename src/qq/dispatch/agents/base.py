"""What qq needs from an agent program."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import msgspec

from qq.core import process
from qq.core.git.repository import Repository
from qq.dispatch.events import Event
from qq.sandbox.context import ExtraAccess


@dataclass(frozen=True)
class Session:
    id: str  # launching the same id again continues the conversation
    folder: Path  # for the agent's own subfolders
    repo: Repository
    tree: Path
    system_prompt: str


@dataclass(frozen=True)
class Launch:
    """A command that takes its prompt on stdin and prints JSON lines."""

    argv: process.Argv
    env: dict[str, str]
    extra: ExtraAccess
    secrets: list[str]
    private: Path  # holds the credential, and is deleted after the turn
    transcripts: Path
    expires: float | None = None  # the epoch second at which that credential stops working


class Agent(Protocol):
    """Built for one role and model. Building it refuses a model that cannot be used."""

    name: str
    model: str
    provider: str  # runs with the same provider share its limits
    metered: bool  # it reports tokens for each model call as it runs, not only at the end
    priced: bool  # and a known cost with them
    secrets: list[str]  # every credential it has handed to a delegate

    def launch(self, session: Session) -> Launch: ...

    def read(self, line: bytes) -> Iterator[Event]: ...


def translated(line: bytes, translate: Callable[[Any], Iterator[Event]]) -> Iterator[Event]:
    try:
        # JavaScript strings can hold half a surrogate pair, which no UTF-8 record can.
        whole = json.dumps(json.loads(line), ensure_ascii=False).encode(errors="replace")
        yield from translate(msgspec.json.decode(whole))
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError):
        return  # not one of the agent's events: a command inside can write to the same pipe
