"""`qq reap`"""

from collections import Counter
from typing import Annotated

import msgspec
import typer

from qq.cli import output
from qq.core.errors import Outcome
from qq.core.git import repository
from qq.core.text import count
from qq.delivery import trash
from qq.upkeep.reap import apply, report, scan, undo
from qq.upkeep.reap.findings import Remark

app = output.new_app("Clean up finished work, with a veto and an undo.\n\nExample: qq reap scan")
MOST_ROWS = 30


def _rows(word: str, remarks: list[Remark]) -> None:
    if remarks:
        output.table([(f"{word} {r.kind}", r.name, r.reason) for r in remarks[:MOST_ROWS]])
    if len(remarks) > MOST_ROWS:
        output.say(f"and {len(remarks) - MOST_ROWS:,} more")


@app.command("scan")
def scan_command(as_json: output.Json = False) -> None:
    """Write a report of what could go. Changes nothing but fetched refs, and never prompts.

    Example: qq reap scan
    """
    repo, _ = repository.locate()
    found, size = scan.scan(repo), trash.size(repo)
    path = report.write_scan(repo, found, size)
    outcome = Outcome.FAILED if found.errors else Outcome.SUCCEEDED
    kinds = Counter(nomination.kind for nomination in found.nominations)
    reason = f"{count(kinds.total(), 'nomination')}, {len(found.held):,} held back."
    problems = [*found.errors, *found.warnings]
    for problem in problems:
        output.note(f"qq: {problem}")
    if as_json:
        listed = [
            {"kind": n.kind, "name": n.name, "evidence": n.evidence} for n in found.nominations
        ]
        output.json_line({
            "outcome": outcome, "reason": reason, "report": path, "nominations": listed,
            "held": found.held, "problems": problems, "trash_bytes": size,
        })  # fmt: skip
    else:
        _rows("nominated", [Remark(n.kind, n.name, n.evidence) for n in found.nominations])
        output.headline(outcome, f"{reason} {report.trash_line(size)}")
        # By name: after another scan, `latest` would be a report without the vetoes.
        step = f"Delete the lines of what you want to keep, then run: qq reap apply {path.stem}"
        output.fields([("report", str(path)), ("next", step if kinds else "")])
    output.finish(outcome)


@app.command("apply")
def apply_command(
    reference: Annotated[
        str, typer.Argument(metavar="REPORT", help="Its name, its path, or `latest`.")
    ],
    as_json: output.Json = False,
) -> None:
    """Move to the trash what a report still lists, and what has not changed since the scan.

    Example: qq reap apply scan-2027-01-31-070000-3f9c
    """
    repo, _ = repository.locate()
    done, found = apply.apply(repo, reference)
    outcome = Outcome.FAILED if done.failed or found.errors else Outcome.SUCCEEDED
    reason = f"{len(done.removed):,} removed, {len(done.kept):,} kept, {len(done.failed):,} failed."
    size = trash.size(repo)
    for problem in done.problems:
        output.note(f"qq: {problem}")
    if as_json:
        result = msgspec.to_builtins(done, enc_hook=str)
        output.json_line({"outcome": outcome, "reason": reason, **result, "trash_bytes": size})
    else:
        _rows("removed", done.removed)
        _rows("kept", done.kept)
        _rows("failed", done.failed)
        output.headline(outcome, f"{reason} {report.trash_line(size)}")
        edited = any(remark.kind == "document" for remark in done.removed)
        output.fields([
            ("report", str(done.report)),
            ("undo", f"qq reap undo {done.undo}" if done.undo else ""),
            ("review", "The removal of documents is uncommitted." if edited else ""),
        ])  # fmt: skip
    output.finish(outcome)


@app.command("undo")
def undo_command(
    reference: Annotated[
        str | None,
        typer.Argument(
            metavar="[REPORT]", help="A report or a batch; by default the last not undone."
        ),
    ] = None,
    as_json: output.Json = False,
) -> None:
    """Restore what an apply or `qq change retire` removed. Overwrites nothing newer.

    Example: qq reap undo
    """
    repo, _ = repository.locate()
    done, size = undo.undo(repo, reference), trash.size(repo)
    outcome = Outcome.BLOCKED if done.left else Outcome.SUCCEEDED
    reason = f"{len(done.restored):,} restored, {len(done.left):,} left in the trash."
    if as_json:
        output.json_line({"outcome": outcome, "reason": reason, **vars(done), "trash_bytes": size})
    else:
        _rows("restored", done.restored)
        for remark in done.left:  # in full: each says where the old one is
            output.say(f"left {remark.kind} {remark.name}: {remark.reason}")
        output.headline(outcome, f"{reason} {report.trash_line(size)}")
    output.finish(outcome)
