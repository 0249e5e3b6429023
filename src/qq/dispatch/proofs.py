"""A run's proof, held against what its delegate has declared."""

import dataclasses
from collections.abc import Callable

from msgspec.structs import replace

from qq.core.text import digest_of, listing, one_line
from qq.dispatch.admission import Job
from qq.dispatch.events import Event
from qq.dispatch.problems import Problem
from qq.observe.spans import now
from qq.verify.plan import Plan
from qq.verify.proof import proving
from qq.verify.proof.record import Proof, Redefinition

MOST_LISTED = 100
# Seconds of checks. A proof this quick goes first, lest a review be paid for that it would void.
QUICK = 3
Meanwhile = Callable[[], None]  # starts what need not wait for the proof
_HOW_TO_MEND = """\
Restore these, and make the code meet them. \
If the order really changes what is demanded, declare each in `changedTests`, with its id, \
file or folder and the reason; a reviewer and the operator will judge that. If you can do neither, \
finish as `blocked` or `failed`."""


def prove(
    job: Job, plan: Plan, *, commit: str, base: str, meanwhile: Meanwhile | None
) -> list[Problem]:
    """Compares a commit whose checks have passed with its base. Returns a false claim, if any."""
    measured = job.run.measured
    inputs = digest_of(commit, base, plan)
    proof = measured.proof
    if not proof or inputs != measured.proof_inputs:
        measured.proof = None
        if meanwhile and not _goes_first(job, plan):
            meanwhile()
        proof = _excusing_others(job, _measure(job, plan, commit=commit, base=base), commit)
    measured.proof = proof.declaring(job.run.progress.declared)
    measured.proof_inputs = inputs
    measured.mended = sorted({*measured.mended, *proof.fails_without})
    undeclared = [one_line(str(each), 300) for each in measured.proof.undeclared]
    if not undeclared:
        return []
    headline = (
        f"False claim: it changes what the tests demand, undeclared: {listing(undeclared, 3)}."
    )
    listed = "\n".join(f"- {each}" for each in undeclared[:MOST_LISTED])
    if len(undeclared) > MOST_LISTED:
        listed += f"\n- and {len(undeclared) - MOST_LISTED} more"
    return [Problem("false_claim", headline, f"{listed}\n\n{_HOW_TO_MEND}")]


def _goes_first(job: Job, plan: Plan) -> bool:
    """Whether the proof is quick, or is known to give a reviewer redefinitions to judge."""
    if job.run.progress.declared or plan.left:
        return True
    took = sum((each.ended - each.started).total_seconds() for each in job.run.measured.checks)
    return took < QUICK


def _measure(job: Job, plan: Plan, *, commit: str, base: str) -> Proof:
    measured = job.run.measured
    proof = Proof(verdict="unchecked" if measured.gate == "unchecked" else "unproven", base=base)
    if plan.comparable:
        started = now()
        job.journal.step(f"proof: comparing with the base, {base[:12]}")
        proof = proving.prove(
            dataclasses.replace(job.quiet_runner, gate=plan.gate),
            job.checkout,
            base=base,
            head=commit,
            checks=plan.comparable,
            on_head=measured.checks,
        )
        job.journal.add(Event("check", name="proof", text=proof.verdict, started=started))
    if gone := _packages_gone(job, plan, commit=commit, base=base):
        proof = replace(proof, verdict="redefined", redefined=[*proof.redefined, *gone])
    return proof


def _packages_gone(job: Job, plan: Plan, *, commit: str, base: str) -> list[Redefinition]:
    """The change's own `qq.yaml` declares these. A package that has only moved is not one."""
    git = job.context.repo.git
    found = []
    for old, new in plan.left.items():
        if not new:
            found.append(Redefinition(f"{old}/", "removed", reason="The package is deleted."))
        elif git.resolve(f"{base}:{old}") != git.resolve(f"{commit}:{new}"):
            reason = f"The package is moved to {new} and edited. Its tests were not compared."
            found.append(Redefinition(f"{old}/", "removed", reason=reason))
    return found


def _excusing_others(job: Job, proof: Proof, commit: str) -> Proof:
    """Declares what only other people's commits have changed, lest the delegate put it back."""
    if not proof.undeclared:
        return proof
    own = set(job.run.measured.files_changed)
    changed = set(job.context.repo.git.changed_files(proof.base, commit))
    changed &= {path for each in proof.redefined for path in each.files}
    own |= {path for path in changed - own if _is_changed_by_delegate(job, path, proof.base)}
    own -= {path for path in changed if _is_as_rewritten(job, path, commit)}
    theirs = changed - own
    redefined = []
    for each in proof.redefined:
        if theirs.intersection(each.files) and own.isdisjoint(each.files):
            each = replace(each, reason="A commit that is not the delegate's has changed it.")
        redefined.append(each)
    return replace(proof, redefined=redefined)


def _is_changed_by_delegate(job: Job, path: str, base: str) -> bool:
    """`files_changed` misses a file that came in by a merge, and was then dropped or put back."""
    git = job.context.repo.git
    measured = job.run.measured
    history = ("--full-history", measured.head, f"^{base}", "--", path)
    changing = git.text("rev-list", "--no-merges", *history) or git.text("rev-list", *history)
    return any(commit.id in changing for commit in measured.commits)


def _is_as_rewritten(job: Job, path: str, commit: str) -> bool:
    """Whether a file is as someone left it by amending the delegate's commits."""
    git = job.context.repo.git
    rewritten = job.run.measured.rewritten_files.get(path)
    return bool(rewritten) and git.resolve(f"{rewritten}:{path}") == git.resolve(f"{commit}:{path}")
