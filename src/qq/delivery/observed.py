"""How the world stands around a Change at one moment, as plain values."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from qq.delivery.facts import Parent
from qq.dispatch.record import Run
from qq.tasks.base import Task

# How the branch on the remote stands to the one here.
Relation = Literal[
    "absent",
    "deleted",  # it was there, and someone removed it
    "same",
    "behind",
    "ahead",
    "diverged",
    "rewritten",  # it lacks commits that it had
    "rewritten here",  # it has commits that have since been taken off the branch here
]
# How the target has moved since the head was checked.
Move = Literal["none", "harmless", "matters"]


class Merge(Struct, frozen=True):
    commit: str  # the Change's last that was merged
    whole: bool = True  # the branch holds nothing that the merge left out


class Target(Struct, frozen=True):
    name: str
    tip: str
    ref: str  # what to give `git merge` for `tip`
    move: Move = "none"
    purged: tuple[str, ...] = ()  # commits that it once had, and that the branch still holds


class Remote(Struct, frozen=True):
    name: str = "origin"
    tip: str | None = None
    relation: Relation = "absent"
    before: str | None = None  # where it stood before it was rewritten


class Stack(Struct, frozen=True):
    """How a stacked Change stands to its parents."""

    parents: tuple[Parent, ...]  # as they are now
    lost: tuple[str, ...] = ()  # the parents that are closed, gone, or rewritten and not reviewed
    base: Literal["held", "merges", "conflicts"] = "held"  # how the branch stands to its base


class Observed(Struct, frozen=True, kw_only=True):
    head: str | None  # None once the branch is gone
    target: Target
    gate_digest: str
    task: Task | None  # None if it is gone, or cannot be read
    reviewers: tuple[str, ...]
    remote: Remote | None = None  # None with no forge
    merge: Merge | None = None
    stack: Stack | None = None
    runs: dict[str, Run] = {}  # those of the Change whose records are still there
    in_the_way: tuple[str, ...] = ()  # uncommitted Task files that a merge by hand would trip on
    delivering: bool = False  # a qq is at work on it

    def with_target_unmoved(self) -> "Observed":
        return replace(self, target=replace(self.target, move="none"))
