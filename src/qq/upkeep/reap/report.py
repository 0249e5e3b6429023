"""Reports: Markdown for the operator to read and edit, and the little that qq reads back.

A line is only ever compared with what a new scan finds, so its text cannot make qq do anything.
"""

import hashlib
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
from qq.delivery import trash
from qq.upkeep.reap import latest
from qq.upkeep.reap.findings import Findings, Nomination, Remark

LARGEST = 64 * files.MB
_TAG = 6  # how much of the repository's id each line carries
_LINE = re.compile(r"^[ \t]*[-*+][ \t]+(\w+) `([^`\n]+)`(?:.*\[([0-9a-f]{16})\\?\][ \t]*$)?", re.M)
_HEADER = re.compile(r"^Report `((scan|apply)-[\w-]+)` of repository `.*` \(([0-9a-f]+)\)", re.M)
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
    """On one line, and unable to end the code span it is put in."""
    plain = name if name.isprintable() else ascii(name)[1:-1]
    return plain.replace("`", "\\x60")


def _prose(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", one_line(text, 600))


def line(repo: Repository, nomination: Nomination) -> Line:
    """Its mark ties a line to one repository, and to the thing as the scan saw it."""
    state = os.fsencode(f"{repo.id}\0{nomination.kind}\0{nomination.name}\0{nomination.state}")
    mark = repo.id[:_TAG] + hashlib.sha256(state).hexdigest()[:10]
    return Line(nomination.kind, shown(nomination.name), mark)


def read(repo: Repository, reference: str) -> Report:
    """`reference` is a path, or a name in the repository's folder of reports such as `latest`."""
    choices = [Path(reference), *(latest.folder(repo) / f"{reference}{e}" for e in ("", ".md"))]
    if not (path := next(filter(Path.is_file, choices), None)):
        raise QQError(f"There is no report '{reference}'. Make one with `qq reap scan`.")
    text = files.read_text(path, LARGEST)
    header, undo = _HEADER.search(text), _UNDO.search(text)
    lines = {Line(*match) for match in _LINE.findall(_COMMENT.sub("", text))}
    owners = {entry.mark for entry in lines if entry.mark} | ({header[3]} if header else set())
    if any(owner[:_TAG] != repo.id[:_TAG] for owner in owners):
        raise QQError(f"{path} is another repository's report. Run qq in that repository.")
    if not owners and paths.real(path).parent != latest.folder(repo):
        raise QQError(f"{path} is not a report of `qq reap scan`.")
    name = header[1] if header else paths.real(path).stem
    return Report(name, lines, name.startswith("apply-"), undo[1] if undo else None)


def trash_line(size: int) -> str:
    amount = f"{size / files.MB:,.1f} MB" if size >= files.MB else f"{-(-size // 1024)} kB"
    return f"The trash holds {amount}, and keeps each thing for {trash.RETENTION.days} days."


def _section(title: str, rows: list[str]) -> list[str]:
    return [f"## {title}", "", *rows, ""] if rows else []


def _table(title: str, remarks: list[Remark]) -> list[str]:
    names = (shown(remark.name).replace("|", "\\|") for remark in remarks)
    rows = [
        f"| {r.kind} | `{n}` | {_prose(r.reason)} |" for r, n in zip(remarks, names, strict=True)
    ]
    return _section(title, rows and ["| Kind | Name | Why |", "|---|---|---|", *rows])


def _write(repo: Repository, verb: str, now: datetime, body: Iterable[str]) -> Path:
    name = f"{verb}-{now:%Y-%m-%d-%H%M%S}-{os.urandom(2).hex()}"
    header = f"Report `{name}` of repository `{shown(str(repo.primary))}` ({repo.id})"
    path = latest.folder(repo) / f"{name}.md"
    repo.list_by_path()
    title = f"# qq reap {verb}, {now:%Y-%m-%d %H:%M}"
    files.write_atomic(path, "\n".join([title, "", header, "", *body]))
    return path


def _problems(found: Findings) -> list[str]:
    return _section("Problems", [f"- {_prose(text)}" for text in (*found.errors, *found.warnings)])


def write_scan(repo: Repository, found: Findings, trash_size: int) -> Path:
    rows = []
    for nomination in found.nominations:
        kind, name, mark = line(repo, nomination)
        rows.append(f"- {kind} `{name}`: {_prose(nomination.evidence)} [{mark}]")
    how = "To keep something, delete its line. Then run `qq reap apply` with this file's path."
    body = [
        *([f"Judged by {_prose(found.judged_by)}."] if found.judged_by else []),
        trash_line(trash_size),
        "",
        *_problems(found),
        *_section("Nominated", [how, "", *rows] if rows else ["Nothing."]),
        *_table("Held back", found.held),
    ]
    now = datetime.now().astimezone()
    path = _write(repo, "scan", now, body)
    draft = path.with_suffix(".link")
    draft.symlink_to(path.name)
    draft.replace(path.with_name("latest"))
    failed = bool(found.errors)
    latest.save(
        repo, latest.Summary(report=str(path), time=now, nominations=len(rows), failed=failed)
    )
    return path


def write_apply(
    repo: Repository, scan: str, found: Findings, batch: str | None, tables: dict[str, list[Remark]]
) -> Path:
    body = [f"Applied `{shown(scan)}`."]
    body += [f"To restore it all: `qq reap undo {batch}`", ""] if batch else [""]
    body += _problems(found)
    body += [row for title, remarks in tables.items() for row in _table(title, remarks)]
    return _write(repo, "apply", datetime.now().astimezone(), body)
