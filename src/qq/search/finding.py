"""Answering a search: the best places first, each with its passage."""

import itertools
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from operator import attrgetter

from msgspec import Struct

from qq.core.git.repository import Repository
from qq.knowledge import words
from qq.knowledge.index import NOT_RUNS, Index, Kind, Passage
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


class Mentions(Struct):
    runs: dict[str, list[Passage]]  # the first few in each, from the latest run back
    notes: list[Passage]  # Tasks, documents and findings, best first


def search(repo: Repository, query: str, *, limit: int, by_meaning: bool = False) -> list[Hit]:
    """Returns the best hit in each of the `limit` best runs, findings and documents."""
    words.require_short(query)
    best = cache.consult(repo, partial(_ranked, query=query, limit=limit, by_meaning=by_meaning))
    return hits(best, query)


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


def mentions(repo: Repository, query: str, *, runs: int, notes: int) -> Mentions:
    """Returns what has every word: so many of the latest runs, and of the best of the rest."""
    match = words.every_word(query)

    def ask(index: Index) -> Mentions:
        best = itertools.islice(index.notes(match, NOT_RUNS), notes)
        return Mentions(_in_latest_runs(index, match, runs), list(best))

    return cache.consult(repo, ask)


def _in_latest_runs(index: Index, match: str, most: int) -> dict[str, list[Passage]]:
    ids: dict[str, list[int]] = defaultdict(list)
    for id, run_id in index.places_in_runs(match):
        if run_id not in ids and len(ids) == most:
            break
        ids[run_id].append(id)
    found = {}
    for run_id, latest_first in ids.items():
        first = map(index.passage, latest_first[-_HITS_PER_RUN:])
        found[run_id] = sorted(first, key=attrgetter("offset"))
    return found


def matches(texts: list[str], query: str, most: int = 20) -> list[list[tuple[int, int]]]:
    """Returns where each text has the query's words: all of them, or else its telling ones."""
    found = words.spans(texts, words.every_word(query), most)
    lacking = [text for text, places in zip(texts, found, strict=True) if not places]
    others = iter(words.spans(lacking, words.any_word(query), most))
    return [places or next(others) for places in found]


def hits(passages: list[Passage], query: str) -> list[Hit]:
    """Returns the part of each passage that is around its first match."""
    found = matches([passage.text for passage in passages], query, 1)
    return list(map(_hit, passages, found))


def _hit(passage: Passage, places: list[tuple[int, int]]) -> Hit:
    text = passage.text
    start, end = places[0] if places else (0, 0)
    return Hit(
        kind=passage.kind,
        title=passage.title,
        place=passage.place,
        before=text[max(0, start - _AROUND) : start],
        match=text[start:end],
        after=text[end : end + _AROUND],
        offset=passage.offset,
    )
