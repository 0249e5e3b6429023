"""Removing things restorably. A batch is written down in full before anything is touched.

Folders are only ever renamed, so a crash leaves each either in place or in the trash.
"""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from msgspec import Struct

from qq.core import files
from qq.core.errors import Outcome, QQError
from qq.core.git import Git, worktrees
from qq.core.git.repository import Repository
from qq.delivery.merges.history import lines
from qq.delivery.trash import in_use, ref_transaction

RETENTION = timedelta(days=30)
_DURABLE = {"core.fsync": "loose-object,reference"}
_OBJECT_ID = re.compile(rb"\b[0-9a-f]{40}(?:[0-9a-f]{24})?\b")


class Item(Struct):
    kind: str
    name: str
    paths: list[str] = []  # a worktree's are its record, then its folder
    refs: dict[str, str] = {}
    branch: str | None = None  # a branch and its worktrees go or stay together
    head: str | None = None  # of a worktree
    settings: list[tuple[bytes, bytes]] = []  # a branch's section of the git config
    reflog: bytes = b""  # of a branch


class Batch(files.Record, kw_only=True):
    id: str
    time: datetime
    source: str  # what asked for the removal
    items: list[Item]
    restored: list[int] = []

    @property
    def waiting(self) -> list[int]:
        """The items that have not been restored, by index."""
        return sorted(set(range(len(self.items))) - set(self.restored))


def branch_item(name: str, tip: str) -> Item:
    return Item("branch", name, refs={f"refs/heads/{name}": tip}, branch=name)


def worktree_item(checkout: Git) -> Item:
    record, tree = Git(checkout.folder), str(checkout.tree)
    # The record goes first: left without its folder, `git worktree prune` would destroy it.
    paths = [str(checkout.folder), *([tree] if os.path.lexists(tree) else [])]
    return Item("worktree", tree, paths, branch=record.branch(), head=record.resolve("HEAD"))


def folder(repo: Repository, batch_id: str) -> Path:
    return repo.state.trash / batch_id


def reflog(repo: Repository, branch: str) -> Path:
    return repo.common / "logs/refs/heads" / branch


def keeper(batch_id: str) -> str:
    """The ref that shields a batch's commits from `git gc`."""
    return f"refs/qq/trash/{batch_id}"


def batches(repo: Repository) -> list[Batch]:
    """Oldest first."""
    found = [files.load(path, Batch) for path in repo.state.trash.glob("*/batch.json")]
    return sorted(found, key=lambda batch: batch.time)


def save(repo: Repository, batch: Batch, durable: bool = False) -> None:
    files.save(folder(repo, batch.id) / "batch.json", batch, spare=True, durable=durable)


@contextmanager
def lock(repo: Repository) -> Iterator[None]:
    with files.lock(repo.state.lock("trash")):
        ref_transaction.settle(repo)
        with suppress(QQError):  # a scan reports the damaged record
            _mend_reflogs(repo)
        yield


def _mend_reflogs(repo: Repository) -> None:
    """Git deletes a branch's reflog first, so a killed removal can leave a branch without it."""
    logged = [item for batch in batches(repo)[-1:] for item in batch.items if item.reflog]
    tips = repo.git.refs("refs/heads") if logged else {}
    for item in logged:
        if item.refs.items() <= tips.items() and not (log := reflog(repo, item.name)).exists():
            log.parent.mkdir(parents=True, exist_ok=True)
            log.write_bytes(item.reflog)


def places(repo: Repository, batch: Batch, number: int, part: int) -> list[Path]:
    """Where a path can be kept. A rename cannot leave its drive, so there are three."""
    path = Path(batch.items[number].paths[part])
    homes = [repo.state.trash, repo.common / "qq-trash", path.parent / ".qq-trash"]
    return [home / batch.id / f"{number}-{part}-{path.name[:50]}" for home in homes]


def holdings(repo: Repository, batch: Batch) -> list[Path]:
    """The folders that hold what a batch removed, with the batch's own last."""
    parts = ((n, part) for n, item in enumerate(batch.items) for part in range(len(item.paths)))
    elsewhere = {p.parent for n, part in parts for p in places(repo, batch, n, part)[1:]}
    return [*filter(Path.exists, elsewhere), folder(repo, batch.id)]


def size(repo: Repository) -> int:
    """Bytes on disk, without the commits, which git stores."""
    try:
        roots = [holding for batch in batches(repo) for holding in holdings(repo, batch)]
    except (QQError, OSError):  # a scan reports the damaged record
        roots = [repo.state.trash]
    total = 0
    for parent, _, names in (entry for root in roots for entry in os.walk(root)):
        for name in names:
            with suppress(OSError):
                total += os.lstat(f"{parent}/{name}").st_blocks * 512
    return total


def retire(repo: Repository, branch: str, tip: str, checkout: Git | None) -> str:
    """Removes `branch`, if still at `tip`, and its worktree. Returns what `qq reap undo` takes."""
    with lock(repo):
        if repo.git.resolve(f"refs/heads/{branch}") != tip:
            raise QQError(f"{branch} is no longer at {tip[:10]}, so it stays.")
        for other in (Git(repo.common, repo.primary), *repo.linked()):
            if other != checkout and branch in in_use.branches_of(other):
                raise QQError(f"{branch} is checked out in {other.tree}, so it stays.")
        if checkout and (reason := in_use.Inspection(repo).obstacle(checkout)):
            raise QQError(f"{checkout.tree} stays, because {reason}.")
        items = [*([worktree_item(checkout)] if checkout else []), branch_item(branch, tip)]
        batch, failures = discard(repo, items, f"retire {branch} {tip}")
    if failures:
        raise QQError(f"{branch} was not retired: {failures[min(failures)]}", Outcome.FAILED)
    return batch.id


