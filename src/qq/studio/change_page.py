"""A Change's page: its evidence, each with the commit and attempt that it is about."""

from contextlib import suppress

from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response

from qq.core.errors import QQError
from qq.core.git.repository import Repository
from qq.delivery import attention, changes, next_step, observer, orders, status, survey
from qq.delivery.batch import report
from qq.delivery.batch.conflicts import Conflict
from qq.delivery.batch.records import together
from qq.delivery.change import Change
from qq.delivery.facts import Checked, CiSeen, Reviewed, SentBack, TargetSeen
from qq.delivery.observed import Observed
from qq.studio import overview, records, transcripts, web
from qq.studio.transcripts import Log


def page(request: Request, refusal: str = "", draft: str = "") -> Response:
    repo, change = web.named_change(request)
    observed = observer.observe(repo, change)
    found = status.status(change, observed)
    head = observed.head or _last_head(change, observed)
    reviews = list(next_step.reviews(change, replace(observed, head=head)).values())
    writer = next_step.implementer(change, observed)
    denials = []
    for run in observed.runs.values():
        denials += run.measured.denials
    ci = change.latest(CiSeen)
    return web.show(
        request,
        "change",
        409 if refusal else 200,
        repo=repo,
        change=found,
        item=overview.of_change(overview.place(repo), found),
        abandoned=found.stage == "retired" and not observed.merge,
        refusal=refusal,
        draft=draft,
        clashes=_clashes(repo, change.task),
        writer=writer,
        takes_comments=writer and found.stage not in status.FINISHED and not records.is_demo(repo),
        criteria=observed.task.criteria if observed.task else [],
        judged=attention.judgements(reviews),
        reviews=reviews,
        findings=next_step.findings(reviews),
        earlier_findings=orders.earlier_findings(change),
        about=_what_reviews_are_about(change),
        ci=ci,
        ci_about=_about_commit(change, ci.commit) if ci else "",
        tree=[(run, transcripts.steps(repo, run.run_id)) for run in observed.runs.values()],
        logs=_logs(repo, change, observed),
        denials=list(dict.fromkeys(denials)),
        diff=web.diff(request, repo, _fork(repo, change, head), head),
        head=head,
    )


def _clashes(repo: Repository, task: str) -> list[Conflict]:
    """Returns the conflicts that the last batch found with this Change, if they still stand."""
    own = [one for one in together(repo).conflicts if task in one.tasks]
    involved = {name for conflict in own for name in conflict.tasks}
    stored = filter(None, (changes.find(repo, name) for name in involved))
    merging = report.merging(repo, {change.task: survey.of(repo, change) for change in stored})
    return [one for one in own if merging and one in merging.conflicts]


def _last_head(change: Change, observed: Observed) -> str:
    """Returns where a branch that is gone was last seen."""
    if checked := change.latest(Checked):
        return checked.commit
    writer = next_step.implementer(change, observed)
    return writer.measured.head if writer else change.base


def _fork(repo: Repository, change: Change, head: str) -> str:
    """Returns where the branch forks now. Once it is merged, that would be its own head."""
    with suppress(QQError):
        if (point := repo.fork_point(head, change.branch)) != head:
            return point
    checked = change.checks_of(head)
    if checked and (point := repo.git.merge_base(checked.target_tip, head) or head) != head:
        return point
    return change.base


def _about(change: Change, commit: str, turn: int) -> str:
    """Names a commit, and the attempt that the implementer's `turn` belonged to."""
    repairs = [sent for sent in change.every(SentBack) if sent.counts and sent.turn < turn]
    return f"{commit[:7]}, attempt {len(repairs) + 1}"


def _about_commit(change: Change, commit: str) -> str:
    checked = change.checks_of(commit)
    return _about(change, commit, checked.turn) if checked else commit[:7]


def _what_reviews_are_about(change: Change) -> dict[str, str]:
    return {fact.run_id: _about(change, fact.commit, fact.turn) for fact in change.every(Reviewed)}


def _logs(repo: Repository, change: Change, observed: Observed) -> list[Log]:
    bases = {change.base, *(fact.commit for fact in change.every(TargetSeen))}
    red_in_ci = {}
    for sent in change.every(SentBack):
        if any(problem.kind == "red_ci" for problem in sent.problems):
            red_in_ci[sent.turn] = sent.commit
    ci = change.latest(CiSeen)
    found = []
    for run in observed.runs.values():
        for log in transcripts.logs(repo, run):
            commit = log.commit
            if log.from_ci:
                commit = red_in_ci.get(log.turn, ci.commit if ci else "")
            if commit in bases:
                log.about = f"{commit[:7]}, the base"
            elif commit:
                log.about = _about(change, commit, log.turn)
            found.append(log)
    return found
