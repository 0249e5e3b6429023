"""The recorded solutions and decisions that bear on a work order."""

import sqlite3
from collections import Counter
from contextlib import closing, suppress

from qq.core.errors import QQError
from qq.core.git.repository import Repository
from qq.core.text import one_line
from qq.knowledge import documents, words
from qq.knowledge.index import Index, Passage
from qq.tasks.backlog.layout import default_tip, in_tree

MOST = 5
_WITHDRAWN = ("rejected", "superseded", "deprecated")
_LEAD = "Recorded on the default branch, and perhaps of use here. Read those whose titles fit:"


def section(repo: Repository, order: str) -> str:
    """Returns the part of a prompt that names them, or nothing."""
    found = []
    with suppress(QQError):  # a broken backlog is no reason to refuse a run
        found = bearing_on(repo, order)
    if not found:
        return ""
    lines = [f"- {one_line(lesson.title, 150)}: {one_line(lesson.place, 250)}" for lesson in found]
    return "\n".join(["# Lessons", "", _LEAD, *lines])


def bearing_on(repo: Repository, order: str) -> list[Passage]:
    """Returns the lessons that bear on a work order.

    Only the default branch is read, so that nothing is learned without a merge.
    """
    lessons = _recorded(repo)
    if not lessons:
        return []
    with closing(sqlite3.connect(":memory:")) as connection:
        index = Index(connection)
        index.update("lessons", "", lessons)
        shared: Counter[str] = Counter()
        for word in words.telling_words(order):
            having = list(index.notes(word))
            if len(having) <= max(2, len(lessons) // 3):  # else it tells nothing in this project
                shared.update(lesson.place for lesson in having)
                shared.update(lesson.place for lesson in index.notes(f"title: {word}"))
        # One word in common is chance, unless it is in the title.
        ranked = index.notes(words.any_word(order))
        return [lesson for lesson in ranked if shared[lesson.place] > 1][:MOST]


def _recorded(repo: Repository) -> list[Passage]:
    tip = default_tip(repo)
    if not tip:
        return []
    layout = in_tree(repo.primary)
    blobs = {
        path: blob
        for path, blob in documents.committed(repo, layout, tip).items()
        if documents.kind_of(layout, path) in ("decision", "solution")
    }
    found = []
    for path, content in repo.git.blobs(blobs).items():
        if documents.front_matter(content)[0].get("status", "").lower() not in _WITHDRAWN:
            found.append(documents.passage(layout, path, content))
    return found
