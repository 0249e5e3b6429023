"""Gathering what `next_step` and `status` go by. It reads local state only, and stores nothing."""

from collections.abc import Iterable
from functools import cached_property

from msgspec.structs import replace

from qq import tasks
from qq.core import config
from qq.core.git.repository import Repository
from qq.core.text import digest_of
from qq.delivery import changes, merge_state, target
from qq.delivery.change import Change
from qq.delivery.facts import Began, Landed, Pushed, Retired
from qq.delivery.observed import Merge, Move, Observed, Relation, Remote, Target
from qq.dispatch import recovery, runs
from qq.dispatch.record import Run
from qq.tasks.base import Task


def gate_digest(repo: Repository, commit: str) -> str:
    return digest_of(repo.git.file(commit, config.GATE_FILE))


def runs_of(repo: Repository, change: Change) -> dict[str, Run]:
    """Returns the Change's runs that are still on record, with a killed one's commits imported."""
    stored = [run_id for run_id in change.runs if runs.exists(repo, run_id)]
    return {run_id: recovery.current(repo, run_id) for run_id in stored}


def observe(repo: Repository, change: Change, has_forge: bool | None = None) -> Observed:
    found = runs_of(repo, change)  # first, since recovering a run can move the branch
    return Observer(repo, [change.task]).observe(change, found, has_forge)


class Observer:
    """One look at a repository, shared by any number of its Changes."""

    def __init__(self, repo: Repository, task_ids: Iterable[str] = ()) -> None:
        self.repo = repo
        self.task_ids = list(task_ids)
        self._source = tasks.source(repo)

    @cached_property
    def _refs(self) -> dict[str, str]:
        return self.repo.git.refs("refs/heads", f"refs/remotes/{self.repo.remote}")

    @cached_property
    def _tasks(self) -> dict[str, Task]:
        return self._source.find(self.task_ids)

    @cached_property
    def _default_tip(self) -> str:
        return self.repo.default_tip()

    @cached_property
    def _gate_digest(self) -> str:
        return gate_digest(self.repo, self._default_tip)

    @cached_property
    def _uncommitted(self) -> set[str]:
        return set(self._source.uncommitted())

    def head(self, change: Change) -> str | None:
        return self._refs.get(f"refs/heads/{change.branch}")

    def is_retired(self, change: Change) -> bool:
        return change.latest(Retired) is not None and not self.head(change)

    def merge(self, change: Change) -> Merge | None:
        """Returns the Change's merge, by git and by what the forge last said."""
        return merge_state.find(self.repo, change, self.head(change), self._target_tips(change))

    def observe(
        self, change: Change, known_runs: dict[str, Run], has_forge: bool | None = None
    ) -> Observed:
        """By default, there is a forge if the last delivery had one and it is not switched off."""
        settings = config.operator_config()
        if has_forge is None:
            began = change.latest(Began)
            has_forge = bool(began and began.forge)
            has_forge = has_forge and settings.repository(self.repo).forge != "none"
        head = self.head(change)
        merge = self.merge(change)
        open_head = None if merge or change.latest(Landed) else head
        aim = self.target(change, open_head, has_forge)
        return Observed(
            head=head,
            target=aim,
            gate_digest=self._gate_digest,
            task=self._tasks.get(change.task),
            reviewers=tuple(settings.delivery.reviewers),
            remote=self._remote(change, open_head) if has_forge else None,
            merge=merge,
            runs={run_id: known_runs[run_id] for run_id in change.runs if run_id in known_runs},
            in_the_way=() if has_forge else self._in_the_way(open_head, aim),
            delivering=change.is_mid_delivery and changes.is_locked(self.repo, change.task),
        )

    def _remote_tip(self, branch: str) -> str | None:
        return self._refs.get(f"refs/remotes/{self.repo.remote}/{branch}")

    def _target_name(self, change: Change) -> str:
        return change.target or self.repo.default_branch

    def _target_tips(self, change: Change) -> set[str]:
        name = self._target_name(change)
        return set(filter(None, [self._refs.get(f"refs/heads/{name}"), self._remote_tip(name)]))

    def target(self, change: Change, head: str | None, has_forge: bool) -> Target:
        """A pull request merges into the remote's copy; a merge by hand, into the one here."""
        name = self._target_name(change)
        there = self._remote_tip(name)
        if has_forge and there:
            tip = there
            tips = {there}
        else:
            own = self._refs.get(f"refs/heads/{name}") if change.target else None
            tip = own or self._default_tip
            tips = {tip, *self._target_tips(change)}
        ref = f"{self.repo.remote}/{name}" if tip == there else name
        if not head:
            return Target(name, tip, ref)
        move: Move = "none"
        if checked := change.checks_of(head):
            old = checked.target_tip
            move = target.move(self.repo, head, old=old, new=tip, gate_digest=self._gate_digest)
        purged = target.purged(self.repo.git, change, head, tips)
        return Target(name, tip, ref, move=move, purged=purged)

    def _remote(self, change: Change, head: str | None) -> Remote:
        tip = self._remote_tip(change.branch)
        pushed = change.latest(Pushed)
        relation = self._relation(head, tip, pushed.commit if pushed else None) if head else "same"
        return Remote(self.repo.remote or "", tip, relation)

    def _relation(self, head: str, tip: str | None, pushed: str | None) -> Relation:
        holds = self.repo.git.is_ancestor
        if not tip:
            return "deleted" if pushed else "absent"
        if pushed and not holds(pushed, tip):
            return "rewritten"
        if tip == head:
            return "same"
        if holds(tip, head):
            return "behind"
        if pushed and not holds(pushed, head):
            return "rewritten here"
        return "ahead" if holds(head, tip) else "diverged"

    def _in_the_way(self, head: str | None, aim: Target) -> tuple[str, ...]:
        if not (head and self._uncommitted):
            return ()
        ours = target.changed_since_fork(self.repo.git, aim.tip, head)
        return tuple(sorted(ours & self._uncommitted))


def at_rest(observed: Observed) -> Observed:
    """Returns the same observation, as it stands once its own delivery has ended."""
    return replace(observed, delivering=False)
