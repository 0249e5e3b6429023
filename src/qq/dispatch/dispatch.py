"""One run, top to bottom: set up, let the delegate work, check what it claims."""

from contextlib import suppress
from pathlib import Path

from qq.core import files, worktrees
from qq.core.errors import Outcome, QQError
from qq.core.text import count, listing, one_line
from qq.dispatch import (
    checks,
    envelope,
    found_work,
    outages,
    packages,
    private_git,
    prompts,
    turn,
    workspace,
)
from qq.dispatch.admission import LARGEST_ORDER, Job
from qq.dispatch.agents.base import Session
from qq.dispatch.cell import Extra
from qq.dispatch.journal import Watcher
from qq.dispatch.providers import ProviderError
from qq.dispatch.runs import Run


def execute(job: Job, watch: Watcher | None = None) -> Run:
    """Runs an admitted job to its end. However that comes, the record says the truth."""
    job.journal.watch = watch or job.journal.watch
    try:
        outcome, reason = _work(job)
    except QQError as error:
        outcome, reason = error.outcome, str(error)
    except OSError as error:
        outcome, reason = Outcome.FAILED, str(error)
    if job.new_worktree:  # the run may have ended before its first turn
        with suppress(QQError, OSError):
            worktrees.check_out(job.cell.repo, job.checkout)
    job.journal.finish(outcome, reason)
    job.cell.drop_cache()
    return job.run


def _work(job: Job) -> tuple[Outcome, str]:
    run, prompt = job.run, _prepare(job)
    for attempt in range(job.options.attempts):
        problems = [] if job.verify_first and not attempt else _delegate(job, prompt)
        problems += run.warnings
        if said := run.envelope:
            if said.status != "complete":
                return Outcome(said.status), one_line(said.summary, 600)
            problems += _hold_claims_against_git(job, said)
        if job.options.before_checks and not problems:
            job.options.before_checks(run)
            workspace.notice_others(job.checkout, run)
        run.problems = problems + _run_checks(job)
        if not run.problems:
            return Outcome.SUCCEEDED, _success(run)
        job.journal.step(f"not accepted: {headlines(run.problems)}")
        prompt = prompts.repair(run.problems)
    return Outcome.EXHAUSTED, f"Not accepted. {headlines(run.problems)}{_compare_with_base(job)}"


def _prepare(job: Job) -> str:
    """Sets the worktree up, and returns the first prompt."""
    run, failed_setup = job.run, None
    if job.cell.sandbox.caveat:
        job.journal.step(job.cell.sandbox.caveat)
    if run.writes:
        if not job.new_worktree:
            worktrees.check_out(job.cell.repo, job.checkout)  # if a killed run left it empty
        untouched = workspace.last_writer(job.checkout) is None
        if not (job.new_worktree or run.turns):
            found_work.save_untracked(job.checkout, job.folder / "found")
        failed_setup = job.runner.set_up(job.checkout, untouched)
        workspace.take_over(job.checkout, run)
        if job.gate.setup or not job.new_worktree:
            found_work.save_edits(job.checkout, run)
    if run.writes and job.verify_first:
        workspace.notice_others(job.checkout, run)
        run.warnings = []
        workspace.measure(job.cell, job.checkout, run)
        _look_for_leaks(job, [])
    if run.briefed and job.message:
        return job.message
    text = files.read_text(job.folder / "order.md", 2 * LARGEST_ORDER)
    return "\n\n".join(filter(None, [prompts.order(text, run, failed_setup), job.message]))


def _delegate(job: Job, prompt: str) -> list[str]:
    """Gets a turn through, past rate limits, expired tokens and outages."""
    for _ in range(outages.MOST_RESTARTS):
        outages.wait_for_provider(job)
        try:
            return _take_turn(job, prompt)
        except ProviderError as error:
            outages.get_past(job, error)
            prompt = prompts.follow_up(None, str(error)) if error.heard else prompt
    raise QQError("The provider keeps turning the run away.", Outcome.PAUSED)


