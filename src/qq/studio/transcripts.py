"""What a run did: a page of its events, and its logs."""

import os
from pathlib import Path

import msgspec
from msgspec import Struct

from qq.core.git.repository import Repository
from qq.core.text import printable
from qq.dispatch import runs
from qq.dispatch.events import Event
from qq.search import finding
from qq.studio.paging import Page

PAGE = 200_000  # bytes of events


class Log(Struct):
    run_id: str
    path: Path
    title: str
    state: str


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


def logs(repo: Repository, run_id: str) -> list[Log]:
    """Of setup, checks and CI jobs, in every turn, oldest first. A record has the last turn's."""
    ended: dict[tuple[str, ...], Event] = {
        (f"{event.started:%H%M%S}", f"{event.started:%f}", f"{event.name}.log"): event
        for event, _ in runs.events(repo, run_id)
        if event.kind == "check" and event.started
    }
    found = []
    for path in sorted(repo.state.run(run_id).root.glob("logs/*.log"), key=os.path.getmtime):
        parts = path.name.split("-")  # the time that it started, perhaps a nonce, and its kind
        if path.name.endswith("-ci.log"):
            found.append(Log(run_id, path, "A job in CI", "failed"))  # only those are fetched
        elif not (event := ended.get((*parts[:2], parts[-1]))):
            found.append(Log(run_id, path, path.name, "unfinished"))
        elif event.failed or event.name != "checkout":
            found.append(Log(run_id, path, event.text, "failed" if event.failed else "passed"))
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
    text = printable(text)
    pieces = []
    position = 0
    for start, end in finding.matches(text, query):
        pieces += [(text[position:start], False), (text[start:end], True)]
        position = end
    return [*pieces, (text[position:], False)]
