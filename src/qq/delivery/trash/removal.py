"""Moving things to the trash, and deleting them from it for good."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from qq.core import files
from qq.core.errors import Outcome, QQError
from qq.core.git import Git, worktrees
from qq.core.git.repository import Repository
from qq.delivery.merges.history import lines
from qq.delivery.trash import ignored_files, in_use, ref_transaction, storage
from qq.delivery.trash.storage import Batch, Item
from qq.verify import worktree

_DURABLE = {"core.fsync": "loose-object,reference"}
_OBJECT_ID = re.compile(rb"\b[0-9a-f]{40}(?:[0-9a-f]{24})?\b")


@contextmanager
def lock(repo: Repository) -> Iterator[None]:
    """Holds the trash's lock, once anything that a killed removal left has been put right."""
    with files.lock(repo.state.lock("trash")):
        ref_transaction.wait_for_git(repo)
        with suppress(QQError):  # a scan reports the damaged record
            _mend_reflogs(repo)
        yield


def _mend_reflogs(repo: Repository) -> None:
    """Gives back the reflog of a branch that the last batch did not get to delete.

    Git deletes the reflog first, so a killed removal can leave a branch without it.
    """
    batches = storage.batches(repo)
    if not batches:
        return
    tips = repo.git.refs("refs/heads")
    for item in batches[-1].items:
        if not item.reflog:
            continue
        log = storage.reflog_file(repo, item.name)
        still_there = item.refs.items() <= tips.items()
        if still_there and not log.exists():
            log.parent.mkdir(parents=True, exist_ok=True)
            log.write_bytes(item.reflog)


def retire(repo: Repository, branch: str, tip: str, checkout: Git | None) -> str:
    """Removes `branch`, if still at `tip`, and its worktree. Returns what `qq reap undo` takes."""
    with lock(repo):
        if repo.git.resolve(f"refs/heads/{branch}") != tip:
            raise QQError(f"{branch} is no longer at {tip[:10]}, so it stays.")
        for other in repo.checkouts():
            if other != checkout and branch in in_use.branches_of(other):
                raise QQError(f"{branch} is checked out in {other.tree}, so it stays.")
        items = []
        if checkout:
            if reason := in_use.Inspection(repo).obstacle(checkout):
                raise QQError(f"{checkout.tree} stays, because {reason}.")
            items.append(storage.worktree_item(checkout))
        items.append(storage.branch_item(branch, tip))
        batch, failures = discard(repo, items, f"retire {branch} {tip}")
    if failures:
        raise QQError(f"{branch} was not retired: {failures[min(failures)]}", Outcome.FAILED)
    return batch.id


def discard(repo: Repository, items: list[Item], source: str) -> tuple[Batch, dict[int, str]]:
    """Removes `items` as one batch, under `lock`. Also returns why any stayed, by index."""
    now = datetime.now(UTC)
    batch_id = f"{now:%Y%m%d-%H%M%S}-{os.urandom(2).hex()}"
    batch = Batch(id=batch_id, time=now, source=source, items=items)
    repo.register()
    _copy_branch_settings(repo, batch)
    _copy_reflogs(repo, batch)
    storage.save(repo, batch, durable=True)
    _keep_commits(repo, batch)

    removal = _Removal(repo, batch)
    removal.move_paths()
    removal.delete_refs()
    storage.save(repo, batch)
    removal.delete_rebuildable()
    return batch, removal.failures


def _copy_branch_settings(repo: Repository, batch: Batch) -> None:
    """Notes in each branch's item its section of the git config."""
    branches = {item.name: item for item in batch.items if item.kind == "branch"}
    for entry in repo.git.fields("config", "--local", "--list", "-z"):
        key, has_value, value = entry.partition("\n")
        name = key.removeprefix("branch.").rpartition(".")[0]
        if key.startswith("branch.") and name in branches:
            if not has_value:
                value = "true"
            branches[name].settings.append((os.fsencode(key), os.fsencode(value)))


def _copy_reflogs(repo: Repository, batch: Batch) -> None:
    for item in batch.items:
        log = storage.reflog_file(repo, item.name)
        if item.kind == "branch" and log.exists():
            item.reflog = log.read_bytes()


def _objects_named(item: Item) -> set[str]:
    """Returns the ids in an item's refs, HEAD and reflog, and in a worktree's own refs."""
    texts = [item.reflog]
    if item.kind == "worktree":
        record = Path(item.paths[0])
        for path in (record / "logs/HEAD", *record.glob("refs/**/*")):
            if path.is_file():
                texts.append(path.read_bytes())
    named = set(item.refs.values())
    named.update(map(bytes.decode, _OBJECT_ID.findall(b"\n".join(texts))))
    if item.head:
        named.add(item.head)
    return named