def _take_turn(job: Job, prompt: str) -> list[str]:
    """One turn in a fresh private git folder, whose commits come home however the turn ends."""
    run, work = job.run, job.cell.scratch
    run.turns, run.envelope, run.problems = run.turns + 1, None, []
    job.journal.step(f"{job.role.name} on {run.model}, turn {run.turns}")
    if run.writes:
        workspace.notice_others(job.checkout, run)
    job.journal.save()
    files.write_atomic(prompt_file := job.folder / f"prompt-{run.turns}.md", prompt)
    loans, git = private_git.lend(job.checkout, work / "git" / str(run.turns))
    system = prompts.system(job.role, run, job.gate)
    launch = job.agent.launch(Session(run.run_id, work, job.cell.repo, job.cell.tree, system))
    readable = git + Extra(read=[files.private_dir(job.folder / "logs"), *job.role.skills])

    def hand_over() -> None:
        if run.writes and not worktrees.has_files(job.checkout):
            worktrees.check_out(job.cell.repo, job.checkout)
            private_git.copy_index(job.checkout, Path(loans[0].private))
        run.loans = loans if run.writes else []
        job.journal.save()

    try:
        ending = turn.take(
            job.agent, launch, prompt_file, job.cell, readable, job.journal, hand_over
        )
        problems = _read_envelope(run, ending)
        job.journal.save()  # from here on, a crash costs no model work
    finally:
        if run.loans:
            workspace.collect(job.cell, run)
            _look_for_leaks(job, launch.secrets)
        job.journal.save()
    return problems


def _look_for_leaks(job: Job, also: list[str]) -> None:
    if workspace.leaks(job.checkout, job.run, [*job.agent.secrets, *job.cell.credentials, *also]):
        job.run.warnings.append("A commit holds a credential. Rewrite it without.")


def _read_envelope(run: Run, ending: turn.Ending) -> list[str]:
    if ending.voided_by:
        return [f"An error came after the envelope, so it does not count ({ending.voided_by})."]
    if not ending.submitted:
        return [f"No envelope: {ending.why_no_envelope()}"]
    parsed = envelope.parse(ending.submitted.data)
    if isinstance(parsed, str):
        return [parsed]
    run.envelope = parsed
    return []


def _hold_claims_against_git(job: Job, said: envelope.Envelope) -> list[str]:
    run = job.run
    made = [commit.id for commit in run.commits]
    problems = list(envelope.false_claims(said, made, run.files_changed, run.branch, job.cell.tree))
    if left := found_work.left_by_delegate(run):
        problems.append(f"Left uncommitted, so not delivered: {listing(left)}. Commit or remove.")
    elif run.writes and not run.files_changed:
        problems.append("Reported `complete`, but no commit changes anything.")
    return problems


def _wanted_checks(job: Job) -> list[packages.Check]:
    # The whole branch counts, since the whole branch is what gets merged.
    head = job.run.head
    return packages.checks(
        job.gate, job.checkout.changed_files(job.cell.repo.fork_point(head), head)
    )


def _run_checks(job: Job) -> list[str]:
    run = job.run
    if not run.files_changed:
        return []
    run.checks = job.runner.check(job.checkout, run.head, _wanted_checks(job))
    run.gate = checks.verdict(run.checks)
    claimed = run.envelope is not None and run.envelope.says_checks_pass
    lead = "False claim: the checks do not pass." if claimed else "Red check."
    return [f"{lead} {result.evidence()}" for result in run.checks if not result.passed]


def _compare_with_base(job: Job) -> str:
    run = job.run
    if run.gate != "red" or not job.options.last_chance:
        return ""
    job.journal.step("running the red checks on the base commit")
    red = {(result.command, result.package) for result in run.checks if not result.passed}
    wanted = _wanted_checks(job)
    again = [check for check in wanted if (check.command, check.package) in red] or wanted
    run.red_on_base = checks.verdict(job.runner.check(job.checkout, run.base, again)) == "red"
    return " It was red on the base too." if run.red_on_base else " It was green on the base."


def headlines(problems: list[str]) -> str:
    return " ".join(one_line(problem.partition(" Full log: ")[0], 300) for problem in problems)


def _success(run: Run) -> str:
    if not run.writes:
        return "A valid envelope from a read-only role; what it reports is unchecked."
    if run.gate == "unchecked":
        return "Its claims match git, but the work is unchecked: qq.yaml declares no check for it."
    passed = count(sum(result.kind == "check" for result in run.checks), "check")
    return f"Its claims match git, and qq saw {passed} pass on {run.head[:12]}."
