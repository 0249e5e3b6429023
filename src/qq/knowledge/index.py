"""The index: passages in SQLite's FTS5. It holds nothing that cannot be read again."""

import heapq
import sqlite3
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from qq.core.text import printable
from qq.knowledge import words

Kind = Literal["run", "finding", "transcript", "task", "decision", "solution", "document"]
NOT_RUNS: tuple[Kind, ...] = ("finding", "task", "decision", "solution", "document")
_NOTES: tuple[Kind, ...] = ("run", *NOT_RUNS)
# Part of the file's name. A passage is deleted by its folded words, so those may never change.
FORMAT = f"1-{unicodedata.unidata_version}"
# Transcripts are most of the text, and are listed newest first, which needs no ranking.
_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS sources (name TEXT PRIMARY KEY, signature TEXT, read_to INTEGER);
CREATE TABLE IF NOT EXISTS passages (
    id INTEGER PRIMARY KEY, source, kind, title, place, text, offset, vector
);
CREATE INDEX IF NOT EXISTS by_source ON passages (source);
CREATE INDEX IF NOT EXISTS only_notes ON passages (id) WHERE kind != 'transcript';
CREATE VIRTUAL TABLE IF NOT EXISTS notes
    USING fts5(title, text, content='', tokenize='{words.TOKENIZER}');
CREATE VIRTUAL TABLE IF NOT EXISTS transcripts
    USING fts5(title, text, content='', tokenize='{words.TOKENIZER}');
"""
_COLUMNS = "kind, title, place, text, offset"
_TITLE_WEIGHT = 4


class Passage(NamedTuple):
    kind: Kind
    title: str
    place: str  # a run's id, or a file's path
    text: str
    offset: int = 0  # in a transcript, where its event ends


class Index:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.db = connection
        self.db.executescript(_SCHEMA)

    def signatures(self, kind: str) -> dict[str, str]:
        """Returns what each source whose name starts with `kind` looked like when it was read."""
        query = "SELECT name, signature FROM sources WHERE name GLOB ?"
        return dict(self.db.execute(query, (f"{kind} *",)))

    def read_to(self, source: str) -> int:
        """Returns how much of a source's transcript has been added."""
        row = self.db.execute("SELECT read_to FROM sources WHERE name = ?", (source,)).fetchone()
        return int(row[0]) if row else 0

    def update(
        self, source: str, signature: str, passages: Iterable[Passage], read_to: int = 0
    ) -> None:
        """Replaces a source's passages, but for its transcript, which only grows."""
        self._delete(source, "AND kind != 'transcript'")
        for found in passages:
            passage = found._replace(
                title=printable(found.title),
                place=printable(found.place),
                text=words.shown(found.text),
            )
            insert = f"INSERT INTO passages (source, {_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?)"
            id = self.db.execute(insert, (source, *passage)).lastrowid
            insert = f"INSERT INTO {_table(passage)} (rowid, title, text) VALUES (?, ?, ?)"
            self.db.execute(insert, (id, *_folded(passage)))
        self.db.execute("REPLACE INTO sources VALUES (?, ?, ?)", (source, signature, read_to))

    def remove(self, source: str) -> None:
        self._delete(source, "")
        self.db.execute("DELETE FROM sources WHERE name = ?", (source,))

    def _delete(self, source: str, only: str) -> None:
        which = f"FROM passages WHERE source = ? {only}"
        for id, *values in self.db.execute(f"SELECT id, {_COLUMNS} {which}", (source,)).fetchall():
            passage = Passage(*values)
            table = _table(passage)
            delete = f"INSERT INTO {table} ({table}, rowid, title, text) VALUES ('delete', ?, ?, ?)"
            self.db.execute(delete, (id, *_folded(passage)))
        self.db.execute(f"DELETE {which}", (source,))

    def notes(self, match: str, kinds: Iterable[Kind] = _NOTES) -> Iterator[Passage]:
        """Yields what matches, other than transcripts, best first."""
        order = f"bm25(notes, {_TITLE_WEIGHT}, 1), id DESC"
        return (self.passage(id) for id, _ in self._matching("notes", match, kinds, order))

    def transcripts(self, match: str) -> Iterator[Passage]:
        """Yields the events that match, latest first."""
        return (self.passage(id) for id, _ in self._events(match))

    def places_in_runs(self, match: str) -> Iterator[tuple[int, str]]:
        """Yields the id and run of each event, order or summary that matches, latest first."""
        orders = self._matching("notes", match, ["run"], "notes.rowid DESC")
        return heapq.merge(orders, self._events(match), reverse=True)

    def _events(self, match: str) -> Iterable[tuple[int, str]]:
        return self._matching("transcripts", match, ["transcript"], "transcripts.rowid DESC")

    def _matching(
        self, table: str, match: str, kinds: Iterable[Kind], order: str
    ) -> Iterable[tuple[int, str]]:
        query = f"""
            SELECT id, place FROM {table} CROSS JOIN passages ON id = {table}.rowid
            WHERE {table} MATCH ? AND kind IN ({", ".join(map(repr, kinds))}) ORDER BY {order}
        """
        return self.db.execute(query, (match,)) if match else ()

    def passage(self, id: int) -> Passage:
        query = f"SELECT {_COLUMNS} FROM passages WHERE id = ?"
        return Passage(*self.db.execute(query, (id,)).fetchone())

    def vectors(self) -> dict[int, bytes | None]:
        """Returns the stored embedding, if any, of each passage that is not from a transcript."""
        return dict(self.db.execute("SELECT id, vector FROM passages WHERE kind != 'transcript'"))

    def store_vector(self, id: int, vector: bytes) -> None:
        self.db.execute("UPDATE passages SET vector = ? WHERE id = ?", (vector, id))


def _table(passage: Passage) -> str:
    return "transcripts" if passage.kind == "transcript" else "notes"


def _folded(passage: Passage) -> tuple[str, str]:
    # Else every event of a run would match its title.
    title = "" if passage.kind in ("transcript", "finding") else passage.title
    return words.fold(title), words.fold(passage.text)
