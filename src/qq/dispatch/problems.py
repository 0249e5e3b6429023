"""Why work goes back to its delegate."""

from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct

from qq.core.text import one_line

MOST_HEADLINES = 10

Kind = Literal[
    "no_envelope",  # the turn ended without a valid one
    "over_cap",  # the turn was ended for its memory, processes or disk
    "false_claim",
    "no_change",  # no commit does any work
    "uncommitted",
    "bad_commits",  # they could not be imported, or they hold a credential
    "bad_plan",  # a planner's
    "red_check",
    "red_base",  # a red check with no failure that the base lacks
    "finding",  # a reviewer's, that blocks
    "red_ci",
    "comment",  # on the pull request
    "merge_needed",
    "task_edited",
    "migrated",  # from a record of format 1, which kept only the words
]


class Problem(Struct, frozen=True, omit_defaults=True):
    kind: Kind
    headline: str  # a sentence or two, which the operator sees too
    evidence: str = ""  # the rest of what the delegate is told
    # The CI jobs, comments or commits that it is about. Each goes back only once.
    subjects: tuple[str, ...] = ()


def headlines(problems: Iterable[Problem]) -> str:
    lines = [one_line(problem.headline, 300) for problem in problems]
    if len(lines) > MOST_HEADLINES:
        lines[MOST_HEADLINES:] = [f"And {len(lines) - MOST_HEADLINES} more."]
    return " ".join(lines)


def only_the_base_is_red(problems: Sequence[Problem], told: set[str]) -> bool:
    """Whether every failure is the base's too, and the delegate, told so, has changed nothing.

    `told` holds the subjects of what has gone back to it.
    """
    inherited = (each.kind == "red_base" and set(each.subjects) <= told for each in problems)
    return bool(problems) and all(inherited)
