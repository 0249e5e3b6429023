"""Applying a report: removing what is both listed in it and found again, unchanged."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from qq.core.errors import QQError
from qq.core.git.repository import Repository
from qq.delivery import trash
from qq.upkeep.reap import latest, report
from qq.upkeep.reap.findings import Findings, Nomination, Remark
from qq.upkeep.reap.report import Line, Report
from qq.upkeep.reap.scan import scan


@dataclass
class Applied:
    problems: list[str]
    removed: list[Remark] = field(default_factory=list)
    kept: list[Remark] = field(default_factory=list)
    failed: list[Remark] = field(default_factory=list)
    undo: str | None = None  # what `qq reap undo` takes
    report: Path | None = None


def apply(repo: Repository, reference: str) -> tuple[Applied, Findings]:
    given = report.read(repo, reference)
    if given.of_apply:
        raise QQError(f"{reference} says what an apply did. Give a report of `qq reap scan`.")
    with trash.lock(repo):
        found = scan(repo)
        done = Applied([*found.errors, *found.warnings])
        chosen = _choose(repo, _without_stray_vetoes(repo, given), found, done)
        _discard(repo, [n for n in chosen if n.item], given.id, done)
        _purge(repo, [n for n in chosen if not n.item], done)
    tables = {"Failed": done.failed, "Removed": done.removed, "Kept": done.kept}
    done.report = report.write_apply(repo, given.id, found, done.undo, tables)
    with suppress(QQError):
        if (summary := latest.summary(repo)) and Path(summary.report).stem == given.id:
            summary.applied = True
            latest.save(repo, summary)
    return done, found


def _without_stray_vetoes(repo: Repository, given: Report) -> set[Line]:
    """`sed -i` and some editors replace the `latest` link, and leave its target unedited."""
    link = latest.folder(repo) / "latest"
    if link.is_file() and not link.is_symlink():
        edited = report.read(repo, str(link))
        if edited.id in (given.id, link.name):
            return given.lines & edited.lines
    return given.lines


def _choose(
    repo: Repository, listed: set[Line], found: Findings, done: Applied
) -> list[Nomination]:
    current = {report.line(repo, nomination): nomination for nomination in found.nominations}
    vetoed = {n.branch for entry, n in current.items() if entry not in listed and n.branch}
    chosen = []
    for entry, nomination in current.items():
        if entry in listed and nomination.branch in vetoed:
            other = "worktree" if nomination.kind == "branch" else "branch"
            done.kept.append(Remark(entry.kind, nomination.name, f"its {other} stays"))
        elif entry in listed:
            chosen.append(nomination)
    held = {(remark.kind, report.shown(remark.name)): remark.reason for remark in found.held}
    for kind, name, mark in sorted(listed - current.keys()):
        usual = "it changed or went after the scan" if mark else "its line was cut or wrapped"
        reason = held.get((kind, name), usual)
        # What could not be looked at, perhaps because git was killed, is still to be done.
        unknown = reason.startswith(("it cannot be examined", "it cannot be read"))
        (done.failed if unknown else done.kept).append(Remark(kind, name, reason))
    return chosen


def _discard(repo: Repository, chosen: list[Nomination], source: str, done: Applied) -> None:
    if not chosen:
        return
    batch, failures = trash.discard(repo, [n.item() for n in chosen if n.item], source)
    for number, n in enumerate(chosen):
        outcome = done.failed if number in failures else done.removed
        outcome.append(Remark(n.kind, n.name, failures.get(number, n.evidence)))
    done.undo = batch.id


def _purge(repo: Repository, chosen: list[Nomination], done: Applied) -> None:
    batches = {batch.id: batch for batch in trash.batches(repo)} if chosen else {}
    for nomination in chosen:
        try:
            trash.purge(repo, batches[nomination.name])
            done.removed.append(Remark("trash", nomination.name, nomination.evidence))
        except (QQError, OSError) as error:
            done.failed.append(Remark("trash", nomination.name, str(error)))
