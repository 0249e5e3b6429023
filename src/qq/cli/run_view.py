"""Showing a run: its progress as it goes, and its verdict."""

from datetime import datetime
from typing import Any

import msgspec

from qq.cli import output
from qq.core import config
from qq.core.errors import Outcome
from qq.core.text import clip, count, elapsed, listing, one_line
from qq.dispatch import attention
from qq.dispatch.events import Event
from qq.dispatch.journal import Watcher
from qq.dispatch.record import Run
from qq.sandbox.records import Denial
from qq.verify.results import Result

_INTERNAL = (
    "briefed",
    "claims_settled",
    "declared",
    "earlier_reds",
    "mended",
    "external_commits",
    "flaky",
    "follow_ups",
    "found_dirty",
    "on_base",
    "private_repos",
    "problems",
    "proof_inputs",
    "protected_commit",
    "resumed",
    "rewritten_files",
    "changed_installs",
    "sensitive_edits",
    "trace",
)


def describe(event: Event) -> str | None:
    """Returns a line of progress for an event, or None for one that is not shown."""
    match event.kind:
        case "step":
            return one_line(event.text, 400)
        case "tool_start":
            return f"  {event.name} {one_line(event.text, 70)}".rstrip()
        case "model" | "tool_end" if event.failed:
            last = event.text.strip().rpartition("\n")[2]
            return f"  {event.name} failed: {one_line(last, 120)}"
        case "check" if event.name == "proof":
            return f"  {event.text}"
        case "check" if event.name != "checkout" or event.failed:
            return f"  {'failed' if event.failed else 'passed'}"
        case "denied":
            return f"  denied {one_line(event.name)}; allow it with `{one_line(event.text)}`"
    return None


def progress(as_json: bool, since: datetime | None = None, indent: str = "") -> Watcher:
    """Returns a watcher that prints each step on stderr, and with `as_json` on stdout too."""

    def watch(run: Run, event: Event) -> None:
        if not (line := describe(event)):
            return
        spent = f"  [{run.progress.usage}]" if event.kind == "tool_start" else ""
        clock = elapsed(since or run.progress.resumed or run.progress.started)
        output.note(f"{clock:>7}  {indent}{line}{spent}")
        if as_json:
            step = {"event": event.kind, "run_id": run.run_id, "text": line.strip()}
            output.json_line(step | {"usage": run.progress.usage})

    return watch


def result(run: Run) -> dict[str, Any]:
    """The run as `--json` gives it: in one level, without what only qq needs."""
    found: dict[str, Any] = {"run_id": run.run_id, "trace_id": run.progress.trace.trace_id}
    for part in (run.asked, run.progress, run.measured):
        found |= msgspec.structs.asdict(part)
    found["attention"] = attention.of_run(run)
    return {key: value for key, value in found.items() if key not in _INTERNAL}


def check_lines(results: list[Result]) -> str:
    """Returns a line for each check, and for any other step that failed."""
    lines = []
    for each in results:
        if not each.passed:
            lines += [f"FAIL  {each.title}", f"      log: {each.log}"]
        elif each.kind == "check":
            lines.append(f"pass  {each.title}")
    return "\n".join(lines)


def denial_lines(denials: list[Denial]) -> str:
    """Returns the first things that the sandbox denied, each with the setting that allows it."""
    if not denials:
        return ""
    lines = [f"{denial.target}: allow with `{denial.setting}`" for denial in denials[:10]]
    lines.append(f"(under a role or a repository in {config.operator_file()})")
    return "\n".join(lines)


def verdict(run: Run, as_json: bool) -> None:
    """Prints how a run ended, what its delegate said, and what qq measured."""
    if as_json:
        output.json_line(result(run))
        return
    reason = run.progress.reason
    measured = run.measured
    output.headline(run.progress.outcome, reason or run.asked.title)
    rows = [("attention", "\n".join(attention.of_run(run))), *_reported_rows(run)]
    if run.asked.writes:
        rows += _work_rows(run)
    warnings = [text for text in measured.warnings if text not in reason]
    took = elapsed(run.progress.started, run.progress.ended)
    rows += [
        ("warning", "\n".join(warnings)),
        ("artifacts", "\n".join(measured.artifacts)),
        ("denied", denial_lines(measured.denials)),
        ("run", f"{run.run_id}, {run.asked.model}, {took}, {run.progress.usage}"),
        ("next", _next_command(run)),
    ]
    output.fields(rows)


def _reported_rows(run: Run) -> list[tuple[str, str]]:
    said = run.progress.envelope
    if not said:
        return []
    is_the_headline = said.summary == run.progress.reason
    return [
        ("it says", "" if is_the_headline else clip(said.summary, 20_000)),
        ("findings", "\n".join(finding.describe() for finding in said.every_finding)),
        ("decisions", "\n".join(said.contestable_decisions)),
    ]


def _work_rows(run: Run) -> list[tuple[str, str]]:
    measured = run.measured
    names = listing(measured.files_changed) or "no files"
    left = listing(measured.uncommitted)
    return [
        ("changed", f"{count(len(measured.commits), 'commit')}: {names}"),
        ("uncommitted", left and f"{left} (not delivered)"),
        ("checks", check_lines(measured.checks) or "unchecked"),
        ("proof", measured.proof.summary() if measured.proof else ""),
        ("branch", run.asked.branch or ""),
        ("worktree", run.asked.worktree),
    ]


def _next_command(run: Run) -> str:
    match run.progress.outcome:
        case Outcome.SUCCEEDED if run.asked.writes:
            return f"git diff {run.asked.base[:12]} {run.measured.head[:12]}"
        case Outcome.SUCCEEDED:
            return ""
        case Outcome.RUNNING:
            return f"qq runs log -f {run.run_id}"
        case Outcome.BLOCKED:
            return f'qq runs resume {run.run_id} "ANSWER"'
    return f"qq runs resume {run.run_id}"