def _keep_commits(repo: Repository, batch: Batch) -> None:
    """Points the batch's keeper ref at a commit whose parents are all that its items name."""
    named = set()
    for item in batch.items:
        named |= _objects_named(item)
    kinds = repo.git.text("cat-file", "--batch-check", stdin=lines(named))
    commits = re.findall(r"^(\w+) commit ", kinds, re.M)
    if not commits:
        return
    who = f"qq <qq@localhost> {batch.time.timestamp():.0f} +0000"
    text = [
        f"tree {repo.git.text('mktree')}",
        *(f"parent {commit}" for commit in commits),
        f"author {who}",
        f"committer {who}",
        "",
        "Keep what qq has in its trash",
    ]
    store = ("hash-object", "-w", "-t", "commit", "--stdin")
    keeper = repo.git.run(*store, stdin=lines(text), settings=_DURABLE).stdout.decode().strip()
    repo.git.run("update-ref", batch.keeper_ref, keeper, settings=_DURABLE)


class _Removal:
    """Removes the items of a batch that has been written down."""

    def __init__(self, repo: Repository, batch: Batch) -> None:
        self.repo = repo
        self.batch = batch
        self.failures: dict[int, str] = {}
        self.rebuildable: dict[int, list[Path]] = {}  # in each worktree's folder

    def move_paths(self) -> None:
        for number, item in enumerate(self.batch.items):
            if not item.paths or number in self.failures:
                continue
            try:
                self._move(number)
            except (OSError, QQError) as error:
                self._fail(number, error)

    def delete_refs(self) -> None:
        """Deletes the refs of the items that have not failed, and their branches' settings."""
        commands = {}
        for number, item in enumerate(self.batch.items):
            if item.refs and number not in self.failures:
                commands[number] = [f"delete {ref} {commit}" for ref, commit in item.refs.items()]
        for number, refusal in ref_transaction.commit(self.repo, commands):
            self._fail(number, refusal)
        for number in commands.keys() - self.failures.keys():
            item = self.batch.items[number]
            if item.settings:
                self.repo.git.run("config", "--remove-section", f"branch.{item.name}", check=False)

    def delete_rebuildable(self) -> None:
        """Deletes, from the worktrees that have gone to the trash, what setup can make again."""
        for number, names in self.rebuildable.items():
            if tree := storage.kept_at(self.repo, self.batch, number, part=1):
                for name in names:
                    with suppress(OSError):  # then it goes when the batch does
                        files.remove_tree(tree / name)
        if self.rebuildable:
            # This also has setup run again in a worktree that is restored.
            worktree.remove_abandoned(self.repo)

    def _move(self, number: int) -> None:
        item = self.batch.items[number]
        with ExitStack() as locks:
            if item.kind == "worktree":
                checkout = Git(Path(item.paths[0]), Path(item.name))
                locks.enter_context(worktrees.writer_lock(checkout))
                if len(item.paths) > 1:
                    self.rebuildable[number] = ignored_files.rebuildable(checkout)
                locks.enter_context(files.lock(self.repo.state.lock("worktrees")))
            for part, path in enumerate(item.paths):
                _rename_on_its_drive(path, storage.places(self.repo, self.batch, number, part=part))

    def _fail(self, number: int, error: Exception) -> None:
        """Puts back an item that cannot go, and every other that shares its branch."""
        branch = self.batch.items[number].branch
        for other, item in enumerate(self.batch.items):
            if other == number or (branch and item.branch == branch):
                self.failures.setdefault(other, str(error))
                with suppress(OSError):  # `qq reap undo` can try again
                    self._put_back(other)
                    self.batch.restored.append(other)

    def _put_back(self, number: int) -> None:
        paths = self.batch.items[number].paths
        for part in reversed(range(len(paths))):
            if place := storage.kept_at(self.repo, self.batch, number, part=part):
                place.rename(paths[part])


def _rename_on_its_drive(path: str, places: list[Path]) -> None:
    """Renames `path` to the first of `places` that is on its drive. The last is beside it."""
    *preferred, beside = places
    for place in preferred:
        files.private_dir(place.parent)
        try:
            os.rename(path, place)
            return
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
    (files.private_dir(beside.parent) / ".gitignore").write_text("*\n")
    os.rename(path, beside)


def purge(repo: Repository, batch: Batch) -> None:
    """Deletes a batch for good."""
    repo.git.run("update-ref", "-d", batch.keeper_ref)
    for folder in storage.folders(repo, batch):
        files.remove_tree(folder)
        with suppress(OSError):
            folder.parent.rmdir()
