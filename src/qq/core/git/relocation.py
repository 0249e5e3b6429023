"""After a repository has moved: correcting the paths that lead into it. Safe to repeat."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path

from qq.core import files
from qq.core.git import Git
from qq.core.git.repository import Repository
from qq.delivery import trash

_RECORDS = ("runs/*/run.json", "trash/*/batch.json", "openwiki/originals.json")


@dataclass
class _Move:
    old: Path
    new: Path

    def of(self, path: Path) -> Path:
        return self.new / path.relative_to(self.old) if path.is_relative_to(self.old) else path

    def rewrite(self, file: Path, count: int = 0) -> None:
        """Replaces the start of each path in one of git's pointers, or in a JSON record."""
        # A delegate may have left a link, or anything else, in a pointer's place.
        if not files.is_plain(file) or file.stat().st_size > 64 * files.MB:
            return
        old, new = (os.fsencode(_spelled(path, file)) for path in (self.old, self.new))
        # One may lie inside the other, and a path that is already new must stay as it is.
        either = b"|".join(map(re.escape, sorted((old, new), key=len, reverse=True)))
        pattern = rb'(^|^gitdir: |(?<!\\)")(?:%b)(?=[/"\n])' % either
        before = file.read_bytes()
        if (after := re.sub(pattern, lambda found: found[1] + new, before, count=count)) != before:
            status = file.stat()
            files.write_atomic(file, after)
            os.utime(file, (status.st_atime, status.st_mtime))  # reap goes by a record's age


def _spelled(path: Path, file: Path) -> str:
    return json.dumps(str(path), ensure_ascii=False)[1:-1] if ".json" in file.name else str(path)


def follow(repo: Repository, was: Path) -> None:
    """`was` is where its git folder used to be."""
    in_checkout = was.name == repo.common.name == ".git"
    move = _Move(was.parent, repo.primary) if in_checkout else _Move(was, repo.common)
    for record in (path for pattern in _RECORDS for path in repo.state.root.glob(pattern)):
        move.rewrite(record)
        move.rewrite(files.spare_of(record))
    for record in repo.state.runs.glob("*/run.json"):
        if os.fsencode(_spelled(move.new, record)) in record.read_bytes():
            for session in record.parent.glob("work/sessions/*.jsonl"):
                move.rewrite(session, count=1)  # Pi finds it by the folder that it names first
    for borrower in repo.state.runs.glob("*/work/git/*/*/objects/info/alternates"):
        move.rewrite(borrower)
    for pointer in repo.common.glob("worktrees/*/gitdir"):
        move.rewrite(pointer)
    for checkout in repo.linked():
        assert checkout.tree
        _reconnect(move, checkout.folder, checkout.tree, checkout.folder)
    for batch in trash.batches(repo):
        for number, item in enumerate(batch.items):
            if item.kind == "worktree":
                kept = [trash.kept_at(repo, batch, number, n) for n in range(len(item.paths))]
                if kept[0]:
                    move.rewrite(kept[0] / "gitdir")
                if kept[0] and kept[1:] and kept[1]:
                    _reconnect(move, kept[0], kept[1], Path(item.paths[0]))


def _reconnect(move: _Move, record: Path, tree: Path, home: Path) -> None:
    """A worktree's record and folder, which may be in the trash. `home` is the record's place."""
    move.rewrite(link := tree / ".git")
    # A copy of a repository also lists the original's worktrees.
    if not (link.is_file() and link.read_bytes() == os.fsencode(f"gitdir: {home}\n")):
        return
    top = Path(os.fsdecode((record / "gitdir").read_bytes())).parent
    # A submodule and its git folder name each other by relative paths, which no longer meet.
    for parent, folders, names in os.walk(record / "modules"):
        if "HEAD" not in names:
            continue
        folders[:] = {"modules"} & set(folders)
        module, place = Git(Path(parent), Path(parent)), home / Path(parent).relative_to(record)
        before = _Move(move.new, move.old).of(place) / module.config.get("core.worktree", "")
        if (inner := move.of(Path(os.path.normpath(before)))).is_relative_to(top):
            if files.is_plain(pointer := tree / inner.relative_to(top) / ".git"):
                files.write_atomic(pointer, f"gitdir: {place}\n")
            module.run("config", "core.worktree", inner)
