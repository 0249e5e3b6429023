"""One run of OpenWiki, and what it changed."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from qq.core import files, paths, process, programs, stop
from qq.core.errors import Outcome, QQError
from qq.core.git import Git
from qq.core.git.repository import Repository
from qq.upkeep.openwiki import guarded_files, preconditions
from qq.upkeep.openwiki.confinement import Confinement, Running
from qq.upkeep.openwiki.preconditions import WIKI, Mode

Note = Callable[[str], None]
_SECONDS_TO_STOP = 5


@dataclass
class Result:
    outcome: Outcome
    reason: str
    changed: list[str]  # in openwiki/
    other_changes: list[str]


def run(
    repo: Repository,
    checkout: Git,
    *,
    mode: Mode,
    extra: list[str],
    note: Note,
    prepared: bool = False,
) -> Result:
    """Runs OpenWiki with the arguments `extra`, and puts back the files that it must not change.

    A checkout that qq itself has `prepared` is not examined.
    """
    assert checkout.tree
    busy = "OpenWiki is already running in this repository. Wait for it to end."
    with files.lock(repo.common / "qq-openwiki.lock", busy):
        for text in guarded_files.restore(repo, after_crash=True):
            note(text)
        program = programs.find("openwiki")
        if not program:
            raise QQError("OpenWiki is not installed. Run:\n  npm install -g openwiki")
        if not prepared:
            preconditions.require(repo, checkout, mode)
        confinement = Confinement(repo, checkout)
        argv: process.Argv = [paths.real(program), "code", f"--{mode}", "--print", *extra]
        before = _survey(checkout)
        with stop.deferred_signals():
            try:
                guarded_files.protect(repo, checkout)
                outcome, reason = _launch(confinement, argv, note)
            finally:
                notes = guarded_files.restore(repo)
        after = _survey(checkout)
    for text in notes:
        note(text)
    result = Result(outcome, reason, changed=[], other_changes=[])
    for path in sorted(before.keys() | after.keys()):
        if path in guarded_files.GUARDED or before.get(path) == after.get(path):
            continue
        if path.startswith(f"{WIKI}/"):
            result.changed.append(path)
        else:
            result.other_changes.append(path)
    return result


def _survey(checkout: Git) -> dict[str, object]:
    """Returns enough about every file, ignored ones included, to notice that it changed."""
    assert checkout.tree
    staged = checkout.run("ls-files", "--stage", "-z").stdout
    found: dict[str, object] = {"HEAD": checkout.resolve("HEAD"), "git's index": staged}
    root = f"{checkout.tree}/"
    for parent, folders, names in os.walk(checkout.tree):
        links = [name for name in folders if os.path.islink(f"{parent}/{name}")]
        if ".git" in folders:
            folders.remove(".git")
        for name in (*names, *links):
            path = f"{parent}/{name}"
            with suppress(OSError):
                status = os.lstat(path)
                found[path.removeprefix(root)] = status.st_mode, status.st_size, status.st_mtime_ns
    return found


def _launch(confinement: Confinement, argv: process.Argv, note: Note) -> tuple[Outcome, str]:
    """Runs OpenWiki until it ends or is interrupted. Returns the outcome and its reason."""
    with confinement.start(argv, note) as running:
        try:
            _relay(running, note, stop.Stop())
        except QQError as error:
            # Given the chance, OpenWiki rolls back a half-written wiki.
            with suppress(QQError):
                running.interrupt()
                _relay(running, note, stop.Stop(_SECONDS_TO_STOP, signals=False))
            return error.outcome, str(error)
    if code := running.child.returncode:
        return Outcome.FAILED, f"OpenWiki ended with exit code {code}."
    return Outcome.SUCCEEDED, "OpenWiki finished. Nothing is committed."


def _relay(running: Running, note: Note, until: stop.Stop) -> None:
    for line in running.lines(until.check):
        note(line)
