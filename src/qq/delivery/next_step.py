"""What a Change needs next. It is pure: all that it knows is in its two arguments.

The rules are tried in order, and the first that finds something to do decides.
"""

from qq.core.errors import Outcome
from qq.core.text import count, digest_of, listing, one_line
from qq.delivery import orders, requests
from qq.delivery.change import Change
from qq.delivery.facts import (
    Adopted,
    Began,
    Checked,
    CiSeen,
    ConversationSeen,
    Described,
    FeedbackSeen,
    Landed,
    Pushed,
    Reviewed,
    Rewritten,
    SentBack,
    TaskCarried,
    Undrafted,
)
from qq.delivery.observed import Observed
from qq.delivery.steps import base as steps
from qq.delivery.steps.base import Stage, Step
from qq.dispatch.envelope import Finding
from qq.dispatch.problems import Problem, headlines, only_the_base_is_red
from qq.dispatch.record import Run

UNCHECKED_COMMITS = "It has commits that qq has not checked."
# What the forge said before one of these is asked again.
_ASK_AGAIN = (Began, SentBack)


def next_step(change: Change, observed: Observed) -> Step:
    rules = (
        _ending,
        _parents,
        _history,
        _task,
        _implementer,
        _pushes_by_others,
        _base,
        _checks,
        _reviews,
        _aim,
        _publishing,
        _conflict,
        _ci,
        _description,
        _people,
    )
    for rule in rules:
        if step := rule(change, observed):
            return step
    return _ready(change, observed)


def _ending(change: Change, observed: Observed) -> Step | None:
    if observed.merge:
        stage: Stage = "landed" if change.latest(Landed) else "merged"
        return steps.Done(why="It has been merged.", stage=stage)
    if not observed.head:
        return steps.NeedsOperator(why=f"{change.branch} is gone. Delivering starts afresh.")
    pull = change.pull_request
    if observed.remote and pull and pull.state == "closed":
        why = f"{pull.url} is closed. Reopen it, or {_give_up(change)}."
        return steps.NeedsOperator(why=why, stage="publishing")
    return None


def _give_up(change: Change) -> str:
    return f"run `qq change retire {change.task} --unmerged`"


def _parents(change: Change, observed: Observed) -> Step | None:
    stack = observed.stack
    if not stack:
        return None
    if stack.lost:
        why = (
            f"It is stacked on {stack.lost[0]}, which is closed, gone or rewritten. "
            f"Deliver that again, or {_give_up(change)}."
        )
        return steps.NeedsOperator(why=why, stage="stacked")
    unmerged = [parent.task for parent in stack.parents if not parent.merged]
    if unmerged and change.went_into_parent:
        why = (
            f"{change.where} went into a branch of its stack, so it is not merged yet. "
            f"Deliver and merge {listing(unmerged)}, and then deliver it again."
        )
        return steps.NeedsOperator(why=why, stage="stacked")
    return None


def _history(change: Change, observed: Observed) -> Step | None:
    """Whatever someone has taken out of history stays out."""
    remote = observed.remote
    if remote and remote.relation == "rewritten":
        return steps.TakeRemote(why=f"Someone has rewritten {change.branch} on {remote.name}.")
    if observed.target.purged:
        return steps.LeavePurged(why=f"It builds on commits that {observed.target.name} has lost.")
    if remote and remote.relation == "deleted":
        why = (
            f"Someone has deleted {change.branch} on {remote.name}. "
            f"Run `git push {remote.name} {change.branch}`, or {_give_up(change)}."
        )
        return steps.NeedsOperator(why=why, stage="publishing")
    if remote and remote.relation == "rewritten here":
        push = f"git push --force-with-lease={change.branch}:{remote.tip}"
        why = (
            f"{change.branch} has been rewritten here, and qq never forces a push. "
            f"Run `{push} {remote.name} {change.branch}`."
        )
        return steps.NeedsOperator(why=why, stage="publishing")
    return None


def _task(change: Change, observed: Observed) -> Step | None:
    carried = change.latest(TaskCarried)
    if observed.task and carried and carried.task_digest != orders.task_digest(observed.task):
        return steps.CarryTask(why="The Task has been edited.")
    return None


def _implementer(change: Change, observed: Observed) -> Step | None:
    run = implementer(change, observed)
    if not run:
        return steps.Implement(why="The implementer has not started.")
    if sent := unanswered(change, run, observed.head):
        return steps.Implement(sent.problems, why=headlines(sent.problems))
    if run.progress.outcome is Outcome.BLOCKED and run.measured.head == observed.head:
        return _question(run, "implementing")
    if run.claims_complete:
        return None
    checked = change.checks_of(observed.head)
    if checked and checked.problems and _judges(checked, run):
        return steps.Repair(checked.problems, why=headlines(checked.problems))
    return steps.Implement(why=f"The implementer has not finished. {run.progress.reason}".strip())


