"""What a run did: a page of its events, and its logs."""

import os
from bisect import bisect_left
from datetime import datetime, timedelta
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from qq.core.git.repository import Repository
from qq.core.layout import RunFolder
from qq.core.text import clip
from qq.dispatch import runs
from qq.dispatch.events import Event
from qq.dispatch.record import Run
from qq.knowledge import words
from qq.search import finding
from qq.studio.paging import Page

PAGE = 200_000  # bytes of events
_ROUNDING = timedelta(milliseconds=1)


class Log(Struct):
    run_id: str
    path: Path
    title: str
    state: str
    turn: int = 0
    commit: str = ""
    from_ci: bool = False
    about: str = ""  # its commit and when it ran, in words


class Row(NamedTuple):
    event: Event
    after: int  # the offset at which its event ends
    prompt: str = ""  # what the delegate was told, on the step that starts a turn


class Call(NamedTuple):
    command: str
    after: int


class Calls:
    """A run's tool calls and checks, found by when each started."""

    def __init__(self, repo: Repository, run_id: str) -> None:
        self._found: list[tuple[datetime, Call]] = []
        commands = {}
        for event, after in runs.events(repo, run_id) if runs.exists(repo, run_id) else ():
            if event.kind == "tool_start":
                commands[event.call] = Call(event.text, after)
            elif event.started and event.kind == "check":
                self._found.append((event.started, Call(event.text, after)))
            elif event.started and event.kind == "tool_end" and event.call in commands:
                self._found.append((event.started, commands[event.call]))
        self._found.sort()

    def at(self, started: datetime) -> Call | None:
        """Each is given out once, since two can start in the same millisecond."""
        index = bisect_left(self._found, started - _ROUNDING, key=itemgetter(0))
        if index < len(self._found) and self._found[index][0] <= started + _ROUNDING:
            return self._found.pop(index)[1]
        return None


def _events_file(repo: Repository, run_id: str) -> Path:
    return repo.state.run(run_id).events


def page(repo: Repository, run_id: str, start: int | None) -> tuple[Page, list[tuple[Event, int]]]:
    path = _events_file(repo, run_id)
    window = Page.at(start, path.stat().st_size if path.exists() else 0, PAGE)
    return window, events(repo, run_id, window.start)


def events(repo: Repository, run_id: str, start: int) -> list[tuple[Event, int]]:
    """A page's worth of events from `start` on, each with the offset after it."""
    found = []
    for event, after in runs.events(repo, run_id, start):  # passes over the rest of a cut line
        found.append((event, after))
        if after >= start + PAGE:
            break
    return found


def steps(repo: Repository, run_id: str) -> list[tuple[Event, int]]:
    """qq's own steps and each check's end: the run in outline."""
    return [
        (event, after)
        for event, after in runs.events(repo, run_id)
        if (event.kind == "step" and not event.text.startswith(("check: ", "setup: ")))
        or (event.kind == "check" and (event.failed or event.name == "check"))
    ]


def rows(folder: RunFolder, found: list[tuple[Event, int]]) -> list[Row]:
    """Returns events as the page lists them: each output under its own command."""
    groups: list[list[Row]] = []
    running: dict[str, list[Row]] = {}
    for event, after in found:
        if event.kind == "tool_end" and event.call in running:
            running.pop(event.call).append(Row(event, after))
            continue
        prompt = folder.prompt(event.turn)
        told = event.kind == "step" and prompt.exists()
        text = clip(prompt.read_text(errors="replace"), PAGE) if told else ""
        groups.append([Row(event, after, text)])
        if event.kind == "tool_start" and event.call:
            running[event.call] = groups[-1]
    return list(chain.from_iterable(groups))


def logs(repo: Repository, run: Run) -> list[Log]:
    """Returns those of setup, checks and CI jobs, in every turn, oldest first."""
    run_id = run.run_id
    ended: dict[tuple[str, ...], Event] = {}
    turns_began = []
    for event, _ in runs.events(repo, run_id):
        if event.kind == "check" and event.started:
            ended[f"{event.started:%H%M%S}", f"{event.started:%f}", f"{event.name}.log"] = event
        elif event.kind == "step" and event.turn:
            turns_began.append(event.time.timestamp())
    found = []
    for path in sorted(repo.state.run(run_id).logs.glob("*.log"), key=os.path.getmtime):
        parts = path.name.split("-")  # the time that it started, perhaps a nonce, and its kind
        check = ended.get((*parts[:2], parts[-1]))
        if path.name.endswith("-ci.log"):  # only those of red jobs are fetched
            turn = bisect_left(turns_began, os.path.getmtime(path))
            found.append(Log(run_id, path, "A job in CI", "failed", turn=turn, from_ci=True))
        elif not check:
            found.append(Log(run_id, path, path.name, "unfinished"))
        elif check.failed or check.name != "checkout":
            state = "failed" if check.failed else "passed"
            when = "the base" if check.commit == run.asked.base else f"turn {check.turn}"
            about = f"{check.commit[:7]}, {when}" if check.commit else ""
            log = Log(run_id, path, check.text, state, turn=check.turn, commit=check.commit)
            log.about = about
            found.append(log)
    return found


def lead_in(offset: int) -> int:
    """The start of a page that shows the event around `offset`, and some of what led to it."""
    return max(0, offset - PAGE // 2)


def words_of(event: Event) -> str:
    if event.kind != "envelope":
        return event.text
    return msgspec.json.format(msgspec.json.encode(event.data)).decode()


def marked(text: str, query: str) -> list[tuple[str, bool]]:
    """Returns `text` in pieces, each with whether it is one that a search for `query` found."""
    text = words.shown(text)
    pieces = []
    position = 0
    for start, end in finding.matches([text], query)[0]:
        pieces += [(text[position:start], False), (text[start:end], True)]
        position = end
    return [*pieces, (text[position:], False)]
