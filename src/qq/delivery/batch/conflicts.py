"""Which Changes will conflict with each other, found by trying their merges."""

from itertools import combinations

from msgspec import Struct

from qq.core.git import split_nul
from qq.core.git.repository import Repository
from qq.delivery import target
from qq.delivery.change import Change


class Conflict(Struct):
    tasks: tuple[str, str]
    where: tuple[str, str]  # each one's pull request, or its branch
    files: list[str]


def among(repo: Repository, unmerged: list[Change]) -> list[Conflict]:
    tips = repo.git.refs("refs/heads")
    heads = {}
    edits = {}
    for change in unmerged:
        if head := tips.get(f"refs/heads/{change.branch}"):
            heads[change.task] = head
            edits[change.task] = target.Edits(repo.git.changed_files(repo.fork_point(head), head))
    present = [change for change in unmerged if change.task in heads]
    found = []
    for one, other in combinations(present, 2):
        shared = edits[one.task].overlap(edits[other.task])
        if shared and (paths := _clashing(repo, heads[one.task], heads[other.task], shared)):
            found.append(Conflict((one.task, other.task), (one.where, other.where), paths))
    return found


def _clashing(repo: Repository, one: str, other: str, shared: set[str]) -> list[str]:
    flags = ("--write-tree", "--name-only", "--no-messages", "-z")
    trial = repo.git.run("merge-tree", *flags, one, other, check=False)
    if not trial.returncode:
        return []
    # A renamed file is listed under its new name. Git before 2.38 cannot try a merge at all.
    return sorted(shared.intersection(split_nul(trial.stdout)) or shared)
