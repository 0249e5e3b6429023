"""How branches have moved. Only this tells an empty branch from one that was fast-forwarded."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from qq.core.git import Git
from qq.delivery.merges.history import lines

_AT_ONCE = 400  # git's time grows with the square of their number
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
    """Newest first. A branch whose reflog has expired, or was never kept, is left out."""
    query = ("log", "--walk-reflogs", "--date=unix", "--format=%gD %H %gs", "--stdin")
    refs = [f"refs/heads/{name}" for name in branches]
    batches = (refs[at : at + _AT_ONCE] for at in range(0, len(refs), _AT_ONCE))
    listed = "\n".join(git.text(*query, stdin=lines(batch)) for batch in batches)
    logs = defaultdict(list)
    for name, when, *rest in re.findall(r"^refs/heads/([^ ]+)@\{(\d+)\} (\w+) (.*)", listed, re.M):
        logs[name].append(Move(int(when), *rest))
    return dict(logs)


def work(log: list[Move]) -> set[str]:
    """The commits that were made on the branch itself."""
    made = {move.commit for move in log if not _IDLE.match(move.message)}
    # A rebase that leaves no commit ends at the one it names as "onto".
    rebased = {m.commit for m in log if "(finish): " in m.message and m.commit not in m.message}
    return made and made | rebased
