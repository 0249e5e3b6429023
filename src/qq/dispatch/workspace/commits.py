"""Bringing a delegate's commits home. Its git folder is only ever opened inside the sandbox."""

import hashlib
import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

from qq.core import files, process, programs
from qq.core.config import Grants
from qq.core.errors import Outcome, QQError
from qq.core.git import Git
from qq.core.stop import Stop
from qq.core.text import one_line
from qq.sandbox import private_git
from qq.sandbox.base import Command
from qq.sandbox.context import ExtraAccess, SandboxContext
from qq.sandbox.records import PrivateRepo

# Prints one line of tips, then a pack of the objects that the private folder added. HEAD and the
# lent branch come first; where one of them names no commit, the other stands in.
_EXPORT = """
export GIT_DIR="$1" GIT_NO_REPLACE_OBJECTS=1
ask() { git "$@"; code=$?; [ $code -le 128 ] || return $code; }  # fails only if git is killed
cd "$GIT_DIR" && git rev-parse --git-dir >/dev/null || exit
head=$(ask rev-parse -q --verify 'HEAD^{commit}') || exit
own=$(ask rev-parse -q --verify "$2^{commit}") || exit
stashes=$(ask rev-list -g refs/stash 2>/dev/null) || exit
others=$(ask rev-list --no-walk --branches --tags) || exit
tips="${head:-$own} ${own:-$head} $stashes $others"
[ -n "$head$own" ] && echo $tips || exit
set -o pipefail
{ printf '%s\\n' $tips --not; cat; } | git pack-objects --revs --local --stdout -q
"""
_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_FULL = re.compile(r"No space left on device|Out of diskspace|Disk quota exceeded")


def import_commits(
    cell: SandboxContext, loan: PrivateRepo, floor: str | None, keep_under: str
) -> str | None:
    """Moves the real branch to the delegate's HEAD, or returns why it could not.

    Stashes, side branches, tags and a HEAD that is turned down are kept as refs under `keep_under`.
    History at and below `floor` may not be rewritten. If this raises, it can be called again.
    """
    real = loan.real
    try:
        head, own, new = _import_objects(cell, loan)
    except QQError as error:
        if _FULL.search(str(error)):
            raise  # the loan stays open, so they come home once there is room
        return f"The commits could not be read from {loan.private}: {one_line(str(error), 400)}"
    _import_lfs(Path(loan.private), private_git.common_folder(real))
    # A new branch on top of its own is still its work. A look at other commits is not.
    strayed = bool(floor) and head != own and not (head in new and real.is_ancestor(own, head))
    tip = own if strayed else head
    problem = None if tip == loan.head else _advance(loan, tip, floor, keep_under)
    if kept := _unreachable(real, new):
        updates = "".join(f"update {keep_under}/{commit[:12]} {commit}\n" for commit in kept)
        real.run("update-ref", "--stdin", stdin=updates.encode())
    if strayed and not problem:
        return (
            f"The turn ended away from its branch, on {head[:12]}. The branch is at {own[:12]} "
            "and checked out again, but the files are as they were left."
        )
    return problem


def _unreachable(real: Git, tips: set[str]) -> set[str]:
    """Those of `tips` that no ref leads to. Fails if an object of theirs is missing."""
    if not tips:
        return set()
    asked = "".join(f"{tip}^{{commit}}\n" for tip in tips).encode()
    walk = ("rev-list", "--objects", "--no-object-names", "--stdin", "--not", "--all", "--")
    return tips & set(real.text(*walk, stdin=asked).split())


def _import_objects(cell: SandboxContext, loan: PrivateRepo) -> tuple[str, str, set[str]]:
    """The delegate's HEAD, the tip of its branch, and every tip of its that is new here."""
    real, private = loan.real, Path(loan.private)
    known = {loan.head, *real.refs("refs/heads", "refs/tags").values()}
    # A run that was canceled or timed out still gets its commits back.
    patient = Stop(600, signals=False)
    cell = replace(cell, writable=False, cache="none", grants=Grants(), stop=patient)
    extra = ExtraAccess(read=private_git.object_folders(real), write=[private])
    pack = private.with_name(f"{private.name}.pack")
    with (
        files.open_private(pack, "w+b") as output,
        files.open_private(pack.with_suffix(".in"), "w+b") as given,
    ):
        given.write("".join(f"{tip}\n" for tip in known).encode())
        given.seek(0)
        own = f"refs/heads/{loan.branch}" if loan.branch else "HEAD"
        argv: process.Argv = [programs.require("bash"), "-c", _EXPORT, "export", private, own]
        command = Command(argv, private, {}, stdin=given, stdout=output, stderr=process.PIPE)
        with cell.start(command, extra) as child:
            child.stdout = child.stderr
            said = b"".join(process.lines(child, cell.stop.check))
    process.refuse_if_killed("The export of the commits", child.returncode)
    with pack.open("rb", buffering=0) as exported:
        tips = exported.readline(16 * files.MB).decode(errors="replace").split()
        if child.returncode or len(tips) < 2 or not all(map(_ID.fullmatch, tips)):
            raise QQError(said.decode(errors="replace") or "no HEAD", Outcome.FAILED)
        if any(os.pread(exported.fileno(), 4, exported.tell() + 8)):  # the number of objects
            real.run("index-pack", "--strict", "--stdin", stdin=exported)
    new = _unreachable(real, set(tips) - known)
    pack.unlink()
    return tips[0], tips[1], new


def _advance(loan: PrivateRepo, head: str, floor: str | None, kept: str) -> str | None:
    real = loan.real
    if floor and not real.is_ancestor(floor, head):
        return (
            f"HEAD no longer builds on {floor[:12]}, which may not be rewritten, so the branch "
            f"stayed where it was. The edits are in the worktree, and the commits under {kept}."
        )
    current = real.resolve("HEAD")
    if current not in (loan.head, head) or real.branch() != loan.branch:
        return (
            "Someone else moved the branch during the run. The edits are in the worktree, and "
            f"the commits under {kept}."
        )
    real.run("update-ref", "-m", "qq: a delegate's commits", "HEAD", head, current or "")
    _update_index(real, loan.head, head)
    return None


def _update_index(real: Git, old: str, new: str) -> None:
    """Touches only the changed entries, so whatever else the operator staged stays staged."""
    raw = real.fields("diff-tree", "-r", "-z", "--no-renames", old, new, "--")
    changes = [(meta.split(" "), path) for meta, path in zip(raw[::2], raw[1::2], strict=True)]
    entries = "".join(f"{meta[1]} {meta[3]}\t{path}\0" for meta, path in changes)
    real.run("update-index", "-z", "--index-info", stdin=os.fsencode(entries))


def _import_lfs(private: Path, common: Path) -> None:
    for source in private.glob("lfs/objects/??/??/*"):
        target = common / source.relative_to(private)
        if target.exists() or not files.is_plain(source):
            continue
        with source.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != source.name:
                continue
        target.parent.mkdir(parents=True, exist_ok=True)
        Path(shutil.copyfile(source, target.with_suffix(".part"))).replace(target)