def discard(repo: Repository, items: list[Item], source: str) -> tuple[Batch, dict[int, str]]:
    """Removes `items` as one batch, under `lock`. Also returns why any stayed, by index."""
    now = datetime.now(UTC)
    batch_id = f"{now:%Y%m%d-%H%M%S}-{os.urandom(2).hex()}"
    batch = Batch(id=batch_id, time=now, source=source, items=items)
    _write_down(repo, batch)
    failures: dict[int, str] = {}

    def fail(number: int, error: Exception) -> None:
        branch = items[number].branch
        partners = [n for n, item in enumerate(items) if branch and item.branch == branch]
        for partner in partners or [number]:
            failures.setdefault(partner, str(error))
            with suppress(OSError):  # `qq reap undo` can try again
                _put_back(repo, batch, partner)
                batch.restored.append(partner)

    for number, item in enumerate(items):
        try:
            if item.paths and number not in failures:
                _move(repo, batch, number)
        except (OSError, QQError) as error:
            fail(number, error)
    orders = {
        number: [f"delete {ref} {commit}" for ref, commit in item.refs.items()]
        for number, item in enumerate(items)
        if item.refs and number not in failures
    }
    for number, refusal in ref_transaction.carry_out(repo, orders):
        fail(number, refusal)
    for number in orders.keys() - failures.keys():
        if items[number].settings:
            repo.git.run("config", "--remove-section", f"branch.{items[number].name}", check=False)
    save(repo, batch)
    return batch, failures


def _write_down(repo: Repository, batch: Batch) -> None:
    """Saves the batch, the reflogs and settings of its branches, and every commit they name."""
    repo.register()
    branches = {item.name: item for item in batch.items if item.kind == "branch"}
    for entry in repo.git.fields("config", "--local", "--list", "-z"):
        key, given, value = entry.partition("\n")
        name = key.removeprefix("branch.").rpartition(".")[0]
        if key.startswith("branch.") and name in branches:
            setting = os.fsencode(key), os.fsencode(value if given else "true")
            branches[name].settings.append(setting)
    named = {
        commit for item in batch.items for commit in (*item.refs.values(), item.head) if commit
    }
    for item in batch.items:
        texts = []
        if item.kind == "worktree":
            logs = [Path(item.paths[0], "logs/HEAD"), *Path(item.paths[0]).glob("refs/**/*")]
            texts = [log.read_bytes() for log in logs if log.is_file()]
        elif item.kind == "branch" and (log := reflog(repo, item.name)).exists():
            item.reflog = log.read_bytes()
        named.update(map(bytes.decode, _OBJECT_ID.findall(b"\n".join([item.reflog, *texts]))))
    save(repo, batch, durable=True)
    kinds = repo.git.text("cat-file", "--batch-check", stdin=lines(named))
    if commits := re.findall(r"^(\w+) commit ", kinds, re.M):
        who = f"qq <qq@localhost> {batch.time.timestamp():.0f} +0000"
        text = [f"tree {repo.git.text('mktree')}", *(f"parent {commit}" for commit in commits)]
        text += [f"author {who}", f"committer {who}", "", "Keep what qq has in its trash"]
        store = ("hash-object", "-w", "-t", "commit", "--stdin")
        kept = repo.git.run(*store, stdin=lines(text), settings=_DURABLE).stdout.decode().strip()
        repo.git.run("update-ref", keeper(batch.id), kept, settings=_DURABLE)


def _move(repo: Repository, batch: Batch, number: int) -> None:
    item = batch.items[number]
    with ExitStack() as locks:
        if item.kind == "worktree":
            locks.enter_context(worktrees.writer_lock(Git(Path(item.paths[0]), Path(item.name))))
            locks.enter_context(files.lock(repo.state.lock("worktrees")))
        for part, path in enumerate(item.paths):
            choices = places(repo, batch, number, part)
            for place in choices:
                files.private_dir(place.parent)
                if place is choices[-1]:
                    (place.parent / ".gitignore").write_text("*\n")
                try:
                    os.rename(path, place)
                    break
                except OSError as error:
                    if error.errno != errno.EXDEV or place is choices[-1]:
                        raise


def kept_at(repo: Repository, batch: Batch, number: int, part: int) -> Path | None:
    return next(filter(os.path.lexists, places(repo, batch, number, part)), None)


def _put_back(repo: Repository, batch: Batch, number: int) -> None:
    for part, path in reversed(list(enumerate(batch.items[number].paths))):
        if place := kept_at(repo, batch, number, part):
            place.rename(path)


def purge(repo: Repository, batch: Batch) -> None:
    """Deletes a batch for good."""
    repo.git.run("update-ref", "-d", keeper(batch.id))
    for holding in holdings(repo, batch):
        files.remove_tree(holding)
        with suppress(OSError):
            holding.parent.rmdir()
