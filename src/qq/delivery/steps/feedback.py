"""A commit's red CI jobs, as problems for the implementer."""

from qq import tasks
from qq.core import files
from qq.core.text import clip, fenced, listing, printable
from qq.delivery import next_step, orders
from qq.delivery.context import Delivery
from qq.delivery.facts import CiSeen, SentBack
from qq.delivery.observed import Observed
from qq.dispatch.problems import Problem
from qq.forges.base import Check
from qq.observe.spans import now

_EXCERPT = 8000
_MOST_LOGS = 10


def red_jobs(work: Delivery, observed: Observed, ci: CiSeen) -> tuple[Problem, ...]:
    red = [check for check in ci.checks if check.state == "failed"]
    if not red:
        return ()
    code = _first_with_this_code(work, ci.commit)
    subjects = tuple(orders.job_subject(code, check.name) for check in red)
    logs = []
    if set(subjects) - next_step.answered(work.change, observed):
        logs = [_excerpt(work, check) for check in red[:_MOST_LOGS]]
    headline = f"CI is red: {listing(check.name for check in red)}."
    return (Problem("red_ci", headline, "\n\n".join(logs), subjects),)


def _first_with_this_code(work: Delivery, commit: str) -> str:
    """Returns the first commit sent back that differs in no work: an empty commit is no new try."""
    git = work.repo.git
    source = tasks.source(work.repo)
    for sent in work.change.every(SentBack):
        was_red = any(problem.kind == "red_ci" for problem in sent.problems)
        if not (was_red and git.resolve(f"{sent.commit}^{{commit}}")):
            continue
        if all(map(source.is_task_record, git.changed_files(sent.commit, commit))):
            return sent.commit
    return commit


def _excerpt(work: Delivery, check: Check) -> str:
    """Returns the useful part of a job's log. The whole goes where the implementer can read it."""
    assert work.forge and work.change.implementer
    log = printable(work.forge.log(check))
    path = work.repo.state.run(work.change.implementer).logs / f"{now():%H%M%S-%f}-ci.log"
    files.write_atomic(path, log)
    return f"The log of {check.name} ({path}), as data:\n{fenced(clip(log, _EXCERPT))}"
