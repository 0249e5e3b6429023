"""Checking the merged result of all ready Changes, and finding an order that passes."""

from bisect import bisect_left
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from itertools import chain

from qq.core import config, files
from qq.core.errors import Outcome, QQError
from qq.core.git import Git
from qq.core.git.repository import Repository
from qq.core.stop import Stop
from qq.core.text import listing
from qq.delivery import changes, observer, status, target
from qq.delivery.batch import records
from qq.delivery.batch.conflicts import Member, Pile
from qq.delivery.batch.records import Green, Together
from qq.delivery.change import Change
from qq.delivery.observed import Observed
from qq.delivery.observer import Observer
from qq.dispatch import gate_sandbox, runs
from qq.verify import checks, plan
from qq.verify.results import Result

RedChecks = Callable[[str], list[Result]]  # those that fail on a commit
SHORT_ORDER = 10  # so many Changes are checked after each merge, and more only after the last


def check(repo: Repository, stop: Stop, tell: Callable[[str], None]) -> Together:
    """Returns what the open Changes come to when merged, and stores that for `qq status`."""
    found = _Offered()
    stored = sorted(changes.every(repo, []), key=lambda change: change.started)
    look = Observer(repo, [change.task for change in stored])
    for change in filter(look.head, stored):
        with suppress(QQError):  # a damaged record is its own Task's failure
            found.add(change, look.observe(change, observer.runs_of(repo, change)))
    if not (found.ready or found.unready):
        return Together()
    tip = look.default_target(found.has_forge).tip
    if not target.merged_tree(repo.git, tip, tip):
        raise QQError("Trying a merge needs git 2.38 or later.")
    pile = Pile(repo.git, [tip])
    for member in _parents_first(found.ready):
        pile.add(member)
    heads = {member.task: member.head for member in found.ready + found.unready}
    result = Together(gate_digest=look.gate_digest, has_forge=found.has_forge, heads=heads)
    try:
        gate = _Gate(repo, stop, tell)
        gate.take_as_green(found.checked(pile), look.gate_digest)
        leave_out_red(pile, gate.red_checks)
        result.trees = _trees(repo.git, pile.commits)
        result.green = gate.where_green(pile.commits[1:])
        result.order = list(pile.members)  # last: an order is never stored without its trees
    except QQError as error:
        result.problems.append(f"The Changes were not checked together. {error}")
    for member in found.unready:
        pile.add(member)
    result.conflicts = pile.conflicts
    for member, red in pile.misfits.items():
        clash = f"{member.task} clashes with {repo.default_branch} as it is now"
        why = f": `{red[0].title}` fails ({red[0].log})" if red else ""
        # A stacked Change meets the default branch only once its parents are merged.
        first = f"Merge {listing(member.stacked_on)}, then run" if member.stacked_on else "Run"
        result.problems.append(f"{clash}{why}. {first} `qq deliver {member.task}`.")
    files.save(repo.state.together, result)
    return result


def leave_out_red(pile: Pile, red_checks: RedChecks) -> None:
    """Removes members until the pile is green. In a long one, each costs two bisections."""
    is_short = len(pile.members) <= SHORT_ORDER
    green = 0  # how many members are known to pass together
    while green < len(pile.members):
        size = green + 1 if is_short else len(pile.members)
        if red_checks(pile.commits[size]):
            red = bisect_left(
                pile.commits, True, green + 1, size, key=lambda c: bool(red_checks(c))
            )
            green = red - 1
            _remove(pile, green, red_checks)
        else:
            green = size


def _remove(pile: Pile, index: int, red_checks: RedChecks) -> None:
    """Takes out the member at `index`, naming the earlier one that it fails with."""
    culprit = pile.members[index]

    def red_with(size: int) -> list[Result]:
        merged = pile.merged(size, culprit)
        return red_checks(merged) if merged else []

    size = bisect_left(range(index), True, key=lambda size: bool(red_with(size)))
    if not size and (red := red_checks(pile.commits[0])):
        raise QQError(f"`{red[0].title}` fails without any of them: {red[0].log}", Outcome.FAILED)
    pile.remove(index, red=red_with(size), with_first=size)


