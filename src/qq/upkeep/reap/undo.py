"""Restoring from the trash. It goes by what is on disk, so a crash at any point can be undone."""

import os
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from qq.core import files
from qq.core.errors import QQError
from qq.core.git import Git
from qq.core.git.repository import Repository
from qq.delivery import trash
from qq.delivery.trash import Batch, in_use, ref_transaction
from qq.upkeep.reap import report
from qq.upkeep.reap.findings import Remark


@dataclass
class Undone:
    restored: list[Remark] = field(default_factory=list)
    left: list[Remark] = field(default_factory=list)  # still in the trash


def undo(repo: Repository, reference: str | None) -> Undone:
    done = Undone()
    with trash.lock(repo):
        for batch in reversed(_select(repo, reference)):
            _restore(repo, batch, done)
    return done


def _select(repo: Repository, reference: str | None) -> list[Batch]:
    batches = trash.batches(repo)
    if reference is None:
        if not batches:
            raise QQError("The trash is empty, so there is nothing to undo.")
        last = ([batch for batch in batches if batch.waiting] or batches)[-1]
        # An apply that was killed and run again made two batches.
        return [batch for batch in batches if batch.source == last.source]
    if named := [batch for batch in batches if batch.id == reference]:
        return named
    given = report.read(repo, reference)
    if found := [b for b in batches if b.id == given.batch or b.source == given.id]:
        return found
    raise QQError(f"The trash holds nothing that {reference} removed.")


def _restore(repo: Repository, batch: Batch, done: Undone) -> None:
    created, problems = _restore_refs(repo, batch)
    for number in batch.waiting:
        item, note = batch.items[number], "" if number in created else None
        try:
            if number in problems:
                raise QQError(problems[number])
            if item.kind == "branch":
                _restore_extras(repo, item, number in created)
            elif item.kind == "worktree":
                note = _restore_worktree(repo, batch, number)
            elif place := trash.kept_at(repo, batch, number, 0):
                note = _move_back(place, Path(item.paths[0]))
        except (QQError, OSError) as error:
            done.left.append(Remark(item.kind, item.name, str(error)))
            continue
        batch.restored.append(number)
        if note is not None:
            done.restored.append(Remark(item.kind, item.name, note))
    trash.save(repo, batch)
    if not batch.waiting:
        repo.git.run("update-ref", "-d", trash.keeper(batch.id), check=False)


def _restore_refs(repo: Repository, batch: Batch) -> tuple[set[int], dict[int, str]]:
    existing, orders, problems = repo.git.refs("refs/heads", "refs/qq/runs"), {}, {}
    for number in batch.waiting:
        refs = batch.items[number].refs
        if any(existing.get(ref, commit) != commit for ref, commit in refs.items()):
            problems[number] = "a newer one has its name"
        elif missing := [f"create {ref} {c}" for ref, c in refs.items() if ref not in existing]:
            orders[number] = missing
    problems |= {number: str(error) for number, error in ref_transaction.carry_out(repo, orders)}
    for number in problems:
        commits = " or ".join(batch.items[number].refs.values())
        problems[number] += f". To get the old one: git branch NEW-NAME {commits}"
    return orders.keys() - problems.keys(), problems


def _restore_extras(repo: Repository, item: trash.Item, created: bool) -> None:
    """A branch's reflog, and settings such as its upstream."""
    log = trash.reflog(repo, item.name)
    # An undo that was killed may have made the branch, and not got as far as its log.
    if log.exists() and not (since := log.read_bytes()).startswith(item.reflog):
        log.write_bytes(item.reflog + (b"" if created else since))
    for key, value in (map(os.fsdecode, setting) for setting in item.settings):
        if key not in repo.git.config:
            repo.git.run("config", "--local", "--add", key, value)


def _move_back(place: Path, path: Path) -> str:
    if os.path.lexists(path) and not (place.is_dir() and path.is_dir() and not os.listdir(path)):
        raise QQError(f"something newer is in its place. The old one is {place}")
    path.parent.mkdir(parents=True, exist_ok=True)
    place.rename(path)
    return ""


def _restore_worktree(repo: Repository, batch: Batch, number: int) -> str | None:
    """Returns a note on how it came back, or None if it had never left."""
    item, note = batch.items[number], ""
    if not (record := trash.kept_at(repo, batch, number, 0)):
        return None
    tree, original = Path(item.name), Path(item.paths[0])
    folder = trash.kept_at(repo, batch, number, 1) if len(item.paths) > 1 else None
    with files.lock(repo.state.lock("worktrees")):
        others = [Git(repo.common, repo.primary), *repo.linked()]
        if any(other.tree == tree for other in others):
            raise QQError(f"a newer worktree is in its place. The old one is {folder or record}")
        if folder:
            _move_back(folder, tree)
        if item.branch and item.head and (
            repo.git.resolve(f"refs/heads/{item.branch}") != item.head
            or any(item.branch in in_use.branches_of(other) for other in others)
        ):  # fmt: skip
            files.write_atomic(record / "HEAD", f"{item.head}\n")
            note = f"detached, because {item.branch} has moved or is checked out elsewhere"
        names = (original.with_name(f"{original.name}{n or ''}") for n in count())
        home = next(name for name in names if not name.exists())
        repoint = home != original and (tree / ".git").is_file()
        if repoint:
            _point(Git(home, tree))
        _move_back(record, home)
        for module in Git(home, tree).submodules() if repoint else ():
            _point(module)
    return note


def _point(checkout: Git) -> None:
    assert checkout.tree
    files.write_atomic(checkout.tree / ".git", f"gitdir: {checkout.folder}\n")
