"""Where a Change stands. It is pure, and the one source for the commands, the page and MCP."""

import shlex
from datetime import datetime

from msgspec import Struct

from qq.core.errors import Outcome
from qq.core.text import digest_of
from qq.delivery import attention, next_step, orders
from qq.delivery.change import Change
from qq.delivery.facts import (
    Began,
    Checked,
    CiSeen,
    CiVerdict,
    ConversationSeen,
    Ended,
    Retired,
    TaskCarried,
)
from qq.delivery.observed import Observed
from qq.delivery.steps import base as steps
from qq.delivery.steps.base import Stage, Step
from qq.dispatch.record import Run
from qq.forges.base import PullRequest
from qq.observe.usage import Usage
from qq.verify.proof.record import Proof
from qq.verify.results import Verdict

FINISHED: tuple[Stage, ...] = ("merged", "landed", "retired")


class Status(Struct, frozen=True, kw_only=True):
    outcome: Outcome
    reason: str
    attention: list[str]  # what to know before merging
    stage: Stage
    next: str  # the command that moves it on
    task: str
    title: str
    branch: str
    worktree: str
    since: datetime
    commit: str | None  # the latest that passed the checks
    gate: Verdict  # of the head, against today's target and qq.yaml
    proof: Proof | None  # None unless `gate` is current, and not red
    pull_request: PullRequest | None
    ci: CiVerdict | None
    attempts: int
    runs: list[str]
    usage: Usage
    trace_id: str | None
    active_run: Run | None  # the run that is working, or that asks
    relies_on: frozenset[str]  # the runs that its delivery would go on from
    target_moved: bool  # since the checks
    is_ready_but_for_target: bool
    stacked_on: tuple[str, ...]

    @property
    def state(self) -> str:
        """One word for a list: the stage once it has succeeded, and else the outcome."""
        over = self.outcome is Outcome.SUCCEEDED or self.stage == "retired"
        return self.stage if over else self.outcome.value

    @property
    def where(self) -> str:
        return self.pull_request.url if self.pull_request else self.branch


class _Standing(Struct):
    outcome: Outcome
    reason: str
    next: str
    run: Run | None = None


def status(change: Change, observed: Observed) -> Status:
    step = next_step.next_step(change, observed)
    stage = _stage(change, observed, step)
    standing = _standing(change, observed, step, stage)
    finished = stage in FINISHED
    ci = change.latest(CiSeen) if finished else next_step.ci_on_head(change, observed)
    ended = change.latest(Ended)
    return Status(
        outcome=standing.outcome,
        reason=standing.reason,
        attention=[] if finished else attention.of_change(change, observed),
        stage=stage,
        next=standing.next,
        task=change.task,
        title=observed.task.title if observed.task else change.title,
        branch=change.branch,
        worktree=change.worktree,
        since=ended.time if ended else change.started,
        commit=change.accepted_commit,
        gate=_gate(change, observed, finished),
        proof=_proof(change, observed, finished),
        pull_request=change.pull_request if observed.remote or finished else None,
        ci=ci.verdict if ci else None,
        attempts=max(1, change.attempts),
        runs=change.runs,
        usage=usage(change, observed),
        trace_id=change.trace.trace_id if change.trace else None,
        active_run=standing.run,
        relies_on=frozenset() if finished else _relied_on(change, observed),
        target_moved=observed.target.move != "none",
        stacked_on=() if finished else change.stacked_on,
        is_ready_but_for_target=is_ready_but_for_target(change, observed),
    )


def is_ready_but_for_target(change: Change, observed: Observed) -> bool:
    """Whether it is ready, or would be had its target not moved since the checks."""
    step = next_step.next_step(change, observed.with_target_unmoved())
    return isinstance(step, steps.Done) and not (observed.merge or observed.delivering)


def inputs(change: Change, observed: Observed) -> str:
    """Returns a digest of what a delivery's ending rests on."""
    pull = change.pull_request
    said = change.latest(ConversationSeen)
    return digest_of(
        observed.head,
        observed.gate_digest,
        orders.task_digest(observed.task) if observed.task else None,
        observed.remote,
        observed.stack,
        pull.state if pull else None,
        change.latest(CiSeen),
        said and (said.requests, said.waiting_for),
    )


def usage(change: Change, observed: Observed) -> Usage:
    ended = change.latest(Ended)
    if ended and len(observed.runs) < len(change.runs):
        return ended.usage
    return sum((run.progress.usage for run in observed.runs.values()), Usage())


def _stage(change: Change, observed: Observed, step: Step) -> Stage:
    if change.latest(Retired) and not observed.head:
        return "retired"
    if not change.latest(TaskCarried):
        return "starting"
    if not (change.latest(Began) or observed.merge):
        return "started"
    return step.stage


