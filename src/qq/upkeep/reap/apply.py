"""Applying a report: removing what is both listed in it and found again, unchanged."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from qq.core.errors import QQError
from qq.core.git.repository import Repository
from qq.delivery.trash import removal
from qq.upkeep.reap import latest, report
from qq.upkeep.reap.findings import Findings, Nomination, Remark, Unexamined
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
    """Applies the report `reference`. Returns what was done, and what a fresh scan found."""
    given = report.read(repo, reference)
    if given.of_apply:
        raise QQError(f"{reference} says what an apply did. Give a report of `qq reap scan`.")
    with removal.lock(repo):
        found = scan(repo)
        done = Applied(found.problems)
        listed = _lines_not_vetoed(repo, given)
        current = {report.line(repo, nomination): nomination for nomination in found.nominations}
        chosen = _choose(current, listed, done)
        _explain_missing(listed - current.keys(), found, done)
        _discard(repo, chosen, source=given.id, done=done)
        _delete(chosen, done)
    tables = {"Failed": done.failed, "Removed": done.removed, "Kept": done.kept}
    done.report = report.write_apply(repo, found, scan=given.id, batch=done.undo, tables=tables)
    with suppress(QQError):
        summary = latest.summary(repo)
        if summary and Path(summary.report).stem == given.id:
            summary.applied = True
            latest.save(repo, summary)
    return done, found


def _lines_not_vetoed(repo: Repository, given: Report) -> set[Line]:
    """Returns the report's lines, less any deleted in an edited copy of it at `latest`.

    `sed -i` and some editors replace that link, and leave its target unedited.
    """
    link = repo.state.reap.latest
    if link.is_file() and not link.is_symlink():
        edited = report.read(repo, str(link))
        if edited.id in (given.id, link.name):
            return given.lines & edited.lines
    return given.lines


def _choose(current: dict[Line, Nomination], listed: set[Line], done: Applied) -> list[Nomination]:
    """Returns the nominations that are listed, less those whose branch or worktree is not."""
    vetoed_branches = {current[line].branch for line in current.keys() - listed}
    chosen = []
    for line, nomination in current.items():
        if line not in listed:
            continue
        if nomination.branch and nomination.branch in vetoed_branches:
            partner = "worktree" if nomination.kind == "branch" else "branch"
            done.kept.append(Remark(line.kind, nomination.name, f"its {partner} stays"))
        else:
            chosen.append(nomination)
    return chosen


def _explain_missing(missing: set[Line], found: Findings, done: Applied) -> None:
    """Notes why each of the report's lines that the fresh scan does not repeat was not applied."""
    held = {(remark.kind, report.shown(remark.name)): remark for remark in found.held}
    for kind, name, mark in sorted(missing):
        remark = held.get((kind, name))
        if isinstance(remark, Unexamined):  # perhaps git was killed, so it is still to be done
            done.failed.append(Remark(kind, name, remark.reason))
        elif remark:
            done.kept.append(Remark(kind, name, remark.reason))
        elif mark:
            done.kept.append(Remark(kind, name, "it changed or went after the scan"))
        else:
            done.kept.append(Remark(kind, name, "its line was cut or wrapped"))


def _discard(repo: Repository, chosen: list[Nomination], *, source: str, done: Applied) -> None:
    """Moves what was chosen to the trash, as one batch."""
    nominations = []
    items = []
    for nomination in chosen:
        if nomination.item:
            nominations.append(nomination)
            items.append(nomination.item())
    if not items:
        return
    batch, failures = removal.discard(repo, items, source)
    for number, nomination in enumerate(nominations):
        if number in failures:
            done.failed.append(Remark(nomination.kind, nomination.name, failures[number]))
        else:
            done.removed.append(Remark(nomination.kind, nomination.name, nomination.evidence))
    done.undo = batch.id


def _delete(chosen: list[Nomination], done: Applied) -> None:
    """Deletes for good the caches and the batches of the trash that were chosen."""
    for nomination in chosen:
        if not nomination.delete:
            continue
        try:
            nomination.delete()
            done.removed.append(Remark(nomination.kind, nomination.name, nomination.evidence))
        except (QQError, OSError) as error:
            done.failed.append(Remark(nomination.kind, nomination.name, str(error)))
