"""Merging Changes one after another, in no work tree, and finding which of them clash."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec import Struct

from qq.core.git import Git
from qq.delivery import target

_SET_ASIDE = re.compile(r"~[0-9a-f]{40,}$")  # git's name for a file in the way of a folder


class Member(Struct, frozen=True):
    """A Change, as it was when it was merged with the others."""

    task: str
    where: str  # its pull request, or its branch
    head: str
    stacked_on: tuple[str, ...] = ()


class Conflict(Struct):
    tasks: tuple[str, str]
    where: tuple[str, str]
    files: list[str] = []  # that git cannot merge
    checks: list[str] = []  # that fail once git has merged the two


@dataclass
class Pile:
    """Changes merged in order. One that does not fit is left out, and so is its stack."""

    git: Git
    commits: list[str]  # the target's tip, and then the result of each merge
    members: list[Member] = field(default_factory=list)
    conflicts: list[Conflict] = field(default_factory=list)
    misfits: list[Member] = field(default_factory=list)  # that clash with the target itself

    def add(self, member: Member) -> None:
        if not {other.task for other in self.members}.issuperset(member.stacked_on):
            return
        if merged := self.merged(len(self.members), member):
            self.members.append(member)
            self.commits.append(merged)
            return
        earlier = range(len(self.members))
        size = bisect_left(earlier, True, key=lambda size: bool(self._clashing(size, member)))
        self.blame(member, size, files=self._clashing(size, member))

    def merged(self, size: int, member: Member) -> str | None:
        """Returns the merge of `member` with the first `size` members. None for a conflict."""
        return target.merged_commit(self.git, self.commits[size], member.head)

    def blame(
        self, member: Member, size: int, *, files: Sequence[str] = (), checks: Sequence[str] = ()
    ) -> None:
        """Records that `member` clashes with the first `size` members, and with no fewer."""
        if not size:
            self.misfits.append(member)
            return
        other = self.members[size - 1]
        where = (other.where, member.where)
        self.conflicts.append(Conflict((other.task, member.task), where, [*files], [*checks]))

    def remove(self, index: int) -> None:
        later = self.members[index + 1 :]
        del self.members[index:]
        del self.commits[index + 1 :]
        for member in later:
            self.add(member)

    def _clashing(self, size: int, member: Member) -> list[str]:
        paths = target.try_merge(self.git, self.commits[size], member.head).conflicts
        return sorted({_SET_ASIDE.sub("", path) for path in paths})
