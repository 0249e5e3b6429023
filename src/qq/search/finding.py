"""Answering a search: the best places first, each with its passage."""

import itertools
from collections import Counter
from collections.abc import Iterable
from functools import partial

from msgspec import Struct

from qq.core.git.repository import Repository
from qq.knowledge import words
from qq.knowledge.index import Index, Kind, Passage
from qq.search import cache

_AROUND = 90  # characters on each side of a match
_HITS_PER_RUN = 3


class Hit(Struct):
    kind: Kind
    title: str
    place: str  # a run's id, or a file's path
    before: str
    match: str
    after: str
    offset: int  # in a transcript, where its event ends


def search(repo: Repository, query: str, *, limit: int, by_meaning: bool = False) -> list[Hit]:
    """Returns the best hit in each of the `limit` best runs, findings and documents."""
    words.require_short(query)
    best = cache.consult(repo, partial(_ranked, query=query, limit=limit, by_meaning=by_meaning))
    return [_hit(passage, query) for passage in best]


def _ranked(index: Index, *, query: str, limit: int, by_meaning: bool) -> list[Passage]:
    """What has every word comes first, with transcripts after the rest. Then what is only near."""
    near: Iterable[Passage] = index.notes(words.any_word(query))
    whole = words.every_word(query)
    if by_meaning:
        from qq.knowledge import meaning

        near = meaning.nearest(index, query, limit)
    exact = itertools.chain(index.notes(whole), index.transcripts(whole))
    return _first_of_each(itertools.chain(exact, near), limit)


def _first_of_each(passages: Iterable[Passage], limit: int) -> list[Passage]:
    found: dict[object, Passage] = {}
    places = set()
    for passage in passages:
        if passage.kind == "finding":
            found.setdefault(passage, passage)
        elif passage.kind != "transcript" or passage.place not in places:
            found.setdefault(passage.place, passage)
        places.add(passage.place)
        if len(found) == limit:
            break
    return list(found.values())


def in_runs(repo: Repository, query: str, most: int) -> dict[str, list[Hit]]:
    """Returns the first few places in each of the `most` latest runs that have every word."""

    def ask(index: Index) -> list[Passage]:
        match = words.every_word(query)
        found = _few_per_run(index.transcripts(match), most)[::-1]
        notes = (passage for passage in index.notes(match) if passage.kind == "run")
        return _few_per_run(notes, most) + found

    hits: dict[str, list[Hit]] = {}
    passages = cache.consult(repo, ask)
    latest = sorted({passage.place for passage in passages}, reverse=True)[:most]
    for run_id in latest:
        own = [passage for passage in passages if passage.place == run_id]
        hits[run_id] = [_hit(passage, query) for passage in own[:_HITS_PER_RUN]]
    return hits


def in_notes(repo: Repository, query: str, most: int) -> list[Hit]:
    """Returns the best Tasks, documents and findings that have every word."""

    def ask(index: Index) -> list[Passage]:
        found = index.notes(words.every_word(query))
        return list(itertools.islice((one for one in found if one.kind != "run"), most))

    return [_hit(passage, query) for passage in cache.consult(repo, ask)]


def _few_per_run(passages: Iterable[Passage], most: int) -> list[Passage]:
    counts: Counter[str] = Counter()
    found = []
    for passage in passages:
        counts[passage.place] += 1
        if len(counts) > most:
            break
        if counts[passage.place] <= _HITS_PER_RUN:
            found.append(passage)
    return found


def matches(text: str, query: str, most: int = 20) -> list[tuple[int, int]]:
    """Returns where `text` has the query's words: all of them, or else its telling ones."""
    found = words.spans(text, words.every_word(query), most)
    return found or words.spans(text, words.any_word(query), most)


def _hit(passage: Passage, query: str) -> Hit:
    text = passage.text
    start, end = next(iter(matches(text, query, 1)), (0, 0))
    return Hit(
        kind=passage.kind,
        title=passage.title,
        place=passage.place,
        before=text[max(0, start - _AROUND) : start],
        match=text[start:end],
        after=text[end : end + _AROUND],
        offset=passage.offset,
    )
