"""How branches have moved. Only this tells an empty branch from one that was fast-forwarded."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from qq.core.git import Git
from qq.delivery.merges.history import lines

_AT_ONCE = 400  # git's time grows with the square of their number
_ENTRY = re.compile(r"^refs/heads/([^ ]+)@\{(\d+)\} (\w+) (.*)", re.M)
# Entries that move a branch without adding work to it. "qq: Add" brings only a Task's file.
_IDLE = re.compile(
    r"(?i)(branch|reset|clone): |merge |commit \(merge\)|pull.*: (fast-forward|merge made)"
    r"|.*\(finish\): |fetch|push|qq reap|qq: Add |$"
)


class Move(NamedTuple):
    time: int
    commit: str
    message: str


def read(git: Git, branches: Iterable[str]) -> dict[str, list[Move]]:
    """Returns each branch's moves, newest first. A branch with no reflog is left out."""
    query = ("log", "--walk-reflogs", "--date=unix", "--format=%gD %H %gs", "--stdin")
    refs = [f"refs/heads/{name}" for name in branches]
    logs = defaultdict(list)
    for at in range(0, len(refs), _AT_ONCE):
        listed = git.text(*query, stdin=lines(refs[at : at + _AT_ONCE]))
        for name, time, commit, message in _ENTRY.findall(listed):
            logs[name].append(Move(int(time), commit, message))
    return dict(logs)


def work(log: list[Move]) -> set[str]:
    """Returns the commits that were made on the branch itself."""
    made = {move.commit for move in log if not _IDLE.match(move.message)}
    if not made:
        return made
    for move in log:
        # A rebase that leaves no commit ends at the one it names as "onto".
        if "(finish): " in move.message and move.commit not in move.message:
            made.add(move.commit)
    return made
