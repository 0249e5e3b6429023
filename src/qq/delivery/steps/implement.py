"""The implementer's run: a turn, the Task's closing commit, and the checks."""

from contextlib import AbstractContextManager

from msgspec.structs import replace

from qq import tasks
from qq.core import conventions
from qq.core.git import split_nul, worktrees
from qq.core.text import listing
from qq.delivery import commit_policy, next_step, orders, target
from qq.delivery.context import Delivery, stop_unless_it_can_go_on
from qq.delivery.facts import Adopted, AnyFact, Checked, Pushed, RunStarted, SentBack, TaskCarried
from qq.delivery.observed import Observed
from qq.delivery.observer import Observer
from qq.delivery.opening import IMPLEMENTER
from qq.delivery.steps.review import BesideProof
from qq.dispatch import admission, judging, prompts
from qq.dispatch.admission import Job
from qq.dispatch.problems import Problem
from qq.dispatch.record import Run
from qq.dispatch.run import attempt, prepare, recorded
from qq.dispatch.workspace import measuring


def carry_task(work: Delivery, observed: Observed) -> None:
    """Brings what the operator has changed in the Task to the branch and the implementer."""
    with worktrees.writer_lock(work.checkout):
        tasks.source(work.repo).carry(work.checkout, work.task, edited=True)
    facts: list[AnyFact] = [TaskCarried(orders.task_digest(work.task))]
    if run := next_step.implementer(work.change, observed):
        work.tell("the Task has been edited")
        problems = [orders.task_edited(work.task)]
        pending = next_step.unanswered(work.change, run, observed.head)
        if pending:
            problems += [problem for problem in pending.problems if problem.kind != "task_edited"]
        sent = SentBack(
            commit=work.checkout.head(),
            run_id=run.run_id,
            turn=run.progress.turns,
            problems=tuple(problems),
            counts=bool(pending and pending.counts and pending.turn == run.progress.turns),
        )
        facts.append(sent)
    work.record(*facts)


def implement(work: Delivery, observed: Observed, problems: tuple[Problem, ...]) -> None:
    """Gives the implementer one turn, and checks what it leaves."""
    tries = f"attempt {max(1, work.change.attempts)} of {work.settings.attempts}"
    work.tell(f"implementing, {tries}")
    message = None
    run = next_step.implementer(work.change, observed)
    sent = work.change.latest(SentBack)
    if problems and run and sent:
        told = [_naming_conflicts(work, observed, problem) for problem in problems]
        logs = work.repo.state.run(run.run_id).logs
        message = prompts.repair(told, logs) + orders.rewriting_note(work.change)
        work.record(replace(sent, told_in=run.progress.turns + 1))
    _run(work, observed, _admit(work, observed, message), with_turn=True)


def _naming_conflicts(work: Delivery, observed: Observed, problem: Problem) -> Problem:
    if problem.kind != "merge_needed" or not observed.head:
        return problem
    remote = observed.remote
    other = remote.tip if remote and remote.relation == "diverged" else None
    trial = ("--write-tree", "-z", "--name-only", "--no-messages")
    tips = (observed.head, other or observed.target.tip)
    paths = split_nul(work.repo.git.run("merge-tree", *trial, *tips, check=False).stdout)[1:]
    if not paths:
        return problem
    return replace(problem, evidence=f"{problem.evidence} These conflict: {listing(paths, 50)}.")


def check_again(work: Delivery, observed: Observed, why: str) -> None:
    """Checks the branch as it is now, with no model work."""
    assert observed.head
    earlier = work.change.latest(Checked)
    only_target_moved = not next_step.why_unchecked(work.change, observed.with_target_unmoved())
    tip = observed.target.tip
    if earlier and only_target_moved and not target.merged_tree(work.repo.git, tip, observed.head):
        work.record(replace(earlier, target_tip=tip, merges=False))  # there is nothing new to run
        return
    work.tell(f"checking: {why}")
    _run(work, observed, _admit(work, observed, None), with_turn=False)


def _admit(work: Delivery, observed: Observed, message: str | None) -> AbstractContextManager[Job]:
    pushed = work.change.latest(Pushed)
    options = work.run_options(protected_commit=pushed.commit if pushed else None)
    if run := next_step.implementer(work.change, observed):
        return admission.resume_run(work.repo, run.run_id, message, options)
    order = orders.for_implementer(work.task) + commit_policy.briefing(conventions.of(work.repo))
    if adopted := work.change.latest(Adopted):
        order += orders.adoption_note(work.change, adopted.asked)
    return admission.start_run(IMPLEMENTER, order, options, work.checkout)


def _run(
    work: Delivery, observed: Observed, admitted: AbstractContextManager[Job], *, with_turn: bool
) -> None:
    work.take_slot()
    checked = None
    with BesideProof(work) as review:
        with admitted as job:
            if job.run.run_id not in work.change.runs:
                _record_start(work, job.run)
            with recorded(job, work.watch):
                prompt = prepare(job)
                problems = attempt(job, prompt if with_turn else None)
                if work.change.latest(Adopted):  # the work is there, and words may be answer enough
                    problems = [problem for problem in problems if problem.kind != "no_change"]
                problems = problems or commit_policy.apply(job)
                if not problems:
                    _close_task(work, job)
                checked = _check(work, job, problems, observed.gate_digest, review)
        if checked:
            work.record(checked)
            review.finish(job.run)
        else:
            stop_unless_it_can_go_on(job.run)


def _record_start(work: Delivery, run: Run) -> None:
    facts: list[AnyFact] = [RunStarted(run.run_id, writes=True)]
    if adopted := work.change.latest(Adopted):  # its order holds the requests
        problems = (adopted.asked,)
        facts.append(SentBack(run.asked.base, run.run_id, 0, problems, counts=False, told_in=1))
    work.record(*facts)


def _close_task(work: Delivery, job: Job) -> None:
    tasks.source(work.repo).close(work.checkout, work.task, orders.summary(job.run))
    measuring.record_external_commits(job.checkout, job.run)


def _check(
    work: Delivery, job: Job, problems: list[Problem], gate_digest: str, review: BesideProof
) -> Checked:
    """Runs the gate on what a merge would give, or on the head alone if it does not merge."""
    repo = work.repo
    head = job.run.measured.head
    aim = Observer(repo).target(work.change, head, has_forge=work.forge is not None)
    # Merged with a target that has lost commits, the branch would bring them back.
    merged = head if aim.purged else target.as_merged(repo, head, aim.tip, gate_digest)
    commit = merged or head
    if commit != head:
        job.journal.step(f"checking the merge with {aim.name}, which has moved")
    green = Checked(
        commit=head,
        gate_digest=gate_digest,
        target_tip=aim.purged[0] if aim.purged else aim.tip,
        run_id=job.run.run_id,
        turn=job.run.progress.turns,
        verdict="green",
        merges=merged is not None,
    )
    red = judging.run_checks(
        job,
        commit,
        base=repo.fork_point(commit, work.change.branch),
        prove=not problems,
        meanwhile=lambda: review.start(job, green),
    )
    if commit != head:
        red = [orders.red_when_merged(problem, aim) for problem in red]
    if work.change.attempts >= work.settings.attempts:
        red = list(map(_as_plain_red, red))
    judging.conclude(job, problems + red)
    return replace(green, verdict=job.run.measured.gate, problems=(*problems, *red))


def _as_plain_red(problem: Problem) -> Problem:
    """With no attempt left to save, a red base ends a delivery as any other red does."""
    return replace(problem, kind="red_check") if problem.kind == "red_base" else problem
