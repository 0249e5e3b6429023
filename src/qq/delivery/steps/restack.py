"""Keeping a stacked Change on its parents, and moving it to the default branch after them."""

from contextlib import suppress

from msgspec.structs import replace

from qq.core import conventions
from qq.core.errors import QQError
from qq.delivery import stacks
from qq.delivery.context import Delivery
from qq.delivery.facts import AnyFact, Landed, PullSeen, Restacked, Stacked, TargetSeen, Undrafted
from qq.delivery.observed import Observed
from qq.delivery.observer import Observer
from qq.delivery.steps import history
from qq.forges import transport


def follow_parents(work: Delivery, observed: Observed) -> None:
    """Records the base that the parents' new commits, or their merges, call for."""
    assert observed.stack and observed.head
    repo = work.repo
    transport.fetch(repo)  # a default branch from before a parent's merge would take its work away
    default = Observer(repo).default_target(work.forge is not None)
    stack = stacks.build(
        repo,
        work.change.branch,
        observed.stack.parents,
        default_tip=default.tip,
        earlier=work.change.stack,
    )
    if not stack.target and work.change.pull_request:
        stack = _with_a_commit_for_ci(work, stack, observed.head)
    stacks.mark(repo.git, work.change.branch, stack)
    work.record(stack, TargetSeen(repo.git.merge_base(stack.base, default.tip) or default.tip))


def _with_a_commit_for_ci(work: Delivery, stack: Stacked, head: str) -> Stacked:
    """Returns the stack, with an empty commit on its base if `head` holds that already.

    After a fast-forward there is nothing to merge, and only a push starts the new base's CI.
    """
    if not work.repo.git.is_ancestor(stack.base, head):
        return stack
    subject = f"Move onto {work.repo.default_branch}"
    base = stacks.commit(work.repo, f"{stack.base}^{{tree}}", stack.base, subject=subject)
    return replace(stack, base=base)


def take_base(work: Delivery, observed: Observed) -> None:
    """Merges the base in. The Change's own work is as it was, so its reviews still count."""
    git = work.repo.git
    stack = work.change.stack
    head = observed.head
    assert stack and head
    work.tell(f"restacking on {observed.target.name}")
    merged = stacks.merge(work.repo, head, stack.base, subject=f"Merge {observed.target.name}")
    assert merged
    facts: list[AnyFact] = [Restacked(head, merged)]
    if work.change.went_into_parent and not git.changed_files(stack.base, merged):
        facts.append(Landed(merged))  # its parent has taken it to the default branch
    work.record(*facts)
    history.move_branch(work, merged)


def offer_base(work: Delivery) -> None:
    """Pushes the merge of several parents, for the pull request to be compared with."""
    stack = work.change.stack
    if stack and stack.target and stack.target.startswith(stacks.JOINS):
        _push(work, f"{stack.base}:refs/heads/{stack.target}")


def retarget(work: Delivery, observed: Observed) -> None:
    pull = work.change.pull_request
    assert work.forge and pull
    work.tell(f"aiming {pull.url} at {observed.target.name}")
    offer_base(work)
    work.record(PullSeen(work.forge.retarget(pull.number, observed.target.name)))
    for earlier in work.change.every(Stacked):
        if earlier.target == pull.base and pull.base.startswith(stacks.JOINS):
            ref = f"refs/heads/{pull.base}"
            with suppress(QQError):  # it stays if someone has pushed to it
                _push(work, f":{ref}", f"--force-with-lease={ref}:{earlier.base}")


def undraft(work: Delivery) -> None:
    pull = work.change.pull_request
    assert work.forge and pull
    if not conventions.of(work.repo).draft:
        work.forge.undraft(pull.number)
    work.record(Undrafted())


def _push(work: Delivery, refspec: str, *flags: str) -> None:
    assert work.forge and work.repo.remote
    push = ("push", "--quiet", "--no-follow-tags", *flags, "--", work.repo.remote, refspec)
    transport.write(work.repo, work.forge, *push)