def _standing(change: Change, observed: Observed, step: Step, stage: Stage) -> _Standing:
    deliver = f"qq deliver {change.task}"
    for run in observed.runs.values():
        if run.progress.outcome is Outcome.RUNNING:
            return _Standing(Outcome.RUNNING, "", f"qq runs log -f {run.run_id}", run)
    if observed.delivering:
        return _Standing(Outcome.RUNNING, "", "")
    if stage == "retired":
        return _retired(change, observed)
    if observed.merge:
        return _merged(change, observed, step)
    if isinstance(step, steps.Done):
        return _Standing(Outcome.SUCCEEDED, step.why, _merge_command(change, observed))
    if isinstance(step, steps.Answer):
        answer = f'qq runs resume {step.run_id} "ANSWER" --deliver'
        return _Standing(Outcome.BLOCKED, step.why, answer, observed.runs[step.run_id])
    if stage in ("starting", "started"):
        return _Standing(Outcome.PAUSED, "No delivery has run yet.", deliver)
    if stopped := _stop_that_holds(change, observed):
        return _Standing(stopped.outcome, stopped.reason, deliver)
    if isinstance(step, steps.NeedsOperator):
        return _Standing(Outcome.BLOCKED, step.why, deliver)
    if change.is_mid_delivery:
        return _Standing(Outcome.FAILED, f"qq was killed while {stage}.", deliver)
    return _Standing(Outcome.PAUSED, step.why, deliver)


def _stop_that_holds(change: Change, observed: Observed) -> Ended | None:
    """Returns how the last delivery stopped short, unless something has happened since."""
    ended = change.ending
    if not ended or ended.outcome is Outcome.SUCCEEDED:
        return None
    if ended.inputs not in (None, inputs(change, observed)):
        return None
    if ended.outcome is Outcome.BLOCKED and _red_base_has_moved(change, observed):
        return None
    for run in observed.runs.values():
        if run.progress.resumed and run.progress.resumed > ended.time:
            return None
    return ended


def _red_base_has_moved(change: Change, observed: Observed) -> bool:
    checked = change.checks_of(observed.head)
    was_red = checked and any(problem.kind == "red_base" for problem in checked.problems)
    return bool(was_red) and observed.target.move == "matters"


def _retired(change: Change, observed: Observed) -> _Standing:
    if observed.merge:
        return _Standing(Outcome.SUCCEEDED, "It has been merged.", "")
    return _Standing(Outcome.CANCELED, "It was retired without a merge.", "")


def _merged(change: Change, observed: Observed, step: Step) -> _Standing:
    assert observed.merge
    landed = step.stage == "landed"
    command = f"qq change {'retire' if landed else 'land'} {change.task}"
    if observed.merge.whole:
        return _Standing(Outcome.SUCCEEDED, step.why, command)
    reason = (
        f"It was merged at {observed.merge.commit[:12]}, and {change.branch} has commits that the "
        "merge left out. Move them to another branch, or give them up."
    )
    if landed:
        return _Standing(Outcome.BLOCKED, reason, f"{command} --unmerged")
    return _Standing(Outcome.SUCCEEDED, reason, command)


def _merge_command(change: Change, observed: Observed) -> str:
    if change.stacked_on:
        return f"merge {', '.join(change.stacked_on)}, then: qq deliver {change.task}"
    land = f"qq change land {change.task}"
    if observed.remote and change.pull_request:
        return f"merge {change.pull_request.url}, then: {land}"
    commands = [f"git merge {change.branch}", land]
    if observed.in_the_way:
        stash = ["git", "stash", "push", "-qum", change.branch, "--", *observed.in_the_way]
        commands.insert(0, shlex.join(stash))
    return " && ".join(commands)


def _gate(change: Change, observed: Observed, finished: bool) -> Verdict:
    checked = change.latest(Checked)
    if finished:
        last = observed.merge.commit if observed.merge else None
        return checked.verdict if checked and last in (None, checked.commit) else "unchecked"
    if checked and not next_step.why_unchecked(change, observed):
        return checked.verdict
    # A red that was measured on this very commit is not forgotten until a check says otherwise.
    run = next_step.implementer(change, observed)
    red = run and run.measured.gate == "red" and run.measured.head == observed.head
    return "red" if red else "unchecked"


def _proof(change: Change, observed: Observed, finished: bool) -> Proof | None:
    run = next_step.implementer(change, observed)
    current = finished or not next_step.why_unchecked(change, observed)
    return run.measured.proof if run and current else None


def _relied_on(change: Change, observed: Observed) -> frozenset[str]:
    reviews = [run.run_id for run in next_step.reviews(change, observed).values()]
    return frozenset(filter(None, [change.implementer, *reviews]))
