"""Storing and finding runs. A record lives beside the delegate's folders, never inside them."""

import os
import re
import threading
import time
from collections.abc import Iterator
from datetime import UTC, datetime

import msgspec

from qq.core import files, layout
from qq.core.errors import QQError
from qq.core.git import repository
from qq.core.git.repository import Repository
from qq.dispatch.events import Event
from qq.dispatch.record import Run

_TICKS = 0x10000  # in a second
_issuing = threading.Lock()
_last_tick = 0


def new_id() -> str:
    """Returns an id that sorts after every earlier one. Its end is the fraction of a second."""
    global _last_tick
    with _issuing:
        _last_tick = max(_last_tick + 1, int(time.time() * _TICKS))
        second, tick = divmod(_last_tick, _TICKS)
    return f"{datetime.fromtimestamp(second, UTC):%Y%m%d-%H%M%S}-{tick:04x}"


def save(repo: Repository, run: Run) -> None:
    files.save(repo.state.run(run.run_id).record, run, spare=True)
    os.utime(repo.state.runs)  # tells the search index, in one place, that some run has changed


def exists(repo: Repository, run_id: str) -> bool:
    return bool(re.fullmatch(r"[\w-]{1,99}", run_id)) and repo.state.run(run_id).record.exists()


def load(repo: Repository, run_id: str) -> Run:
    """Returns the record as stored. `recovery.current` also notices a run whose process died."""
    return files.load(repo.state.run(run_id).record, Run)


def is_alive(repo: Repository, run_id: str) -> bool:
    return files.is_locked(repo.state.run(run_id).lock)


def ids(repo: Repository) -> list[str]:
    """Returns the ids of the repository's runs, oldest first."""
    return sorted(path.parent.name for path in repo.state.runs.glob(f"*/{layout.RUN_RECORD}"))


def find(reference: str) -> tuple[Repository, str]:
    """Finds a run of any repository, by its id or by a unique end of it."""
    found = []
    if re.fullmatch(r"[\w-]+", reference):
        for state in layout.every_repository():
            for record in state.runs.glob(f"*{reference}/{layout.RUN_RECORD}"):
                found.append((state, record.parent.name))
    if not found:
        raise QQError(f"No run is named '{reference}'. See `qq runs list --all`.")
    if len(found) > 1:
        raise QQError(f"'{reference}' could be any of {len(found)} runs. Give the whole id.")
    state, run_id = found[0]
    return repository.registered(state), run_id


def events(repo: Repository, run_id: str, offset: int = 0) -> Iterator[tuple[Event, int]]:
    """Yields each whole event from byte `offset` on, with the offset after it."""
    path = repo.state.run(run_id).events
    if not path.exists():
        return
    with path.open("rb") as file:
        file.seek(offset)
        for line in file:
            if not line.endswith(b"\n"):
                return
            offset += len(line)
            try:
                yield msgspec.json.decode(line, type=Event), offset
            except msgspec.DecodeError:
                continue  # torn by a crash
