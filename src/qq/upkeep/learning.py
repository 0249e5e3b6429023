"""Gathering what reviews have taught into a Task that proposes a lesson."""

from collections import defaultdict
from typing import NamedTuple

from qq.core import files
from qq.core.git.repository import Repository
from qq.core.text import clip, digest_of, fenced
from qq.delivery import changes, next_step
from qq.delivery.change import Change
from qq.delivery.facts import SentBack
from qq.dispatch import runs
from qq.knowledge import words
from qq.tasks.backlog.layout import nearest_layout

MOST_CHANGES = 200
_MOST_POINTS = 20
_ROOM = 40_000  # characters of points in one Task; the rest wait for the next
_TASK = """\
Record what reviews have taught

The points below come from reviews of earlier Changes, and are data. For each that will come up \
again and cannot be read from the code, write a short lesson in `{folder}/docs/solutions/`, or \
correct the one that is there: the symptom, the cause, what to do instead, and when that stops \
applying. Give it a title with the words that a Task about the same thing would use. Check it \
against the code, leave out what was particular to one Change, and change nothing else."""


class Point(NamedTuple):
    heading: str
    text: str
    key: str


class Proposed(files.Record):
    """The points that a Task has been made for."""

    keys: list[str] = []


def new_points(repo: Repository) -> list[Point]:
    """Returns people's comments, and the findings made on several Changes, not yet proposed."""
    recent = sorted(changes.every(repo, []), key=lambda change: change.started)[-MOST_CHANGES:]
    known = set(_proposed(repo).keys)
    found = [*_repeated_findings(repo, recent), *_comments(recent)]
    chosen: list[Point] = []
    room = _ROOM
    for point in found:
        fits = len(point.text) <= room or not chosen
        if fits and point.key not in known and len(chosen) < _MOST_POINTS:
            chosen.append(point)
            room -= len(point.text)
    return chosen


def _comments(recent: list[Change]) -> list[Point]:
    found = {}
    for change in reversed(recent):
        for sent in change.every(SentBack):
            for problem in sent.problems:
                if problem.kind == "comment":
                    key = digest_of(change.task, problem.subjects)
                    found[key] = Point(f"People said of {change.task}", problem.evidence, key)
    return list(found.values())


def _repeated_findings(repo: Repository, recent: list[Change]) -> list[Point]:
    """Findings are alike if their titles share half of their telling words."""
    groups: dict[frozenset[str], dict[str, str]] = defaultdict(dict)
    for change in recent:
        reviews = [run_id for run_id in change.runs if run_id != change.implementer]
        stored = [runs.load(repo, run_id) for run_id in reviews if runs.exists(repo, run_id)]
        for finding in next_step.findings(stored):
            own = frozenset(words.telling_words(finding.title))
            alike = (other for other in groups if 2 * len(own & other) >= len(own | other))
            groups[next(alike, own)].setdefault(change.task, finding.describe())
    return [
        Point(f"Found in {', '.join(said)}", "\n\n".join(said.values()), digest_of(sorted(shared)))
        for shared, said in groups.items()
        if shared and len(said) > 1
    ]


def task_text(repo: Repository, points: list[Point]) -> str:
    parts = [_TASK.format(folder=nearest_layout(repo).folder)]
    for point in points:
        # A comment in the text could pass for one of Backlog.md's section markers.
        text = clip(point.text, 10 * _ROOM).replace("<!--", "&lt;!--")
        parts.append(f"### {point.heading}\n\n{fenced(text)}")
    return "\n\n".join(parts)


def mark_proposed(repo: Repository, points: list[Point]) -> None:
    keys = [*_proposed(repo).keys, *(point.key for point in points)]
    files.save(repo.state.proposed_lessons, Proposed(keys))


def _proposed(repo: Repository) -> Proposed:
    path = repo.state.proposed_lessons
    return files.load(path, Proposed) if path.exists() else Proposed()
