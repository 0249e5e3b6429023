"""Importing a delegate's commits. Its git folder is only ever opened inside the sandbox."""

import hashlib
import os
import re
import shutil
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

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
# run's branch come first; where one of them names no commit, the other stands in.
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


class _Tips(NamedTuple):
    """Where a private git folder's refs point."""

    head: str
    branch: str  # the tip of the run's branch
    new: set[str]  # every tip that no real ref leads to


def import_commits(
    context: SandboxContext,
    private_repo: PrivateRepo,
    *,
    protected_commit: str | None,
    keep_under: str,
) -> str | None:
    """Moves the real branch to the delegate's HEAD, or returns why it could not.

    Stashes, side branches, tags and a HEAD that is turned down are kept as refs under `keep_under`.
    History up to `protected_commit` may not be rewritten. If this raises, it can be called again.
    """
    real = private_repo.real
    try:
        tips = _import_objects(context, private_repo)
    except QQError as error:
        if _FULL.search(str(error)):
            raise  # the run keeps its private folder, so they are imported once there is room
        why = one_line(str(error), 400)
        return f"The commits could not be read from {private_repo.private}: {why}"
    _import_lfs(Path(private_repo.private), private_git.common_folder(real))
    strayed = bool(protected_commit) and _has_strayed(real, tips)
    tip = tips.branch if strayed else tips.head
    problem = None
    if tip != private_repo.head:
        problem = _advance(private_repo, tip, protected_commit=protected_commit, kept=keep_under)
    if kept := _unreachable(real, tips.new):
        updates = "".join(f"update {keep_under}/{commit[:12]} {commit}\n" for commit in kept)
        real.run("update-ref", "--stdin", stdin=updates.encode())
    if strayed and not problem:
        return (
            f"The turn ended away from its branch, on {tips.head[:12]}. The branch is at "
            f"{tips.branch[:12]} and checked out again, but the files are as they were left."
        )
    return problem


def _has_strayed(real: Git, tips: _Tips) -> bool:
    """Whether HEAD is on other commits. A new branch on top of the run's is still its work."""
    if tips.head == tips.branch:
        return False
    return not (tips.head in tips.new and real.is_ancestor(tips.branch, tips.head))


def _unreachable(real: Git, tips: set[str]) -> set[str]:
    """Those of `tips` that no ref leads to. Fails if an object of theirs is missing."""
    if not tips:
        return set()
    asked = "".join(f"{tip}^{{commit}}\n" for tip in tips).encode()
    walk = ("rev-list", "--objects", "--no-object-names", "--stdin", "--not", "--all", "--")
    return tips & set(real.text(*walk, stdin=asked).split())


def _import_objects(context: SandboxContext, private_repo: PrivateRepo) -> _Tips:
    """Copies a private folder's new objects into the real repository, which checks them."""
    real = private_repo.real
    known = {private_repo.head, *real.refs("refs/heads", "refs/tags").values()}
    pack = Path(f"{private_repo.private}.pack")
    exit_code, said = _export(context, private_repo, known=known, pack=pack)
    process.refuse_if_killed("The export of the commits", exit_code)
    with pack.open("rb", buffering=0) as exported:
        tips = exported.readline(16 * files.MB).decode(errors="replace").split()
        if exit_code or len(tips) < 2 or not all(map(_ID.fullmatch, tips)):
            raise QQError(said or "no HEAD", Outcome.FAILED)
        object_count = int.from_bytes(os.pread(exported.fileno(), 4, exported.tell() + 8))
        if object_count:
            real.run("index-pack", "--strict", "--stdin", stdin=exported)
    new = _unreachable(real, set(tips) - known)
    pack.unlink()
    return _Tips(head=tips[0], branch=tips[1], new=new)


def _export(
    context: SandboxContext, private_repo: PrivateRepo, *, known: set[str], pack: Path
) -> tuple[int, str]:
    """Writes the tips and new objects to `pack`, confined. Returns git's exit code and errors."""
    private = Path(private_repo.private)
    # A run that was canceled or timed out still gets its commits back.
    patient = Stop(600, signals=False)
    context = replace(context, tree=private, writable=False, cache="none")
    context = replace(context, grants=Grants(), stop=patient)
    access = ExtraAccess(read=private_git.object_folders(private_repo.real), write=[private])
    branch = f"refs/heads/{private_repo.branch}" if private_repo.branch else "HEAD"
    with (
        files.open_private(pack, "w+b") as output,
        files.open_private(pack.with_suffix(".in"), "w+b") as given,
    ):
        given.write("".join(f"{tip}\n" for tip in known).encode())
        given.seek(0)
        argv: process.Argv = [programs.require("bash"), "-c", _EXPORT, "export", private, branch]
        command = Command(argv, private, {}, stdin=given, stdout=output, stderr=process.PIPE)
        with context.start(command, access) as child:
            child.stdout = child.stderr  # the stream that `lines` reads
            said = b"".join(process.lines(child, context.stop.check))
    return child.returncode, said.decode(errors="replace")


def _advance(
    private_repo: PrivateRepo, head: str, *, protected_commit: str | None, kept: str
) -> str | None:
    """Moves the real branch to `head`, or returns why it may not be moved."""
    real = private_repo.real
    if protected_commit and not real.is_ancestor(protected_commit, head):
        return (
            f"HEAD no longer builds on {protected_commit[:12]}, which may not be rewritten, so "
            "the branch stayed where it was. The edits are in the worktree, and the commits under "
            f"{kept}."
        )
    current = real.resolve("HEAD")
    if current not in (private_repo.head, head) or real.branch() != private_repo.branch:
        return (
            "Someone else moved the branch during the run. The edits are in the worktree, and "
            f"the commits under {kept}."
        )
    real.run("update-ref", "-m", "qq: a delegate's commits", "HEAD", head, current or "")
    _update_index(real, private_repo.head, head)
    return None


def _update_index(real: Git, old: str, new: str) -> None:
    """Updates only the changed entries, so whatever else the operator staged stays staged."""
    fields = real.fields("diff-tree", "-r", "-z", "--no-renames", old, new, "--")
    entries = []
    for change, path in zip(fields[::2], fields[1::2], strict=True):
        _, new_mode, _, new_object, _ = change.split(" ")
        entries.append(f"{new_mode} {new_object}\t{path}\0")
    real.run("update-index", "-z", "--index-info", stdin=os.fsencode("".join(entries)))


def _import_lfs(private: Path, common: Path) -> None:
    """Copies each new LFS object whose content matches its name."""
    for source in private.glob("lfs/objects/??/??/*"):
        target = common / source.relative_to(private)
        if target.exists() or not files.is_plain(source):
            continue
        with source.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != source.name:
                continue
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_suffix(".part")
        shutil.copyfile(source, partial)
        partial.replace(target)
