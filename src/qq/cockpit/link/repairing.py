"""Having a confined delegate repair a red qq.yaml, for the operator to read and commit."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from qq.core import config, files
from qq.core.config import GATE_FILE, Gate
from qq.core.errors import Outcome, QQError
from qq.core.git import Git
from qq.core.git.repository import Repository
from qq.core.text import listing
from qq.delivery.trash import removal
from qq.dispatch import admission, run
from qq.dispatch.admission import Job, Options
from qq.dispatch.journal import Watcher
from qq.dispatch.problems import Problem
from qq.dispatch.record import Run
from qq.tasks.backlog import writing
from qq.verify import packages
from qq.verify.checks import Runner
from qq.verify.packages import Check
from qq.verify.results import Result, verdict

ATTEMPTS = 5

_ORDER = """\
Repair qq.yaml

This repository's `qq.yaml` says how to install it and which checks a change must pass. It fails on
code that should pass. Save the text below as `qq.yaml`, find out why it fails, correct it, and
commit that file alone.

- `install`, `setup` and `checks` are lists of bash commands, run in that order from the root of a
  fresh checkout. Each of `packages` may have its own, which run in its `path`. Each of `services`
  has a command to `run` beside every check, and one that passes when it is `ready`.
- Stay as close as you can to what the repository's own CI runs. Keep every check that passes.
- Mend a failing check if you can. If it cannot pass in this sandbox, narrow or remove it, and say
  what it needs in a comment that starts `# Left out:`. Never make a check unable to fail.
- If the code itself is at fault, or a program is missing, finish as `blocked` and say so.

## qq.yaml

{text}

## What failed

{failures}"""


@dataclass
class Trial:
    """How a gate fared on one commit."""

    results: list[Result] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


@dataclass
class Repair:
    run: Run
    text: str | None = None  # of the qq.yaml that qq saw pass
    dropped: list[str] = field(default_factory=list)  # the checks that it no longer has


def try_out(runner: Runner, checkout: Git, commit: str) -> Trial:
    """Runs all of a gate. An install that fails is a problem like any other here."""
    results: list[Result] = []

    def note(result: Result) -> None:
        results.append(result)
        runner.on_result(result)

    try:
        replace(runner, on_result=note).check(
            checkout, commit, packages.checks(runner.gate), afresh=True
        )
    except QQError as error:
        red_kinds = {result.kind for result in results if not result.passed}
        if error.outcome != Outcome.FAILED or not red_kinds & {"install", "setup"}:
            raise
    failed = [result for result in results if not result.passed]
    problems = [Problem("red_check", result.failure(), result.excerpt()) for result in failed]
    if not packages.checks(runner.gate):
        problems.append(Problem("red_check", f"{GATE_FILE} declares no check."))
    return Trial(results, problems)


def by_delegate(
    checkout: Git, text: str, red: Trial, *, options: Options, watch: Watcher
) -> Repair:
    """Has an implementer work on `text`, in a worktree of its own, until the gate is green."""
    failures = [f"{problem.headline}\n\n{problem.evidence}" for problem in red.problems[:10]]
    order = _ORDER.format(text=text, failures="\n\n".join(failures))
    before = packages.checks(config.parse_gate(text, GATE_FILE))
    passed = {(result.command, result.package) for result in red.results if result.passed}
    must_stay = [check for check in before if (check.command, check.package) in passed]
    with admission.start_run("implementer", order, replace(options, gate=Gate()), checkout) as job:
        run.execute(job, watch, judge=partial(_judge, must_stay=must_stay), attempts=ATTEMPTS)
    if job.run.progress.outcome != Outcome.SUCCEEDED:
        return Repair(job.run)
    repaired = _committed_text(job)
    gone = _missing(before, config.parse_gate(repaired, GATE_FILE))
    return Repair(job.run, repaired, [check.title for check in gone])


def text_of(repo: Repository) -> str:
    """Returns the primary checkout's qq.yaml."""
    path = repo.primary / GATE_FILE
    if not path.is_file():
        raise QQError(f"{repo.primary} has no {GATE_FILE}. Update it from {repo.default_branch}.")
    return files.read_text(path)


def adopt(repo: Repository, done: Repair, *, instead_of: str) -> None:
    """Puts the repaired file in the primary checkout, and the delegate's branch in the trash."""
    branch = done.run.asked.branch
    assert done.text and branch
    if text_of(repo) != instead_of:
        raise QQError(
            f"{GATE_FILE} was edited meanwhile, so it stays. The repaired one is in "
            f"`git show {branch}:{GATE_FILE}`."
        )
    writing.place(repo.primary / GATE_FILE, done.text.encode())
    checkout = repo.checkout_at(Path(done.run.asked.worktree))
    with suppress(QQError):  # someone is using it, so it stays
        removal.retire(repo, branch, done.run.measured.head, checkout)


def _committed_text(job: Job) -> str:
    content = job.checkout.file(job.run.measured.head, GATE_FILE) or b""
    return files.decode_text(content, GATE_FILE)


def _judge(job: Job, found: list[Problem], *, must_stay: list[Check]) -> list[Problem]:
    """Returns what is wrong with the delegate's qq.yaml, once its report holds."""
    if found:
        return []
    measured = job.run.measured
    base = job.run.asked.base
    if others := set(measured.files_changed) - {GATE_FILE}:
        why = f"Only {GATE_FILE} is delivered. Undo your changes to {listing(sorted(others))}."
        return [Problem("bad_commits", why)]
    try:
        gate = config.parse_gate(_committed_text(job), GATE_FILE)
        config.require_packages(gate, GATE_FILE, git=job.checkout, commit=base)
    except QQError as error:
        return [Problem("red_check", str(error))]
    if gone := _missing(must_stay, gate):
        titles = listing(f"`{check.title}`" for check in gone)
        return [Problem("red_check", f"These checks passed, so put them back: {titles}.")]
    # A delegate wrote these commands, so none of them gets the open network or a shared cache.
    runner = replace(job.runner, gate=gate, vouched_for=Gate())
    trial = try_out(runner, job.checkout, measured.head)
    measured.checks = trial.results
    measured.gate = verdict(trial.results)
    return trial.problems


def _missing(checks: list[Check], gate: Gate) -> list[Check]:
    """Returns those of `checks` that `gate` does not run."""
    present = {(check.command, check.folder) for check in packages.checks(gate)}
    return [check for check in checks if (check.command, check.folder) not in present]