@dataclass
class _Offered:
    """The Changes that have been put before the operator to merge."""

    ready: list[Member] = field(default_factory=list)  # or only in need of a check on the target
    unready: list[Member] = field(default_factory=list)
    behind: set[str] = field(default_factory=set)  # the Tasks in need of that check
    has_forge: bool = False

    def add(self, change: Change, observed: Observed) -> None:
        if observed.merge or not observed.head:
            return
        member = Member(change.task, change.where, observed.head, change.stacked_on)
        pull = change.pull_request
        is_offered = pull.state == "open" if pull else change.has_succeeded
        self.has_forge |= observed.remote is not None
        if status.is_ready_but_for_target(change, observed):
            self.ready.append(member)
        elif is_offered:
            self.unready.append(member)
        if observed.target.move == "matters":
            self.behind.add(change.task)

    def checked(self, pile: Pile) -> list[str]:
        """Returns the commits that a delivery has checked already."""
        commits = [member.head for member in pile.members]
        if pile.members and pile.members[0].task not in self.behind:
            commits.append(pile.commits[1])
        return commits


def _parents_first(members: list[Member]) -> list[Member]:
    """Roots of stacks come before lone Changes too, so that a clash costs the order the least."""
    parents = set(chain.from_iterable(member.stacked_on for member in members))
    members = sorted(members, key=lambda member: member.task not in parents)
    by_task = {member.task: member for member in members}
    order = TopologicalSorter({member.task: member.stacked_on for member in members})
    return [by_task[task] for task in order.static_order() if task in by_task]


def _trees(git: Git, commits: list[str]) -> list[str]:
    return git.text("rev-parse", *(f"{commit}^{{tree}}" for commit in commits)).split()


class _Gate:
    """Runs the checks on merged results, once for each tree."""

    def __init__(self, repo: Repository, stop: Stop, tell: Callable[[str], None]) -> None:
        self.repo = repo
        self.stop = stop
        self.tell = tell
        self.gate = config.gate(repo)
        self._red: dict[str, list[Result]] = {}  # by tree

    def take_as_green(self, commits: list[str], gate_digest: str) -> None:
        """Spares those commits a run, and the results that the last batch saw pass."""
        trees = _trees(self.repo.git, commits)
        earlier = records.together(self.repo)
        if earlier.order and earlier.gate_digest == gate_digest:
            trees += earlier.trees[1:] if earlier.green == "after each" else earlier.trees[-1:]
        self._red = {tree: [] for tree in trees}

    def where_green(self, steps: list[str]) -> Green:
        """Says how much has been seen of the steps of an order whose end is green."""
        wanted = plan.for_commit(self.repo, self.gate, steps[-1]) if steps else None
        if not (wanted and (wanted.checks or wanted.added)):
            return "nowhere"
        passed = {tree for tree, red in self._red.items() if not red}
        return "after each" if passed.issuperset(_trees(self.repo.git, steps)) else "after all"

    def red_checks(self, commit: str) -> list[Result]:
        [tree] = _trees(self.repo.git, [commit])
        if tree not in self._red:
            self._red[tree] = self._run(commit)
        return self._red[tree]

    def _run(self, commit: str) -> list[Result]:
        repo = self.repo
        self.stop.check()
        folder = repo.state.check_logs / runs.new_id()
        context = gate_sandbox.create(repo, folder, also=[self.stop.check])
        wanted = plan.for_commit(repo, self.gate, commit)
        source = Git(repo.common, repo.primary)
        results = []
        try:
            for gate, its_checks in ((wanted.gate, wanted.checks), (wanted.own_gate, wanted.added)):
                results += checks.Runner(context, gate, folder).check(source, commit, its_checks)
        finally:
            files.remove_tree(context.scratch)
        red = [result for result in results if not result.passed]
        if red:
            self.tell(f"`{red[0].title}` fails on {commit[:12]}: {red[0].log}")
        elif results:
            self.tell(f"the checks pass on {commit[:12]}")
        return red
