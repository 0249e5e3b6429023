"""Reports: Markdown for the operator to read and edit, and the little that qq reads back.

A line is only ever compared with what a new scan finds, so its text cannot make qq do anything.
"""

import hashlib
import math
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from qq.core import files, paths
from qq.core.errors import QQError
from qq.core.git.repository import Repository
from qq.core.text import one_line
from qq.delivery.trash import storage
from qq.upkeep.reap import latest
from qq.upkeep.reap.findings import Findings, Nomination, Remark

LARGEST = 64 * files.MB
_TAG = 6  # how much of the repository's id each line carries
_LINE = re.compile(r"^[ \t]*[-*+][ \t]+(\w+) `([^`\n]+)`(?:.*\[([0-9a-f]{16})\\?\][ \t]*$)?", re.M)
_HEADER = re.compile(
    r"^Report `(?P<name>(scan|apply)-[\w-]+)` of repository `.*` \((?P<repository>[0-9a-f]+)\)",
    re.M,
)
_UNDO = re.compile(r"^To restore it all: `qq reap undo ([\w-]+)`", re.M)
_COMMENT = re.compile(r"^[ \t]*<!--.*?(-->|\Z)", re.M | re.S)
_MARKUP = re.compile(r"[\\<\[\]|]")


class Line(NamedTuple):
    kind: str
    name: str  # as shown
    mark: str


@dataclass
class Report:
    id: str
    lines: set[Line]
    of_apply: bool
    batch: str | None


def shown(name: str) -> str:
    """Returns `name` on one line, and unable to end the code span it is put in."""
    if not name.isprintable():
        name = ascii(name)[1:-1]
    return name.replace("`", "\\x60")


def _prose(text: str) -> str:
    """Returns `text` on one line, with what Markdown would act on escaped."""
    return _MARKUP.sub(r"\\\g<0>", one_line(text, 600))


def line(repo: Repository, nomination: Nomination) -> Line:
    """Returns a nomination's line in a report.

    Its mark ties a line to one repository, and to the thing as the scan saw it.
    """
    state = os.fsencode(f"{repo.id}\0{nomination.kind}\0{nomination.name}\0{nomination.state}")
    mark = repo.id[:_TAG] + hashlib.sha256(state).hexdigest()[:10]
    return Line(nomination.kind, shown(nomination.name), mark)


def read(repo: Repository, reference: str) -> Report:
    """Reads a report of this repository, given its path, its name, or `latest`."""
    path = _find(repo, reference)
    text = files.read_text(path, LARGEST)
    lines = set(map(Line._make, _LINE.findall(_COMMENT.sub("", text))))
    owners = {entry.mark for entry in lines if entry.mark}
    name = paths.real(path).stem
    if header := _HEADER.search(text):
        name = header["name"]
        owners.add(header["repository"])
    if any(owner[:_TAG] != repo.id[:_TAG] for owner in owners):
        raise QQError(f"{path} is another repository's report. Run qq in that repository.")
    if not owners and paths.real(path).parent != repo.state.reap.root:
        raise QQError(f"{path} is not a report of `qq reap scan`.")
    undo = _UNDO.search(text)
    batch = undo[1] if undo else None
    return Report(id=name, lines=lines, of_apply=name.startswith("apply-"), batch=batch)


def _find(repo: Repository, reference: str) -> Path:
    reports = repo.state.reap
    for path in (Path(reference), reports.root / reference, reports.report(reference)):
        if path.is_file():
            return path
    raise QQError(f"There is no report '{reference}'. Make one with `qq reap scan`.")


def trash_line(size: int) -> str:
    amount = f"{size / files.MB:,.1f} MB" if size >= files.MB else f"{math.ceil(size / 1024)} kB"
    return f"The trash holds {amount}, and keeps each thing for {storage.RETENTION.days} days."


def _section(title: str, rows: list[str]) -> list[str]:
    if not rows:
        return []
    return [f"## {title}", "", *rows, ""]


def _table(title: str, remarks: list[Remark]) -> list[str]:
    if not remarks:
        return []
    rows = ["| Kind | Name | Why |", "|---|---|---|"]
    for remark in remarks:
        name = shown(remark.name).replace("|", "\\|")
        rows.append(f"| {remark.kind} | `{name}` | {_prose(remark.reason)} |")
    return _section(title, rows)


def _write(repo: Repository, verb: str, *, now: datetime, body: Iterable[str]) -> Path:
    name = f"{verb}-{now:%Y-%m-%d-%H%M%S}-{os.urandom(2).hex()}"
    header = f"Report `{name}` of repository `{shown(str(repo.primary))}` ({repo.id})"
    path = repo.state.reap.report(name)
    repo.list_by_path()
    title = f"# qq reap {verb}, {now:%Y-%m-%d %H:%M}"
    files.write_atomic(path, "\n".join([title, "", header, "", *body]))
    return path


def _problems(found: Findings) -> list[str]:
    return _section("Problems", [f"- {_prose(text)}" for text in found.problems])


def _nominated(repo: Repository, found: Findings) -> list[str]:
    if not found.nominations:
        return _section("Nominated", ["Nothing."])
    how = "To keep something, delete its line. Then run `qq reap apply` with this file's path."
    rows = [how, ""]
    for nomination in found.nominations:
        kind, name, mark = line(repo, nomination)
        rows.append(f"- {kind} `{name}`: {_prose(nomination.evidence)} [{mark}]")
    return _section("Nominated", rows)


def write_scan(repo: Repository, found: Findings, trash_size: int) -> Path:
    """Writes a scan's report, and makes it the latest. Returns its path."""
    body = []
    if found.judged_by:
        body.append(f"Judged by {_prose(found.judged_by)}.")
    body += [trash_line(trash_size), ""]
    body += _problems(found)
    body += _nominated(repo, found)
    body += _table("Held back", found.held)
    now = datetime.now().astimezone()
    path = _write(repo, "scan", now=now, body=body)
    new_link = path.with_suffix(".link")
    new_link.symlink_to(path.name)
    new_link.replace(repo.state.reap.latest)
    summary = latest.Summary(
        report=str(path), time=now, nominations=len(found.nominations), failed=bool(found.errors)
    )
    latest.save(repo, summary)
    return path


def write_apply(
    repo: Repository,
    found: Findings,
    *,
    scan: str,
    batch: str | None,
    tables: dict[str, list[Remark]],
) -> Path:
    """Writes what applying the report `scan` did. Returns its path."""
    body = [f"Applied `{shown(scan)}`."]
    if batch:
        body.append(f"To restore it all: `qq reap undo {batch}`")
    body.append("")
    body += _problems(found)
    for title, remarks in tables.items():
        body += _table(title, remarks)
    return _write(repo, "apply", now=datetime.now().astimezone(), body=body)
