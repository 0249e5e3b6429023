"""A new pull request's title, and the team's template under its body."""

import re

from qq.core import conventions, files
from qq.core.config import Conventions
from qq.core.git.repository import Repository
from qq.core.text import one_line
from qq.delivery import prose
from qq.tasks.base import Task

_HEADING = re.compile(r"^#{1,6} +(.*)$", re.MULTILINE)
# Pointers stay true when later commits change the body, as copies would not.
_POINTERS = {
    r"\btest|verif": "Checks that qq ran",
    r"motivation|\bwhy\b|context|problem": "What the Task asks",
    r"summary|descri|\bwhat\b|^changes|overview": "What the implementer says",
}


def title(task: Task, wanted: Conventions, subjects: list[str]) -> str:
    """Returns a pull request's title. `subjects` are the implementer's commits', oldest first."""
    text = prose.unreferenced(task.title)
    if not wanted.conventional_commits:
        return one_line(f"{task.id}: {text}", 200)
    if not conventions.kind_of(text):
        kinds = list(filter(None, map(conventions.kind_of, subjects)))
        text = conventions.with_kind(min(kinds, key=_rank, default="chore"), text)
    return f"{one_line(text, 97 - len(task.id))} ({task.id})"


def _rank(kind: str) -> tuple[bool, bool, bool]:
    """Sorts first the kind that a release would count, since a squash keeps only the title."""
    return not kind.endswith("!"), not kind.startswith("feat"), not kind.startswith("fix")


def template(repo: Repository, wanted: Conventions, commit: str) -> str:
    """Returns the template in `commit`, with its headings answered and its boxes left to people."""
    content = repo.git.file(commit, wanted.template) if wanted.template else None
    text = files.decode_text(content or b"", str(wanted.template))
    # A sample such as "Fixes #123" would close that issue.
    return _HEADING.sub(_answered, prose.unreferenced(text)).strip()


def _answered(heading: re.Match[str]) -> str:
    for words, section in _POINTERS.items():
        if re.search(words, heading[1], re.IGNORECASE):
            return f"{heading[0]}\n\nSee *{section}*, above.\n"
    return heading[0]
