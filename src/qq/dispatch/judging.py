"""Judging a delegate's turn: its envelope, its claims and the checks."""

from dataclasses import replace

from qq import tasks
from qq.core.errors import Outcome, QQError
from qq.core.text import listing, one_line
from qq.dispatch import envelope, proofs, reds, sensitive
from qq.dispatch.admission import Job
from qq.dispatch.ending import Ending
from qq.dispatch.problems import Problem, headlines
from qq.dispatch.record import Run
from qq.dispatch.workspace import found_work, measuring
from qq.verify import plan
from qq.verify.results import verdict


def read_envelope(run: Run, ending: Ending) -> list[Problem]:
    """Stores the turn's envelope in the run, or returns why there is none."""
    if ending.voided_by:
        why = f"An error came after the envelope, so it does not count ({ending.voided_by})."
        return [Problem("no_envelope", why)]
    if not ending.submitted:
        return [Problem("no_envelope", f"No envelope: {ending.why_no_envelope()}")]
    parsed = envelope.parse(ending.submitted.data)
    if isinstance(parsed, str):
        return [Problem("no_envelope", parsed)]
    run.progress.envelope = parsed
    run.progress.declared += parsed.changed_tests
    return []


def look_for_leaks(job: Job) -> None:
    if leak := measuring.leak(job.context, job.checkout, job.run, job.agent.secrets):
        job.run.measured.warnings.append(leak)


def hold_report_against_git(job: Job) -> list[Problem]:
    """Returns what is wrong with the commits and the claims. A delegate that gave up ends it."""
    run = job.run
    if run.asked.writes:
        run.measured.sensitive_edits = sensitive.edits(
            job.context.repo, run.measured.head, run.asked.branch
        )
    problems = [Problem("bad_commits", warning) for warning in run.measured.warnings]
    said = run.progress.envelope
    if not said:
        return problems
    if said.status != "complete":
        raise QQError(one_line(said.summary, 600), Outcome(said.status))
    # Held to its claims again, a delegate would put back what someone has taken out.
    if not run.measured.claims_settled:
        made = [commit.id for commit in run.measured.commits]
        untrue = envelope.false_claims(
            said,
            commits=made,
            changed=run.measured.files_changed,
            branch=run.asked.branch,
            tree=job.context.tree,
        )
        problems += [Problem("false_claim", claim) for claim in untrue]
        run.measured.claims_settled = not problems
    if left := found_work.left_by_delegate(run):
        why = f"Left uncommitted, so not delivered: {listing(left)}. Commit or remove."
        problems.append(Problem("uncommitted", why))
    elif run.asked.writes:
        problems += _lack_of_work(job)
    return problems


def _lack_of_work(job: Job) -> list[Problem]:
    changed = job.run.measured.files_changed
    why = "Reported `complete`, but no commit changes anything"
    if not changed:
        return [Problem("no_change", f"{why}.")]
    if not job.run.asked.task:
        return []
    repo = job.context.repo
    head = job.run.measured.head
    is_task_record = tasks.source(repo).is_task_record
    # A merge that takes the target's side can leave nothing of the work.
    delivered = repo.git.changed_files(repo.fork_point(head, job.run.asked.branch), head)
    if all(map(is_task_record, changed)) or all(map(is_task_record, delivered)):
        return [Problem("no_change", f"{why} except Task files, which are not the work.")]
    return []


def run_checks(
    job: Job, commit: str, *, base: str, prove: bool, meanwhile: proofs.Meanwhile | None = None
) -> list[Problem]:
    """Runs the gate on `commit`, which holds the run's work, and compares it with `base`.

    Returns each red check, or else what is wrong with the proof, if one is wanted.
    """
    measured = job.run.measured
    if not (measured.files_changed or prove):  # an adopted Change's work is older than its run
        return []
    wanted = plan.for_commit(job.context.repo, job.gate, commit)
    runner = replace(job.runner, gate=wanted.gate)
    measured.checks = runner.check(job.checkout, commit, wanted.checks)
    if verdict(measured.checks) != "red":
        # In a checkout of their own, so that the change's setup cannot sway the others.
        own_runner = replace(runner, gate=wanted.own_gate)
        measured.checks += own_runner.check(job.checkout, commit, wanted.added)
    measured.gate = verdict(measured.checks)
    measured.red_on_base = None
    reds.look_for_flaky(job)
    problems = reds.problems(job, wanted.comparable, base)
    if wanted.error:
        problems.append(Problem("red_check", "Merged, it would break the gate.", wanted.error))
    if problems or not prove:
        measured.proof = None
        return problems
    return proofs.prove(job, wanted, commit=commit, base=base, meanwhile=meanwhile)


def base_of(job: Job) -> str:
    """Returns where the run began, or the commit of its target that it has since merged."""
    repo = job.context.repo
    fork = repo.fork_point(job.run.measured.head, job.run.asked.branch)
    began = job.run.asked.base
    return began if repo.git.is_ancestor(fork, began) else fork


def conclude(job: Job, problems: list[Problem]) -> None:
    """Records whether the turn is accepted."""
    job.run.measured.problems = problems
    if problems:
        job.journal.step(f"not accepted: {headlines(problems)}")
