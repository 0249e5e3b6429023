"""Running OpenWiki so that it changes `openwiki/` and nothing else."""

import os
import shlex
import signal
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from qq.core import files, process, programs, stop
from qq.core.errors import Outcome, QQError
from qq.core.git import Git
from qq.core.git.repository import Repository
from qq.core.text import listing
from qq.delivery.trash import in_use
from qq.upkeep.openwiki import guarded_files
from qq.upkeep.reap.branches import WIKI_BRANCH

Mode = Literal["init", "update"]
Note = Callable[[str], None]
WIKI = "openwiki"
_SECONDS_TO_STOP = 5
# Ends a process group when its input closes, which it does however qq ends.
_WATCHDOG = 'read -r _; kill -s KILL -- "-$1"'


@dataclass
class Result:
    outcome: Outcome
    reason: str
    changed: list[str]  # in openwiki/
    other_changes: list[str]


def run(repo: Repository, checkout: Git, mode: Mode, extra: list[str], note: Note) -> Result:
    tree = checkout.tree
    assert tree
    busy = "OpenWiki is already running in this repository. Wait for it to end."
    with files.lock(repo.common / "qq-openwiki.lock", busy):
        for text in guarded_files.restore(repo, after_crash=True):
            note(text)
        if not (program := programs.find("openwiki")):
            raise QQError("OpenWiki is not installed. Run:\n  npm install -g openwiki")
        _admit(repo, checkout, mode)
        before = _survey(checkout)
        with stop.deferred_signals():
            try:
                guarded_files.protect(repo, checkout)
                argv: process.Argv = [program, "code", f"--{mode}", "--print", *extra]
                outcome, reason = _launch(argv, tree, note)
            finally:
                notes = guarded_files.restore(repo)
        after = _survey(checkout)
    for text in notes:
        note(text)
    paths = (before.keys() | after.keys()) - set(guarded_files.GUARDED)
    changed = sorted(path for path in paths if before.get(path) != after.get(path))
    inside = [path for path in changed if path.startswith(f"{WIKI}/")]
    outside = [path for path in changed if not path.startswith(f"{WIKI}/")]
    return Result(outcome, reason, inside, outside)


def _admit(repo: Repository, checkout: Git, mode: Mode) -> None:
    tree = checkout.tree
    assert tree
    faults, fixes = [], []
    if (checkout.folder / "qq-last-run").exists():
        faults = ["a delegate has written this worktree, and OpenWiki runs unconfined"]
        fixes = [["cd", str(repo.primary)]]
    elif mode == "update":
        faults, fixes = _update_faults(repo, checkout)
    elif os.path.lexists(tree / WIKI):
        faults = [f"{WIKI}/ exists. Use --update to refresh it, or start over"]
        fixes = [["mv", str(tree / WIKI), str(tree / f"{WIKI}-{os.urandom(2).hex()}.old")]]
    if faults:
        commands = "".join(f"\n  {shlex.join(fix)}" for fix in fixes)
        raise QQError(f"Cannot --{mode}: {'; '.join(faults)}. Run:{commands}")


def _update_faults(repo: Repository, checkout: Git) -> tuple[list[str], list[list[str]]]:
    """What stands in the way, and the commands that, run in order, remove it."""
    name = repo.default_branch
    try:
        repo.fetch()
    except QQError as error:
        retry = ["git", "fetch", repo.remote or "", name]
        return [f"{name} could not be fetched ({error})"], [retry]
    fetched = repo.remote_tip(name)
    target, label = (fetched, f"{repo.remote}/{name}") if fetched else (repo.default_tip(), name)
    faults, fixes = [], []
    tip, away = repo.git.resolve(f"refs/heads/{WIKI_BRANCH}"), checkout.branch() != WIKI_BRANCH
    if away:
        faults.append(f"the branch is not {WIKI_BRANCH}")
        for other in (Git(repo.common, repo.primary), *repo.linked()):
            if other.tree and other.tree.is_dir() and WIKI_BRANCH in in_use.branches_of(other):
                checkout, away = other, False
                fixes.append(["cd", str(other.tree)])
    if dirty := checkout.dirty_files():
        faults.append(f"there are uncommitted changes ({listing(dirty, 3)})")
        fixes.append(["git", "stash", "--include-untracked"])
    if away:
        how = [WIKI_BRANCH] if tip else ["--no-track", "-c", WIKI_BRANCH, label]
        fixes.append(["git", "switch", *how])
    if tip and tip != target:
        faults.append(f"{WIKI_BRANCH} is not at {label}")
        if repo.git.is_ancestor(tip, target):
            fixes.append(["git", "merge", "--ff-only", label])
        else:
            fixes.append(["git", "branch", f"openwiki/before-{tip[:10]}"])
            fixes.append(["git", "reset", "--keep", label])
    return faults, fixes


def _survey(checkout: Git) -> dict[str, object]:
    """Enough about every file, ignored ones included, to notice that it changed."""
    tree = checkout.tree
    assert tree
    staged = checkout.run("ls-files", "--stage", "-z").stdout
    found: dict[str, object] = {"HEAD": checkout.resolve("HEAD"), "git's index": staged}
    for parent, folders, names in os.walk(tree):
        links = [name for name in folders if os.path.islink(f"{parent}/{name}")]
        folders[:] = (name for name in folders if name != ".git")
        for path in (f"{parent}/{name}" for name in (*names, *links)):
            with suppress(OSError):
                status = os.lstat(path)
                found[path[len(str(tree)) + 1 :]] = (
                    status.st_mode,
                    status.st_size,
                    status.st_mtime_ns,
                )
    return found


def _launch(argv: process.Argv, tree: Path, note: Note) -> tuple[Outcome, str]:
    def relay(until: stop.Stop) -> None:
        for line in process.lines(child, until.check):
            note(line.decode(errors="replace").rstrip("\n"))

    env = {"OPENWIKI_TELEMETRY_DISABLED": "1"} | os.environ
    with process.spawn(argv, cwd=tree, env=env) as child:
        watch = ["/bin/sh", "-c", _WATCHDOG, "watchdog", str(child.pid)]
        with process.spawn(watch, stdin=process.PIPE) as watchdog:
            try:
                relay(stop.Stop())
            except QQError as error:
                # Given the chance, OpenWiki rolls back a half-written wiki.
                with suppress(QQError, ProcessLookupError):
                    os.killpg(child.pid, signal.SIGINT)
                    relay(stop.Stop(_SECONDS_TO_STOP, signals=False))
                return error.outcome, str(error)
            finally:
                watchdog.communicate()
    if child.returncode:
        return Outcome.FAILED, f"OpenWiki ended with exit code {child.returncode}."
    return Outcome.SUCCEEDED, "OpenWiki finished. Nothing is committed."