def implementer(change: Change, observed: Observed) -> Run | None:
    return observed.runs.get(change.implementer or "")


def unanswered(change: Change, run: Run, head: str | None) -> SentBack | None:
    """Returns what was last sent back, if the implementer has yet to finish a turn on it."""
    sent = change.latest(SentBack, since=(Rewritten,))
    edit = change.latest(SentBack)
    if edit and any(problem.kind == "task_edited" for problem in edit.problems):
        sent = edit
        head = edit.commit  # an edit holds whatever has happened to the branch
    if not sent or sent.run_id != run.run_id:
        return None
    if not _was_told(sent, run):
        return sent if sent.commit == head else None  # else someone has built on it since
    checked = change.latest(Checked)
    judged = checked and checked.run_id == run.run_id and checked.turn >= (sent.told_in or 0)
    return None if judged or run.progress.envelope else sent


def _was_told(sent: SentBack, run: Run) -> bool:
    return sent.told_in is not None and run.progress.turns >= sent.told_in


def _judges(checked: Checked, run: Run) -> bool:
    return checked.run_id == run.run_id and checked.turn == run.progress.turns


def _question(run: Run, stage: Stage) -> Step:
    asked = " ".join([f"The {run.asked.role}: {run.progress.reason}", *run.questions])
    how = f'Answer with `qq runs resume {run.run_id} "ANSWER" --deliver`.'
    return steps.Answer(run.run_id, why=f"{asked}\n{how}", stage=stage)


def _pushes_by_others(change: Change, observed: Observed) -> Step | None:
    remote = observed.remote
    if remote and remote.relation == "ahead":
        return steps.TakeRemote(why=UNCHECKED_COMMITS)
    return None


def _base(change: Change, observed: Observed) -> Step | None:
    """A stacked Change holds its parents' latest work, and at last the default branch."""
    stack = observed.stack
    if not (stack and change.stack):
        return None
    if moved := [parent for parent in stack.parents if parent not in change.stack.parents]:
        news = "been merged" if moved[0].merged else "changed"
        return steps.FollowParents(why=f"{moved[0].task}, which it builds on, has {news}.")
    name = observed.target.name
    if stack.base == "merges":
        return steps.TakeBase(why=f"It has yet to take in {name}.")
    if stack.base == "conflicts":
        base = change.stack.base
        return _once(
            change, observed, orders.merge_needed(f"It conflicts with {name}.", base, base)
        )
    return None


def why_unchecked(change: Change, observed: Observed) -> str | None:
    """Says why no checks count for the head. None if some do, be they green or red."""
    checked = change.checks_of(observed.head)
    run = implementer(change, observed)
    latest = change.latest(Checked)
    if run and not (latest and _judges(latest, run)):
        return f"The implementer ended {run.progress.outcome}, and its delivery has yet to go on."
    # The run's record must show these checks too, so a return to an earlier commit runs them anew.
    if not (run and checked and checked is latest):
        return UNCHECKED_COMMITS
    if checked.gate_digest != observed.gate_digest:
        return "qq.yaml has changed since the checks."
    if observed.target.move == "matters":
        pull = change.pull_request
        conflict = ", and conflicts with it" if pull and pull.mergeable is False else ""
        return f"{observed.target.name} has moved since the checks{conflict}."
    return None


def _checks(change: Change, observed: Observed) -> Step | None:
    if why := why_unchecked(change, observed):
        return steps.Check(why=why)
    checked = change.latest(Checked)
    if not (checked and checked.problems):
        return None
    if not only_the_base_is_red(checked.problems, answered(change, observed)):
        return steps.Repair(checked.problems, why=headlines(checked.problems))
    if not change.latest(Checked, since=(Began,)):
        return steps.Check(why=f"{observed.target.name} was red, which may have passed.")
    why = (
        f"{headlines(checked.problems)} It is red on the base too, and the implementer has left "
        f"it so. Mend {observed.target.name}; or, if that is this Task's job, say so with "
        f'`qq runs resume {checked.run_id} "TEXT" --deliver`.'
    )
    return steps.NeedsOperator(why=why)


def reviews(change: Change, observed: Observed) -> dict[str, Run]:
    """Returns each reviewer's run on the head and today's Task, where there is one."""
    carried = change.latest(TaskCarried)
    writer = implementer(change, observed)
    turn = writer.progress.turns if writer else 0
    redefined = redefinitions_digest(writer) if writer else None
    same_work = change.same_work_as(observed.head)
    found: dict[str, Run] = {}
    for fact in change.facts:
        if isinstance(fact, SentBack) and requests.carried_by(fact):
            found = {}  # those reviewers did not know of the requests
        if not isinstance(fact, Reviewed):
            continue
        run = observed.runs.get(fact.run_id)
        current = carried and fact.task_digest == carried.task_digest
        if not (run and current and fact.commit in same_work):
            continue
        if redefined not in (None, fact.redefined):  # it has not judged these
            continue
        # An objection that the implementer has answered in words goes to a fresh reviewer.
        if fact.turn == turn or not blocking([run]):
            found[fact.role] = run
    return {role: found[role] for role in observed.reviewers if role in found}


