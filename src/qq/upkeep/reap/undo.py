"""Restoring from the trash. It goes by what is on disk, so a crash at any point can be undone."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from qq.core import files
from qq.core.errors import QQError
from qq.core.git import Git
from qq.core.git.repository import Repository
from qq.delivery.trash import in_use, ref_transaction, removal, storage
from qq.delivery.trash.storage import Batch, Item
from qq.upkeep.reap import report
from qq.upkeep.reap.findings import Remark


@dataclass
class Undone:
    restored: list[Remark] = field(default_factory=list)
    left: list[Remark] = field(default_factory=list)  # still in the trash


def undo(repo: Repository, reference: str | None) -> Undone:
    """Restores what a report or a batch removed; by default, the last removal not yet undone."""
    done = Undone()
    with removal.lock(repo):
        for batch in reversed(_select(repo, reference)):
            _restore(repo, batch, done)
    return done


def _select(repo: Repository, reference: str | None) -> list[Batch]:
    batches = storage.batches(repo)
    if reference is None:
        return _last_removal(batches)
    for batch in batches:
        if batch.id == reference:
            return [batch]
    given = report.read(repo, reference)
    found = [batch for batch in batches if batch.id == given.batch or batch.source == given.id]
    if not found:
        raise QQError(f"The trash holds nothing that {reference} removed.")
    return found


def _last_removal(batches: list[Batch]) -> list[Batch]:
    if not batches:
        raise QQError("The trash is empty, so there is nothing to undo.")
    waiting = [batch for batch in batches if batch.waiting]
    last = (waiting or batches)[-1]
    # An apply that was killed and run again made two batches.
    return [batch for batch in batches if batch.source == last.source]


def _restore(repo: Repository, batch: Batch, done: Undone) -> None:
    created, problems = _restore_refs(repo, batch)
    for number in batch.waiting:
        item = batch.items[number]
        if number in problems:
            done.left.append(Remark(item.kind, item.name, problems[number]))
            continue
        try:
            remark = _restore_item(repo, batch, number, refs_created=number in created)
        except (QQError, OSError) as error:
            done.left.append(Remark(item.kind, item.name, str(error)))
            continue
        batch.restored.append(number)
        if remark:
            done.restored.append(remark)
    storage.save(repo, batch)
    if not batch.waiting:
        repo.git.run("update-ref", "-d", batch.keeper_ref, check=False)


def _restore_refs(repo: Repository, batch: Batch) -> tuple[set[int], dict[int, str]]:
    """Creates the missing refs. Returns the items that got theirs, and why others cannot."""
    existing = repo.git.refs("refs/heads", "refs/qq")
    commands: dict[int, list[str]] = {}
    problems = {}
    for number in batch.waiting:
        refs = batch.items[number].refs
        if any(existing.get(ref, commit) != commit for ref, commit in refs.items()):
            problems[number] = "a newer one has its name"
            continue
        for ref, commit in refs.items():
            if ref not in existing:
                commands.setdefault(number, []).append(f"create {ref} {commit}")
    for number, refusal in ref_transaction.commit(repo, commands):
        problems[number] = str(refusal)
    for number in problems:
        commits = " or ".join(batch.items[number].refs.values())
        problems[number] += f". To get the old one: git branch NEW-NAME {commits}"
    return commands.keys() - problems.keys(), problems


def _restore_item(
    repo: Repository, batch: Batch, number: int, *, refs_created: bool
) -> Remark | None:
    """Restores all of an item but its refs. Returns None if no part of it had ever left."""
    item = batch.items[number]
    if item.kind == "worktree":
        return _restore_worktree(repo, batch, number)
    if item.kind == "branch":
        _restore_reflog(repo, item, refs_created)
        _restore_settings(repo, item)
    elif item.paths and (place := storage.kept_at(repo, batch, number, part=0)):
        _move_back(place, Path(item.paths[0]))
        return Remark(item.kind, item.name)
    if refs_created:
        return Remark(item.kind, item.name)
    return None


def _restore_reflog(repo: Repository, item: Item, just_created: bool) -> None:
    log = storage.reflog_file(repo, item.name)
    if not log.exists():
        return
    since = log.read_bytes()
    if since.startswith(item.reflog):
        return
    if just_created:
        log.write_bytes(item.reflog)
    else:  # an undo that was killed made the branch, and did not get as far as its log
        log.write_bytes(item.reflog + since)


def _restore_settings(repo: Repository, item: Item) -> None:
    """Gives a branch back its settings, such as its upstream."""
    for setting in item.settings:
        key, value = map(os.fsdecode, setting)
        if key not in repo.git.config:
            repo.git.run("config", "--local", "--add", key, value)


def _move_back(place: Path, path: Path) -> None:
    """Renames `place` to `path`, where only an empty folder may be."""
    if os.path.lexists(path):
        replaceable = place.is_dir() and path.is_dir() and not os.listdir(path)
        if not replaceable:
            raise QQError(f"something newer is in its place. The old one is {place}")
    path.parent.mkdir(parents=True, exist_ok=True)
    place.rename(path)


def _restore_worktree(repo: Repository, batch: Batch, number: int) -> Remark | None:
    """Restores a worktree's folder, then its record. Returns None if it had never left."""
    item = batch.items[number]
    record = storage.kept_at(repo, batch, number, part=0)
    if not record:
        return None
    folder = None
    if len(item.paths) > 1:
        folder = storage.kept_at(repo, batch, number, part=1)
    tree = Path(item.name)
    remark = Remark(item.kind, item.name)
    with files.lock(repo.state.lock("worktrees")):
        if any(other.tree == tree for other in repo.checkouts()):
            raise QQError(f"a newer worktree is in its place. The old one is {folder or record}")
        if folder:
            _move_back(folder, tree)
        if _must_detach(repo, item):
            files.write_atomic(record / "HEAD", f"{item.head}\n")
            remark.reason = f"detached, because {item.branch} has moved or is checked out elsewhere"
        _restore_record(record, Path(item.paths[0]), tree)
    return remark


def _must_detach(repo: Repository, item: Item) -> bool:
    """True if a worktree's branch has moved since, or is checked out elsewhere."""
    if not item.branch or not item.head:
        return False
    if repo.git.resolve(f"refs/heads/{item.branch}") != item.head:
        return True
    return any(item.branch in in_use.branches_of(other) for other in repo.checkouts())


def _restore_record(record: Path, original: Path, tree: Path) -> None:
    """Moves a worktree's record back, under a new name if another worktree has taken its own."""
    home = original
    number = 0
    while home.exists():
        number += 1
        home = original.with_name(f"{original.name}{number}")
    if home == original or not (tree / ".git").is_file():
        _move_back(record, home)
        return
    checkout = Git(home, tree)
    _point_at_git_folder(checkout)
    _move_back(record, home)
    for module in checkout.submodules():
        _point_at_git_folder(module)


def _point_at_git_folder(checkout: Git) -> None:
    assert checkout.tree
    files.write_atomic(checkout.tree / ".git", f"gitdir: {checkout.folder}\n")
