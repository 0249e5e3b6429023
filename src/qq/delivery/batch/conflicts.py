"""Merging Changes one after another, in no work tree, and finding which of them clash."""

import re
from bisect import bisect_left
from dataclasses import dataclass, field

from msgspec import Struct

from qq.core.git import Git
from qq.delivery import target
from qq.verify.results import Result

_SET_ASIDE = re.compile(r"~[0-9a-f]{40,}$")  # git's name for a file in the way of a folder
_EXCERPT = 800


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
    log: str = ""  # the first one's
    output: str = ""  # an excerpt of that


@dataclass
class Pile:
    """Changes merged in order. One that does not fit is left out, and so is its stack."""

    git: Git
    commits: list[str]  # the target's tip, and then the result of each merge
    members: list[Member] = field(default_factory=list)
    conflicts: list[Conflict] = field(default_factory=list)
    # Those that clash with the target itself, each with the checks that fail, if git merges it.
    misfits: dict[Member, list[Result]] = field(default_factory=dict)
    _candidates: list[Member] = field(default_factory=list)  # all but those that were red

    def add(self, member: Member) -> None:
        self._candidates.append(member)
        self._fit(member)

    def _fit(self, member: Member) -> None:
        if not {other.task for other in self.members}.issuperset(member.stacked_on):
            return
        if merged := self.merged(len(self.members), member):
            self.members.append(member)
            self.commits.append(merged)
            return
        earlier = range(len(self.members))
        size = bisect_left(earlier, True, key=lambda size: bool(self._clashing(size, member)))
        self._blame(member, size, files=self._clashing(size, member), red=[])

    def merged(self, size: int, member: Member) -> str | None:
        """Returns the merge of `member` with the first `size` members. None for a conflict."""
        return target.merged_commit(self.git, self.commits[size], member.head)

    def remove(self, index: int, *, red: list[Result], with_first: int) -> None:
        """Takes out a member that is red with so many of the first, and tries all others again."""
        culprit = self.members[index]
        self._candidates.remove(culprit)
        del self.members[index:]
        del self.commits[index + 1 :]
        self.conflicts = [conflict for conflict in self.conflicts if conflict.checks]
        self._blame(culprit, with_first, files=[], red=red)
        settled = {*self.members, *self.misfits}
        for member in self._candidates:
            if member not in settled:
                self._fit(member)

    def _blame(self, member: Member, size: int, *, files: list[str], red: list[Result]) -> None:
        """Records that `member` clashes with the first `size` members, and with no fewer."""
        if not size:
            self.misfits[member] = red
            return
        other = self.members[size - 1]
        conflict = Conflict((other.task, member.task), (other.where, member.where), files)
        if red:
            conflict.checks = [result.title for result in red]
            conflict.log = red[0].log
            conflict.output = red[0].excerpt(_EXCERPT)
        self.conflicts.append(conflict)

    def _clashing(self, size: int, member: Member) -> list[str]:
        paths = target.try_merge(self.git, self.commits[size], member.head).conflicts
        return sorted({_SET_ASIDE.sub("", path) for path in paths})
