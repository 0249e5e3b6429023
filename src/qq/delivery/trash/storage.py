"""What the trash holds: the record of each batch, and where its things are kept."""

import os
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from msgspec import Struct

from qq.core import files
from qq.core.errors import QQError
from qq.core.git import Git
from qq.core.git.repository import Repository

RETENTION = timedelta(days=30)


class Item(Struct):
    """One removed thing, such as a branch, a worktree, a document or a run."""

    kind: str
    name: str
    paths: list[str] = []  # a worktree's are its record, then its folder
    refs: dict[str, str] = {}
    branch: str | None = None  # a branch and its worktrees go or stay together
    head: str | None = None  # of a worktree
    settings: list[tuple[bytes, bytes]] = []  # a branch's section of the git config
    reflog: bytes = b""  # of a branch


class Batch(files.Record, kw_only=True):
    """The items that were removed together. `relocation` reads their kinds and paths too."""

    id: str
    time: datetime
    source: str  # what asked for the removal
    items: list[Item]
    restored: list[int] = []

    @property
    def waiting(self) -> list[int]:
        """The items that have not been restored, by index."""
        return sorted(set(range(len(self.items))) - set(self.restored))

    @property
    def keeper_ref(self) -> str:
        """The ref that shields the batch's commits from `git gc`."""
        return f"refs/qq/trash/{self.id}"


def branch_item(name: str, tip: str) -> Item:
    return Item("branch", name, refs={f"refs/heads/{name}": tip}, branch=name)


def worktree_item(checkout: Git) -> Item:
    record = Git(checkout.folder)
    tree = str(checkout.tree)
    # The record goes first: left without its folder, `git worktree prune` would destroy it.
    paths = [str(checkout.folder)]
    if os.path.lexists(tree):
        paths.append(tree)
    return Item("worktree", tree, paths, branch=record.branch(), head=record.resolve("HEAD"))


def reflog_file(repo: Repository, branch: str) -> Path:
    return repo.common / "logs/refs/heads" / branch


def batches(repo: Repository) -> list[Batch]:
    """Returns every batch, oldest first."""
    found = [files.load(folder.record, Batch) for folder in repo.state.every_trash_batch()]
    return sorted(found, key=lambda batch: batch.time)


def save(repo: Repository, batch: Batch, durable: bool = False) -> None:
    files.save(repo.state.trash_batch(batch.id).record, batch, spare=True, durable=durable)


def places(repo: Repository, batch: Batch, number: int, *, part: int) -> list[Path]:
    """Returns where one path of an item can be kept, the batch's own folder first."""
    path = Path(batch.items[number].paths[part])
    return repo.state.trash_batch(batch.id).places(repo.common, number=number, part=part, path=path)


def kept_at(repo: Repository, batch: Batch, number: int, *, part: int) -> Path | None:
    """Returns where one path of an item is, if it is in the trash."""
    return next(filter(os.path.lexists, places(repo, batch, number, part=part)), None)


def folders(repo: Repository, batch: Batch) -> list[Path]:
    """Returns the folders that hold what a batch removed, with the batch's own last."""
    elsewhere = set()
    for number, item in enumerate(batch.items):
        for part in range(len(item.paths)):
            for place in places(repo, batch, number, part=part)[1:]:
                elsewhere.add(place.parent)
    return [*filter(Path.exists, elsewhere), repo.state.trash_batch(batch.id).root]


def size(repo: Repository) -> int:
    """Returns the trash's bytes on disk, without the commits, which git stores."""
    roots = []
    try:
        for batch in batches(repo):
            roots += folders(repo, batch)
    except (QQError, OSError):  # a scan reports the damaged record
        roots = [repo.state.trash]
    return sum(map(bytes_under, roots))


def bytes_under(root: Path) -> int:
    total = 0
    for parent, _, names in os.walk(root):
        for name in names:
            with suppress(OSError):
                total += os.lstat(f"{parent}/{name}").st_blocks * 512
    return total
