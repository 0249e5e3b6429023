"""What `next_step` can answer: a step for qq, the end, or something for the operator to do."""

from typing import Literal

from msgspec import Struct

from qq.dispatch.problems import Problem

Stage = Literal[
    "starting",
    "started",
    "implementing",
    "reviewing",
    "publishing",
    "waiting for CI",
    "stacked",  # as ready as it can be before its parents are merged
    "ready",
    "merged",
    "landed",
    "retired",
]


class Step(Struct, frozen=True, kw_only=True):
    why: str  # a sentence for the operator
    stage: Stage = "implementing"


class TakeRemote(Step, frozen=True):
    """Move the branch to what the remote has: someone else's commits, or their rewriting."""


class LeavePurged(Step, frozen=True):
    """Move the Change's own commits off those that its target has lost."""


class CarryTask(Step, frozen=True):
    """Bring the operator's edit of the Task to the branch and the implementer."""


class Implement(Step, frozen=True):
    """Give the implementer a turn, and check the result."""

    problems: tuple[Problem, ...] = ()


class FollowParents(Step, frozen=True):
    """Work out a stacked Change's new base."""


class TakeBase(Step, frozen=True):
    """Merge a stacked Change's base into its branch."""


class Retarget(Step, frozen=True):
    """Aim the pull request at the Change's target."""


class Undraft(Step, frozen=True):
    """Let the pull request be merged, now that its parents are."""


class Check(Step, frozen=True):
    """Check the branch again, with no model work."""


class Review(Step, frozen=True):
    role: str
    unfinished: str | None = None  # a run to go on with


class Publish(Step, frozen=True):
    """Push, and open the pull request if there is none."""


class AwaitCi(Step, frozen=True):
    """Read the comments, and wait until CI has settled."""


class Describe(Step, frozen=True):
    """Bring the pull request's body up to date."""


class Repair(Step, frozen=True):
    """Send problems back, if an attempt is left."""

    problems: tuple[Problem, ...]


class NeedsOperator(Step, frozen=True):
    """Only the operator can move it on, as `why` says."""


class Answer(NeedsOperator, frozen=True):
    """A delegate has asked a question."""

    run_id: str


class Done(Step, frozen=True):
    """It is ready to merge, or merged."""
