"""After a repository has moved: correcting the paths that lead into it. Safe to repeat."""

import json
import os
import re
from pathlib import Path

from msgspec import Struct

from qq.core import files, layout
from qq.core.git import Git

_LARGEST_FILE = 64 * files.MB


class _TrashedItem(Struct):
    kind: str
    paths: list[str] = []


class _TrashBatch(files.Record, kw_only=True):
    """As much of a trash batch's record as it takes to find its worktrees."""

    items: list[_TrashedItem]


class _Move(Struct):
    old: Path
    new: Path

    def of(self, path: Path) -> Path:
        """Returns where `path` is after the move."""
        if path.is_relative_to(self.old):
            return self.new / path.relative_to(self.old)
        return path

    def rewrite(self, file: Path, count: int = 0) -> None:
        """Replaces the start of each path in one of git's pointers, or in a JSON record."""
        # A delegate may have left a link, or anything else, in a pointer's place.
        if not files.is_plain(file) or file.stat().st_size > _LARGEST_FILE:
            return
        old = _spelled(self.old, file)
        new = _spelled(self.new, file)
        # One may lie inside the other, and a path that is already new must stay as it is.
        longest_first = sorted((old, new), key=len, reverse=True)
        either = b"|".join(map(re.escape, longest_first))
        pattern = rb'(^|^gitdir: |(?<!\\)")(?:%b)(?=[/"\n])' % either
        before = file.read_bytes()
        after = re.sub(pattern, lambda found: found[1] + new, before, count=count)
        if after != before:
            status = file.stat()
            files.write_atomic(file, after)
            os.utime(file, (status.st_atime, status.st_mtime))  # reap goes by a record's age


def _spelled(path: Path, file: Path) -> bytes:
    """Returns `path` as it would be written in `file`."""
    if ".json" in file.name:
        return os.fsencode(json.dumps(str(path), ensure_ascii=False)[1:-1])
    return os.fsencode(path)


def follow(state: layout.RepositoryState, was: Path, common: Path) -> None:
    """Corrects the runs, worktrees and trash of a git folder that moved from `was` to `common`."""
    move = _Move(was, common)
    if was.name == common.name == ".git":
        move = _Move(was.parent, common.parent)
    _follow_record(move, state.openwiki_originals)
    for run in state.every_run():
        _follow_run(move, run)
    for pointer in common.glob("worktrees/*/gitdir"):
        move.rewrite(pointer)
    for checkout in Git(common).linked():
        _reconnect(move, checkout, home=checkout.folder)
    for batch in state.every_trash_batch():
        _follow_trash(move, batch, common)


def _follow_record(move: _Move, record: Path) -> None:
    move.rewrite(record)
    move.rewrite(files.spare_of(record))


def _follow_run(move: _Move, run: layout.RunFolder) -> None:
    _follow_record(move, run.record)
    if run.record.exists() and _spelled(move.new, run.record) in run.record.read_bytes():
        for session in run.session_files():
            move.rewrite(session, count=1)  # Pi finds it by the folder that it names first
    for alternates in run.alternates_files():
        move.rewrite(alternates)


def _follow_trash(move: _Move, batch: layout.TrashFolder, common: Path) -> None:
    _follow_record(move, batch.record)
    for number, item in enumerate(files.load(batch.record, _TrashBatch).items):
        if item.kind != "worktree":
            continue
        kept = {}
        for part, path in enumerate(item.paths):
            places = batch.places(common, number=number, part=part, path=Path(path))
            kept[part] = next(filter(os.path.lexists, places), None)
        record = kept[0]
        tree = kept.get(1)
        if record:
            move.rewrite(record / "gitdir")
        if record and tree:
            _reconnect(move, Git(record, tree), home=Path(item.paths[0]))


def _reconnect(move: _Move, checkout: Git, home: Path) -> None:
    """Points a worktree and its submodules at their git folders.

    The worktree may be in the trash. `home` is where its record is when it is not.
    """
    assert checkout.tree
    link = checkout.tree / ".git"
    move.rewrite(link)
    # A copy of a repository also lists the original's worktrees.
    if not link.is_file() or link.read_bytes() != os.fsencode(f"gitdir: {home}\n"):
        return
    top = Path(os.fsdecode((checkout.folder / "gitdir").read_bytes())).parent
    move_back = _Move(move.new, move.old)
    # A submodule and its git folder name each other by relative paths, which no longer meet.
    for folder in checkout.module_folders():
        module = Git(folder, folder)
        module_home = home / folder.relative_to(checkout.folder)
        old_tree = move_back.of(module_home) / module.config.get("core.worktree", "")
        new_tree = move.of(Path(os.path.normpath(old_tree)))
        if not new_tree.is_relative_to(top):
            continue
        pointer = checkout.tree / new_tree.relative_to(top) / ".git"
        if files.is_plain(pointer):
            files.write_atomic(pointer, f"gitdir: {module_home}\n")
        module.run("config", "core.worktree", new_tree)
