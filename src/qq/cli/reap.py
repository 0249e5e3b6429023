"""`qq reap`"""

from typing import Annotated

import msgspec
import typer

from qq.cli import output
from qq.core.errors import Outcome
from qq.core.git import repository
from qq.core.text import count
from qq.delivery.trash import storage
from qq.upkeep.reap import apply, report, scan, undo
from qq.upkeep.reap.findings import Remark

app = output.new_app("Clean up finished work, with a veto and an undo.\n\nExample: qq reap scan")
MOST_ROWS = 30


def _print_rows(word: str, remarks: list[Remark]) -> None:
    """Prints the first remarks as a table, each after `word`."""
    rows = [(f"{word} {each.kind}", each.name, each.reason) for each in remarks[:MOST_ROWS]]
    if rows:
        output.table(rows)
    if len(remarks) > MOST_ROWS:
        output.say(f"and {len(remarks) - MOST_ROWS:,} more")


@app.command("scan")
def scan_command(as_json: output.Json = False) -> None:
    """Write a report of what could go. Changes nothing but fetched refs, and never prompts.

    Example: qq reap scan
    """
    repo, _ = repository.locate()
    found = scan.scan(repo)
    size = storage.size(repo)
    path = report.write_scan(repo, found, size)
    outcome = Outcome.FAILED if found.errors else Outcome.SUCCEEDED
    reason = f"{count(len(found.nominations), 'nomination')}, {len(found.held):,} held back."
    for problem in found.problems:
        output.note(f"qq: {problem}")
    if as_json:
        listed = [
            {"kind": each.kind, "name": each.name, "evidence": each.evidence}
            for each in found.nominations
        ]
        result = {
            "outcome": outcome,
            "reason": reason,
            "report": path,
            "nominations": listed,
            "held": found.held,
            "problems": found.problems,
            "trash_bytes": size,
        }
        output.json_line(result)
    else:
        remarks = [Remark(each.kind, each.name, each.evidence) for each in found.nominations]
        _print_rows("nominated", remarks)
        output.headline(outcome, f"{reason} {report.trash_line(size)}")
        fields = [("report", str(path))]
        if found.nominations:
            # By name: after another scan, `latest` would be a report without the vetoes.
            step = f"Delete the lines of what you want to keep, then run: qq reap apply {path.stem}"
            fields.append(("next", step))
        output.fields(fields)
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
    size = storage.size(repo)
    for problem in done.problems:
        output.note(f"qq: {problem}")
    if as_json:
        result = msgspec.to_builtins(done, enc_hook=str)
        output.json_line({"outcome": outcome, "reason": reason, **result, "trash_bytes": size})
    else:
        _print_rows("removed", done.removed)
        _print_rows("kept", done.kept)
        _print_rows("failed", done.failed)
        output.headline(outcome, f"{reason} {report.trash_line(size)}")
        fields = [("report", str(done.report))]
        if done.undo:
            fields.append(("undo", f"qq reap undo {done.undo}"))
        if any(remark.kind == "document" for remark in done.removed):
            fields.append(("review", "The removal of documents is uncommitted."))
        output.fields(fields)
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
    done = undo.undo(repo, reference)
    size = storage.size(repo)
    outcome = Outcome.BLOCKED if done.left else Outcome.SUCCEEDED
    reason = f"{len(done.restored):,} restored, {len(done.left):,} left in the trash."
    if as_json:
        output.json_line({"outcome": outcome, "reason": reason, **vars(done), "trash_bytes": size})
    else:
        _print_rows("restored", done.restored)
        for remark in done.left:  # in full: each says where the old one is
            output.say(f"left {remark.kind} {remark.name}: {remark.reason}")
        output.headline(outcome, f"{reason} {report.trash_line(size)}")
    output.finish(outcome)