def redefinitions_digest(writer: Run) -> str | None:
    """Returns a digest of its proof's redefined tests and harness edits; None if it has none."""
    proof = writer.measured.proof
    if not (proof and (proof.redefined or proof.harness_edits)):
        return None
    return digest_of(sorted([*(each.test for each in proof.redefined), *proof.harness_edits]))


def findings(runs: list[Run]) -> list[Finding]:
    """Returns the blocking ones first, with each that several reviewers made listed once."""
    found = []
    for run in runs:
        found += run.progress.envelope.every_finding if run.progress.envelope else []
    unique: dict[object, Finding] = {}
    for finding in sorted(found, key=lambda finding: finding.severity != "blocking"):
        unique.setdefault((finding.title.casefold(), finding.file, finding.line), finding)
    return list(unique.values())


def blocking(runs: list[Run]) -> list[Finding]:
    return [finding for finding in findings(runs) if finding.severity == "blocking"]


def _reviews(change: Change, observed: Observed) -> Step | None:
    """Any reviewer's blocking finding blocks, once all of them have had their say."""
    found = reviews(change, observed)
    for role in observed.reviewers:
        run = found.get(role)
        if run and run.progress.outcome is Outcome.BLOCKED:
            return _question(run, "reviewing")
        if not run or run.progress.outcome is not Outcome.SUCCEEDED:
            if not observed.task:  # a review of what was last read may never count
                return _task_is_gone(change, "reviewing")
            why = f"Its latest commit has no review by {role}."
            return steps.Review(role, run.run_id if run else None, why=why, stage="reviewing")
    objections = blocking(list(found.values()))
    if not objections:
        return None
    titles = listing((one_line(finding.title) for finding in objections), 3)
    headline = f"The review has {count(len(objections), 'blocking finding')}: {titles}"
    evidence = "\n\n".join(finding.describe() for finding in findings(list(found.values())))
    return steps.Repair((Problem("finding", headline, evidence),), why=headline, stage="reviewing")


def _aim(change: Change, observed: Observed) -> Step | None:
    """The new base comes before the push, which starts its CI; leave to merge comes after."""
    pull = change.pull_request
    if not (observed.remote and pull):
        return None
    name = observed.target.name
    if pull.base != name and (change.stacked_on or change.was_stacked_on(pull.base)):
        return steps.Retarget(why=f"Its pull request is not aimed at {name}.", stage="publishing")
    if pull.base and pull.base != name:
        why = (
            f"{pull.url} is aimed at {pull.base}, and qq checks it only against {name}. "
            f"Aim it at {name}, or {_give_up(change)}."
        )
        return steps.NeedsOperator(why=why, stage="publishing")
    is_due = observed.remote.relation == "same" and not change.stacked_on
    if change.stack and is_due and not change.latest(Undrafted):
        return steps.Undraft(why="Its pull request is still a draft.", stage="publishing")
    return None


def _publishing(change: Change, observed: Observed) -> Step | None:
    remote = observed.remote
    if not remote:
        return None
    if remote.relation == "diverged":
        ref = f"{remote.name}/{change.branch}"
        problem = orders.merge_needed("Someone else pushed to the branch.", ref, remote.tip or "")
        return _once(change, observed, problem)
    if remote.relation != "same" or not change.pull_request:
        return steps.Publish(why="Its latest commit has no pull request.", stage="publishing")
    return None


def _conflict(change: Change, observed: Observed) -> Step | None:
    checked = change.latest(Checked)
    if not checked or checked.merges:
        return None
    aim = observed.target
    problem = orders.merge_needed(f"It conflicts with {aim.name}.", aim.ref, checked.target_tip)
    return _once(change, observed, problem)


def _once(change: Change, observed: Observed, merge: Problem) -> Step:
    """Asks the implementer for a merge once, and then the operator."""
    if set(merge.subjects) <= answered(change, observed):
        why = f"{merge.headline} The implementer did not merge it. Do so in {change.worktree}."
        return steps.NeedsOperator(why=why, stage="publishing")
    return steps.Repair((merge,), why=merge.headline, stage="publishing")


