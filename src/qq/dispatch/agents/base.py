"""What qq needs from an agent program."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Protocol

import msgspec
from msgspec import Struct

from qq.core import files, process
from qq.core.git.repository import Repository
from qq.core.layout import Scratch
from qq.dispatch.events import Event
from qq.models.relay import Relay
from qq.sandbox.context import ExtraAccess


class Session(Struct, frozen=True):
    """One run's conversation with its agent."""

    id: str  # launching the same id again continues the conversation
    folders: Scratch
    repo: Repository
    tree: Path
    seen_at: Path  # where the agent sees `tree`
    system_prompt: str

    def fresh_folders(self) -> tuple[Path, Path]:
        """Returns an emptied folder for this turn's settings, and the lasting sessions folder."""
        files.remove_tree(self.folders.agent)
        return self.folders.agent, files.private_dir(self.folders.sessions)


class Launch(Struct, frozen=True):
    """A command that takes its prompt on stdin and prints JSON lines."""

    argv: process.Argv
    env: dict[str, str]
    access: ExtraAccess
    relay: Relay | None  # its way to its model


class Agent(Protocol):
    """Built for one role and model. Building it refuses a model that cannot be used."""

    name: str
    model: str
    provider: str
    account: str  # runs on the same account share its pauses
    metered: bool  # its calls pass through a relay, which counts their tokens
    priced: bool  # and their cost is known
    steerable: bool  # it takes the messages in the folder $QQ_STEERING while it works
    secrets: list[str]  # the credentials that it holds itself, for want of a relay

    def launch(self, session: Session) -> Launch: ...

    def read(self, line: bytes) -> Iterator[Event]: ...


def translated(line: bytes, translate: Callable[[Any], Iterator[Event]]) -> Iterator[Event]:
    """Yields the events of one line of JSON, or none if it is not what `translate` expects."""
    try:
        # JavaScript strings can hold half a surrogate pair, which no UTF-8 record can.
        whole = json.dumps(json.loads(line), ensure_ascii=False).encode(errors="replace")
        yield from translate(msgspec.json.decode(whole))
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError):
        return  # not one of the agent's events: a command inside can write to the same pipe
