"""Which Changes will conflict with each other, found by trying their merges."""

from itertools import combinations
from pathlib import PurePosixPath

from msgspec import Struct

from qq.core.git import split_nul
from qq.core.git.repository import Repository
from qq.delivery.changes import Change


class Conflict(Struct):
    tasks: tuple[str, str]
    where: tuple[str, str]  # each one's pull request, or its branch
    files: list[str]


def among(repo: Repository, unmerged: list[Change]) -> list[Conflict]:
    git, tips = repo.git, repo.git.refs("refs/heads/qq")
    heads = {c.task: tips.get(f"refs/heads/{c.branch}", "") for c in unmerged}
    edits = {t: set(git.changed_files(repo.fork_point(h), h)) for t, h in heads.items() if h}
    # With the folders above, since one side's file may be the other's folder.
    reach = {
        task: paths | {str(above) for path in paths for above in PurePosixPath(path).parents}
        for task, paths in edits.items()
    }
    found = []
    for one, other in combinations([c for c in unmerged if c.task in edits], 2):
        a, b = one.task, other.task
        shared = edits[a] & reach[b] | edits[b] & reach[a]
        if shared and (paths := _clashing(repo, heads[a], heads[b], shared)):
            found.append(Conflict((a, b), (one.where, other.where), paths))
    return found


def _clashing(repo: Repository, one: str, other: str, shared: set[str]) -> list[str]:
    flags = ("--write-tree", "--name-only", "--no-messages", "-z")
    trial = repo.git.run("merge-tree", *flags, one, other, check=False)
    if not trial.returncode:
        return []
    # A renamed file is listed under its new name. Git before 2.38 cannot try a merge at all.
    return sorted(shared.intersection(split_nul(trial.stdout)) or shared)
