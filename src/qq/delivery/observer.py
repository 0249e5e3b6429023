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
from qq.delivery.facts import Began, Landed, Parent, Pushed, Retired, Rewritten, Stacked
from qq.delivery.observed import Merge, Move, Observed, Remote, Stack, Target
from qq.dispatch import recovery, runs
from qq.dispatch.record import Run
from qq.tasks.base import Task

_MOST_MOVES = 200  # of a branch on the remote, to look back over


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
        self._reflogs: dict[str, list[str]] = {}

    @cached_property
    def _refs(self) -> dict[str, str]:
        remotes = {f"refs/remotes/{name}" for name in (self.repo.remote, self.repo.upstream)}
        return self.repo.git.refs("refs/heads", *remotes)

    @cached_property
    def _config(self) -> config.OperatorConfig:
        return config.operator_config()

    @cached_property
    def _tasks(self) -> dict[str, Task]:
        return self._source.find(self.task_ids)

    @cached_property
    def _default_tip(self) -> str:
        return self.repo.default_tip()

    @cached_property
    def gate_digest(self) -> str:
        return gate_digest(self.repo, config.gate_commit(self.repo, self._default_tip))

    @cached_property
    def _uncommitted(self) -> set[str]:
        return set(self._source.uncommitted())

    def head(self, change: Change) -> str | None:
        return self._refs.get(f"refs/heads/{change.branch}")

    def is_retired(self, change: Change) -> bool:
        return change.latest(Retired) is not None and not self.head(change)

    def has_forge(self, change: Change) -> bool:
        """Whether its last delivery had one, which has not been switched off since."""
        began = change.latest(Began)
        if not (began and began.forge):
            return False
        return self._config.repository(self.repo).forge != "none"

    def merge(self, change: Change, pushed: bool = False) -> Merge | None:
        """Returns the Change's merge. With `pushed`, one that is only here does not count."""
        there = self._remote_tip(self.repo.default_branch)
        tips = {there} if pushed and there else self._default_tips
        return merge_state.find(self.repo, change, self.head(change), tips)

    def observe(
        self, change: Change, known_runs: dict[str, Run], has_forge: bool | None = None
    ) -> Observed:
        if has_forge is None:
            has_forge = self.has_forge(change)
        head = self.head(change)
        merge = self.merge(change)
        open_head = None if merge else head
        aim = self.target(change, open_head, has_forge)
        return Observed(
            head=head,
            target=aim,
            gate_digest=self.gate_digest,
            task=self._tasks.get(change.task),
            reviewers=tuple(self._config.delivery.reviewers),
            remote=self._remote(change, open_head) if has_forge else None,
            merge=merge,
            stack=self._stack(change, open_head, has_forge),
            runs={run_id: known_runs[run_id] for run_id in change.runs if run_id in known_runs},
            in_the_way=() if has_forge else self._in_the_way(open_head, aim),
            delivering=change.is_mid_delivery and changes.is_locked(self.repo, change.task),
        )

    def _remote_tip(self, branch: str) -> str | None:
        return self._refs.get(f"refs/remotes/{self.repo.tracking_name(branch)}")

    @cached_property
    def _default_tips(self) -> set[str]:
        name = self.repo.default_branch
        return set(filter(None, [self._refs.get(f"refs/heads/{name}"), self._remote_tip(name)]))

    def default_target(self, has_forge: bool) -> Target:
        """Returns the default branch as a target.

        A pull request merges into the remote's copy; a merge by hand, into the one here.
        """
        name = self.repo.default_branch
        there = self._remote_tip(name)
        tip = there if has_forge and there else self._default_tip
        return Target(name, tip, self.repo.tracking_name(name) if tip == there else name)

    def target(self, change: Change, head: str | None, has_forge: bool) -> Target:
        aim = self.default_target(has_forge)
        stack = change.stack
        if stack and stack.target:
            aim = Target(stack.target, stack.base, stack.base)
        if not head:
            return aim
        move: Move = "none"
        if checked := change.checks_of(head):
            old = checked.target_tip
            move = target.move(self.repo, head, old=old, new=aim.tip, gate_digest=self.gate_digest)
        purged = target.dropped_by_parents(self.repo.git, change, head)
        if not change.stacked_on:  # else its parents leave them first
            there = self._remote_tip(aim.name)
            tips = {there} if has_forge and there else self._default_tips
            fetched = frozenset(self._earlier_tips(aim.name) if there else ())
            purged += target.purged(self.repo.git, change, head, tips=tips, fetched=fetched)
        return replace(aim, move=move, purged=purged)

    def parent(self, task_id: str, has_forge: bool, taken: str | None = None) -> Parent | None:
        """Returns what another Change can build on. `taken` stands in until it is ready again."""
        change = changes.find(self.repo, task_id)
        if not change:
            return None
        is_given_up = self.is_retired(change) and not change.latest(Landed)
        if has_forge and not change.went_into_parent:  # what was landed here may not be pushed
            change = change.without(Landed)
        if merge := self.merge(change, pushed=has_forge):
            return Parent(task_id, change.branch, merge.commit, merged=True)
        commit = change.accepted_commit if change.has_succeeded else taken
        tip = self._remote_tip(change.branch) if has_forge else self.head(change)
        pull = change.pull_request
        if is_given_up or (has_forge and pull and pull.state == "closed"):
            return None
        if not (commit and tip and self.repo.git.is_ancestor(commit, tip)):
            return None
        return Parent(task_id, change.branch, commit)

    def _stack(self, change: Change, head: str | None, has_forge: bool) -> Stack | None:
        stack = change.stack
        if not (stack and head):
            return None
        parents = []
        lost = []
        for before in stack.parents:
            now = before if before.merged else self.parent(before.task, has_forge, before.commit)
            parents.append(now or before)
            if not now:
                lost.append(before.task)
        found = Stack(tuple(parents), tuple(lost))
        # A branch that was rewritten on the default branch has no more use for its last base.
        is_free = not (stack.target or change.latest(Stacked, since=(Rewritten,)))
        if is_free or self.repo.git.is_ancestor(stack.base, head):
            return found
        merges = target.merged_tree(self.repo.git, head, stack.base)
        return replace(found, base="merges" if merges else "conflicts")

    def _earlier_tips(self, branch: str) -> list[str]:
        """Returns where the remote's branch has stood after anyone's fetch or push from here."""
        if branch not in self._reflogs:
            ref = f"refs/remotes/{self.repo.tracking_name(branch)}"
            walk = ("rev-list", "--walk-reflogs", f"--max-count={_MOST_MOVES}", ref, "--")
            self._reflogs[branch] = self.repo.git.run(*walk, check=False).stdout.decode().split()
        return self._reflogs[branch]

    def _remote(self, change: Change, head: str | None) -> Remote:
        name = self.repo.remote or ""
        tip = self._remote_tip(change.branch)
        pushed = change.latest(Pushed)
        if not head:
            return Remote(name, tip, "same")
        if not tip:
            return Remote(name, None, "deleted" if pushed else "absent")
        holds = self.repo.git.is_ancestor
        if pushed and not holds(pushed.commit, tip):
            return Remote(name, tip, "rewritten", before=pushed.commit)
        if tip == head:
            return Remote(name, tip, "same")
        for earlier in self._earlier_tips(change.branch):  # such as after a push by hand
            if not holds(earlier, tip) and holds(earlier, head):
                return Remote(name, tip, "rewritten", before=earlier)
        if holds(tip, head):
            return Remote(name, tip, "behind")
        if pushed and not holds(pushed.commit, head):
            return Remote(name, tip, "rewritten here")
        return Remote(name, tip, "ahead" if holds(head, tip) else "diverged")

    def _in_the_way(self, head: str | None, aim: Target) -> tuple[str, ...]:
        if not (head and self._uncommitted):
            return ()
        ours = target.changed_since_fork(self.repo.git, aim.tip, head)
        return tuple(sorted(ours & self._uncommitted))


def at_rest(observed: Observed) -> Observed:
    """Returns the same observation, as it stands once its own delivery has ended."""
    return replace(observed, delivering=False)
