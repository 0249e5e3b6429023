"""`qq check`"""

from contextlib import suppress
from typing import Annotated

from typer import Option

from qq import tasks
from qq.cli import by_hand, output, run_view
from qq.core import stop
from qq.core.config import Gate
from qq.core.errors import Outcome, QQError, suggestion
from qq.core.git import repository
from qq.core.git.repository import Repository
from qq.core.text import count, listing
from qq.dispatch import runs
from qq.sandbox.records import Denial
from qq.verify import packages
from qq.verify.results import Result

app = output.new_app()


@app.command()
def main(
    package: Annotated[
        list[str] | None,
        Option("--package", metavar="NAME", help="Check this package alone; can be repeated."),
    ] = None,
    every: Annotated[bool, Option("--all", help="On a branch too, check every package.")] = False,
    as_json: output.Json = False,
) -> None:
    """Run install, setup and checks on HEAD just as they would run on a delegate's commit.

    They run confined, in a fresh checkout. They come from qq.yaml on the default branch or, in
    your primary checkout, from one that you have not committed yet. On a branch, only the
    packages that it affects are checked.

    Example: qq check --package api
    """
    if package and every:
        raise QQError("Give --package or --all, not both.")
    repo, checkout = repository.locate()
    commit = checkout.head()
    denied: list[Denial] = []
    repo.register()
    logs = repo.state.check_logs / runs.new_id()
    runner, source = by_hand.runner(repo, checkout, logs, denied.append)
    gate = runner.gate
    if not packages.checks(gate):
        raise QQError(
            f"unchecked: no checks are declared in {source}. Add a line such as "
            '`checks: ["pytest -q"]`.'
        )
    if package:
        wanted = _checks_of(gate, package)
    elif every:
        wanted = packages.checks(gate)
    else:
        wanted = _affected_checks(repo, gate, commit)
    output.note(f"Running {source}.")
    if dirty := checkout.dirty_files():
        output.note(f"Checking {commit[:12]}, without {count(len(dirty), 'uncommitted file')}.")
    results = []
    try:
        with stop.deferred_signals():
            results = runner.check(checkout, commit, wanted, afresh=True)
        outcome, reason = _verdict(results, commit)
    except QQError as error:
        outcome = error.outcome
        reason = str(error)
    with suppress(OSError):  # its checkout may still be on its way out
        runner.context.folders.gate.root.rmdir()
        runner.context.scratch.rmdir()

    denials = list(dict.fromkeys(denied))
    more = {"commit": commit, "gate_source": source, "checks": results, "denials": denials}
    output.conclude(outcome, reason, as_json, **more)
    if not as_json:
        rows = [
            ("checks", run_view.check_lines(results)),
            ("denied", run_view.denial_lines(denials)),
        ]
        output.fields(rows)
    output.finish(outcome)


def _checks_of(gate: Gate, names: list[str]) -> list[packages.Check]:
    for name in names:
        if name not in gate.packages:
            raise QQError(f"Unknown package '{name}'. {suggestion(name, gate.packages)}")
        if not gate.packages[name].checks:
            raise QQError(f"unchecked: the package {name} declares no checks.")
    return [check for check in packages.checks(gate) if check.package in names]


def _affected_checks(repo: Repository, gate: Gate, commit: str) -> list[packages.Check]:
    changed = repo.git.changed_files(repo.fork_point(commit), commit)
    work = tasks.source(repo).without_bookkeeping(changed)
    wanted = packages.checks(gate, work)
    if not wanted:
        raise QQError("unchecked: this branch affects no package with checks. Try --all.")
    names = packages.affected(gate, work)
    if len(names) < len(gate.packages):
        output.note(f"This branch affects {listing(names) or 'no package'}. --all checks the rest.")
    return wanted


def _verdict(results: list[Result], commit: str) -> tuple[Outcome, str]:
    for result in results:
        if not result.passed:
            return Outcome.FAILED, f"{result.failure()} {result.output()}"
    return Outcome.SUCCEEDED, f"Every check passed on {commit[:12]}."