def answered(change: Change, observed: Observed) -> set[str]:
    """Returns the jobs, comments and commits that the implementer has had a turn at."""
    run = implementer(change, observed)
    found: set[str] = set()
    unpushed: set[str] = set()
    for fact in change.facts:
        if isinstance(fact, SentBack):
            waiting = run and fact.run_id == run.run_id and not _was_told(fact, run)
            for problem in () if waiting else fact.problems:
                unpushed.update(problem.subjects)
        elif isinstance(fact, Pushed):
            found |= unpushed
        elif isinstance(fact, Adopted):
            found.update(fact.answered)
        elif isinstance(fact, Rewritten):
            unpushed = set()  # those answers went with the commits that were set aside
    return found | unpushed


def ci_on_head(change: Change, observed: Observed) -> CiSeen | None:
    seen = change.latest(CiSeen)
    return seen if observed.remote and seen and seen.commit == observed.head else None


def _ci(change: Change, observed: Observed) -> Step | None:
    if not observed.remote:
        return None
    stage: Stage = "waiting for CI"
    feedback = change.latest(FeedbackSeen, since=(*_ASK_AGAIN, CiSeen))
    if feedback and feedback.commit == observed.head and feedback.problems:
        seen = answered(change, observed)
        new = tuple(problem for problem in feedback.problems if set(problem.subjects) - seen)
        if new:
            return steps.Repair(new, why=headlines(new), stage=stage)
        why = f"{headlines(feedback.problems)} The implementer has seen it and changed nothing."
        return steps.NeedsOperator(why=why, stage=stage)
    ci = ci_on_head(change, observed)
    if ci and ci.verdict in ("green", "none") and change.latest(CiSeen, since=_ASK_AGAIN):
        return None
    return steps.AwaitCi(why=_ci_so_far(ci), stage=stage)


def _ci_so_far(ci: CiSeen | None) -> str:
    if not ci or not ci.checks:
        return "CI has not been seen on its latest commit."
    for state, word in (("failed", "red"), ("pending", "running"), ("stalled", "stalled")):
        if names := [check.name for check in ci.checks if check.state == state]:
            return f"CI is {word}: {listing(names)}."
    if any(check.state == "passed" for check in ci.checks):
        return "CI is green so far."
    return "No CI check has passed so far."


def why_no_ci(change: Change, ci: CiSeen) -> str:
    """Returns a clause that says what the verdict `none` rests on."""
    if skipped := [check.name for check in ci.checks if check.state == "skipped"]:
        return f"CI skipped {listing(skipped)}"
    if ci.checks:
        return "CI has only checks that are ignored"
    return "no CI runs for its base" if change.stacked_on else "no CI ran for it"


def evidence_digest(change: Change) -> str:
    """Returns a digest that changes whenever the pull request's body should."""
    checked = change.latest(Checked)
    ci = change.latest(CiSeen)
    return digest_of(
        checked and (checked.commit, checked.gate_digest, checked.target_tip, checked.turn),
        ci and (ci.commit, ci.verdict),
        change.runs,
    )


def _description(change: Change, observed: Observed) -> Step | None:
    described = change.latest(Described)
    current = described and described.evidence_digest == evidence_digest(change)
    if observed.remote and not current:
        return steps.Describe(why="The pull request's text is out of date.", stage="publishing")
    return None


def _people(change: Change, observed: Observed) -> Step | None:
    said = change.latest(ConversationSeen)
    if not (observed.remote and said):
        return None
    if new := set(said.requests) - answered(change, observed):
        why = f"The pull request has {count(len(new), 'new request')}."
        return steps.AwaitCi(why=why, stage="reviewing")
    if said.waiting_for:
        why = f"It waits for {listing(said.waiting_for)}, whose request for changes stands."
        return steps.NeedsOperator(why=why, stage="reviewing")
    return None


def _task_is_gone(change: Change, stage: Stage) -> Step:
    why = f"{change.task} is gone, or cannot be read. Restore it, or {_give_up(change)}."
    return steps.NeedsOperator(why=why, stage=stage)


def _ready(change: Change, observed: Observed) -> Step:
    if not observed.task:
        return _task_is_gone(change, "ready")
    checked = change.latest(Checked)
    green = checked and checked.verdict == "green"
    gate = "checked" if green else "unchecked (qq.yaml declares no check for it)"
    if ci := ci_on_head(change, observed):
        state = "CI is green" if ci.verdict == "green" else why_no_ci(change, ci)
        why = f"The pull request is reviewed and {gate}, and {state}."
    else:
        why = f"{change.branch} is reviewed and {gate}. There is no forge for a pull request."
    if observed.target.move == "harmless":
        why += f" {observed.target.name} has moved since the checks, in nothing that they cover."
    if change.stacked_on:
        why += f" It is stacked on {listing(change.stacked_on)}, to be merged first."
    return steps.Done(why=why, stage="stacked" if change.stacked_on else "ready")
