"""The branch on the remote, and its pull request. qq never forces a push."""

from functools import partial

from qq.core import config, conventions
from qq.core.errors import Outcome, QQError
from qq.core.text import listing
from qq.delivery import evidence, next_step, proposal
from qq.delivery.context import Delivery
from qq.delivery.facts import Described, PullSeen, Pushed
from qq.delivery.observed import Observed
from qq.delivery.opening import IMPLEMENTER
from qq.delivery.steps import history, restack
from qq.dispatch import sensitive
from qq.dispatch.workspace import leaks
from qq.forges import transport
from qq.sandbox import granted


def publish(work: Delivery, observed: Observed) -> None:
    """Pushes the head and opens its pull request, unless the remote has news that comes first."""
    assert work.forge and observed.remote and observed.head
    if observed.remote.relation != "same":
        work.fetch()
        fresh = work.observe()
        if _has_news(work, observed, fresh):
            return
        work.tell(f"pushing {observed.head[:12]}")
        _refuse_what_only_the_operator_may_push(work, fresh)
        if not _push(work, observed.head, observed.remote.tip):
            return
    if work.change.pull_request:
        describe(work, observed)
        return
    _open(work, observed)


def _open(work: Delivery, observed: Observed) -> None:
    run = next_step.implementer(work.change, observed)
    assert work.forge and run
    wanted = conventions.of(work.repo)
    subjects = [commit.subject for commit in run.measured.commits]
    restack.offer_base(work)
    pull = work.forge.open(
        work.change.branch,
        observed.target.name,
        title=proposal.title(work.task, wanted, subjects),
        body=evidence.body(work, observed),
        below=proposal.template(work.repo, wanted, observed.target.tip),
        draft=wanted.draft or bool(work.change.stacked_on),  # or it might go into its parent
    )
    work.record(PullSeen(pull))
    work.tell(f"opened {pull.url}")
    for refusal in work.forge.route(pull.number, wanted.labels, wanted.reviewers):
        work.tell(refusal)


def _has_news(work: Delivery, before: Observed, fresh: Observed) -> bool:
    pull = work.change.pull_request
    ended = fresh.merge or (pull and pull.state != "open")
    moved = (fresh.head, fresh.remote) != (before.head, before.remote)
    return bool(ended or moved or fresh.target.purged or fresh.stack != before.stack)


def describe(work: Delivery, observed: Observed) -> None:
    pull = work.change.pull_request
    assert work.forge and pull
    work.forge.describe(pull.number, evidence.body(work, observed))
    work.record(Described(next_step.evidence_digest(work.change)))


def _refuse_what_only_the_operator_may_push(work: Delivery, observed: Observed) -> None:
    repo = work.repo
    head = observed.head
    remote = observed.remote
    assert head and remote
    by_hand = f"`git push {remote.name} {head[:12]}:refs/heads/{work.change.branch}`"
    if restored := history.brought_back(work, observed):
        raise QQError(
            f"It would bring back what someone removed from history: {restored}. Take that out in "
            f"{work.change.worktree}, or, if it is wanted, run {by_hand}.",
            Outcome.BLOCKED,
        )
    if leak := _leak(work, head):
        raise QQError(
            f"{leak} Rewrite the branch without it in {work.change.worktree}, or, if it is no "
            f"secret, run {by_hand}.",
            Outcome.BLOCKED,
        )
    edited = set(repo.git.changed_files(repo.fork_point(head, work.change.branch), head))
    if remote.tip:
        edited &= set(repo.git.changed_files(remote.tip, head))
    if workflows := sorted(filter(sensitive.is_workflow, edited)):
        raise QQError(
            f"It edits {listing(workflows)}, which would run with the repository's secrets once "
            f"pushed. Read it, then run {by_hand}.",
            Outcome.BLOCKED,
        )


def _leak(work: Delivery, head: str) -> str | None:
    """Searches all that a push would send, whoever committed it."""
    repo = work.repo
    grants = config.operator_config().grants(IMPLEMENTER, repo)
    return leaks.find(
        work.checkout,
        [head, "--not", f"--remotes={repo.remote}", f"--remotes={repo.upstream}"],
        base=repo.fork_point(head, work.change.branch),
        granted=granted.gather(repo, grants, work.checkout),
    )


def _push(work: Delivery, commit: str, theirs: str | None) -> bool:
    """Returns False if someone else's push came first."""
    repo = work.repo
    branch = work.change.branch
    remote = repo.remote
    assert remote
    assert work.forge
    git = partial(transport.write, repo, work.forge)
    if (repo.common / "lfs" / "objects").is_dir():
        git("lfs", "push", remote, commit, timeout=3600)  # the job of a hook that qq never runs
    try:
        refspec = f"{commit}:refs/heads/{branch}"
        git("push", "--quiet", "--no-follow-tags", "--", remote, refspec)
    except QQError:
        work.fetch()
        if repo.remote_tip(branch) == theirs:
            raise
        return False
    # A single-branch clone does not track what it pushes.
    repo.git.run("update-ref", f"refs/remotes/{remote}/{branch}", commit)
    work.record(Pushed(commit))
    return True
