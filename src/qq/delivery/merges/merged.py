"""Which branches have their work in the default branch: by merge, squash or rebase."""

from collections import defaultdict
from collections.abc import Container, Iterable
from itertools import chain, compress, islice

from qq.core.git.repository import Repository
from qq.delivery.merges import history
from qq.delivery.merges.history import History, Step, Trial


def finished(repo: Repository, tips: dict[str, str], default_tip: str) -> dict[str, str]:
    """Returns those of `tips` (branch name to commit) that are finished, each with its evidence.

    A branch with no commits of its own counts, since it holds nothing to lose.
    """
    found = evidence(History(repo.git, tips.values(), default_tip), set(tips.values()))
    return {name: found[tip] for name, tip in tips.items() if tip in found}


def evidence(graph: History, tips: set[str]) -> dict[str, str]:
    """Returns those of the commits `tips` whose work has landed, each with a line that says how."""
    found = {}
    rest = set()
    for tip in tips:
        if tip in graph.position:
            found[tip] = f"merged ({tip[:10]} is an ancestor)"
        elif tip in graph.bases:
            rest.add(tip)
    if not rest:
        return found
    landings = _Landings(graph, rest)
    # Most live branches end here: they change a file that the default branch has not.
    rest = set(filter(landings.plausible, rest))
    for test in (landings.squashed, landings.rebased, landings.identical):
        found |= test(rest)
        rest -= found.keys()
    while stacked := landings.stacked(rest, found):
        found |= stacked
        rest -= found.keys()
    return found


class _Landings:
    """What the default branch has changed since the oldest of the branches left it."""

    def __init__(self, graph: History, tips: set[str]) -> None:
        self.graph = graph
        oldest_fork = min(map(self._fork_position, tips))
        self.landed = graph.steps(graph.landed[oldest_fork + 1 :])
        self.diffs = history.changes(graph.git, [*self.landed, *map(self._whole_branch, tips)])
        self.by_paths: dict[tuple[bytes, ...], list[Step]] = defaultdict(list)
        self.last_changed: dict[bytes, int] = {}  # for each path, a position in the default branch
        for step in self.landed:
            self.by_paths[self._paths(step)].append(step)
            self.last_changed |= dict.fromkeys(self.diffs[step], graph.position[step.new])

    def plausible(self, tip: str) -> bool:
        """True if the default branch has since changed every file that the branch changes."""
        paths = self.diffs[self._whole_branch(tip)]
        fork = self._fork_position(tip)
        return bool(paths) and all(self.last_changed.get(path, -1) > fork for path in paths)

    def squashed(self, tips: set[str]) -> dict[str, str]:
        """Returns the tips whose whole change is one commit of the default branch."""
        found = {}
        for step, copies in self._copies(map(self._whole_branch, tips)).items():
            found[step.new] = f"squashed or rebased as {copies[0][:10]}"
        return found

    def rebased(self, tips: set[str]) -> dict[str, str]:
        """Returns the tips of which every commit has a copy of its own in the default branch."""
        linear = {}
        for tip in tips:
            commits = self.graph.own(tip)
            steps = self.graph.steps(commits)
            # A merge commit could hold work, so a branch that has one does not count.
            if len(commits) > 1 and len(steps) == len(commits):
                linear[tip] = steps
        copies = self._copies(chain.from_iterable(linear.values()))
        found = {}
        for tip, steps in linear.items():
            if used := self._one_copy_each(steps, copies):
                found[tip] = f"rebased ({len(used)} commits, the last as {used[0][:10]})"
        return found

    def identical(self, tips: set[str]) -> dict[str, str]:
        """Returns the tips for which every file ever touched is the same in the default branch."""
        if not tips:
            return {}
        written = set()
        for step in self.landed:
            written |= self._results(step)
        own_steps = {}
        for tip in tips:
            if self._results(self._whole_branch(tip)) <= written:
                own_steps[tip] = self.graph.steps(self.graph.own(tip))
        differences = {tip: Step(self.graph.default_tip, tip) for tip in own_steps}
        self._read_diffs(chain(differences.values(), *own_steps.values()))
        found = {}
        for tip, steps in own_steps.items():
            touched = set(self.diffs[self._whole_branch(tip)])
            for step in steps:
                touched.update(self.diffs[step])
            if touched.isdisjoint(self.diffs[differences[tip]]):
                found[tip] = "every file it changed is the same in the default branch"
        return found

    def stacked(self, tips: set[str], done: Container[str]) -> dict[str, str]:
        """Returns the tips that are built on one of `done`, and whose rest was squashed."""
        steps = []
        for tip in tips:
            for commit in islice(self.graph.first_parents(tip), 1, None):
                if commit not in self.graph.bases:
                    break
                if commit in done:
                    steps.append(Step(commit, tip))
                    break
        found = {}
        for step, copies in self._copies(steps).items():
            below = step.old[:10]
            found[step.new] = f"squashed as {copies[0][:10]}, on top of the finished {below}"
        return found

    def _whole_branch(self, tip: str) -> Step:
        return Step(self.graph.bases[tip], tip)

    def _fork_position(self, commit: str) -> int:
        """Returns where in the default branch `commit` left it."""
        return self.graph.position[self.graph.bases[commit]]

    def _paths(self, step: Step) -> tuple[bytes, ...]:
        return tuple(self.diffs[step])

    def _results(self, step: Step) -> set[tuple[bytes, bytes, bytes]]:
        """Returns the path, mode and blob of each file as the step leaves it."""
        results = set()
        for path, line in self.diffs[step].items():
            _, mode, _, blob, _ = line.split()
            results.add((path, mode, blob))
        return results

    def _read_diffs(self, steps: Iterable[Step]) -> None:
        unread = set(steps) - self.diffs.keys()
        self.diffs |= history.changes(self.graph.git, list(unread))

    def _copies(self, wanted: Iterable[Step]) -> dict[Step, list[str]]:
        """Returns, for each step that has any, the landed commits that make exactly its change."""
        git = self.graph.git
        steps = set(wanted)
        self._read_diffs(steps)
        raw_diffs = {step: repr(self.diffs[step]) for step in (*steps, *self._candidates(steps))}
        matches = self._pairs(steps, raw_diffs)

        # Where others changed the same files in between, only a real merge can tell.
        unmatched = steps - {match.step for match in matches}
        rest = {step for step in unmatched if self._paths(step) in self.by_paths}
        trials = self._pairs(rest, history.fingerprints(git, (*rest, *self._candidates(rest))))
        matches += compress(trials, history.replays(git, trials))

        found: dict[Step, list[str]] = defaultdict(list)
        for match in matches:
            found[match.step].append(match.copy.new)
        return found

    def _candidates(self, steps: set[Step]) -> list[Step]:
        """Returns the landed steps that change the very same files as one of `steps`."""
        found = []
        for paths in set(map(self._paths, steps)):
            if paths:
                found += self.by_paths.get(paths, [])
        return found

    def _pairs(self, steps: set[Step], fingerprints: dict[Step, str]) -> list[Trial]:
        """Pairs each step with the landed steps that have its fingerprint."""
        by_fingerprint = defaultdict(list)
        for candidate in self._candidates(steps):
            by_fingerprint[fingerprints.get(candidate)].append(candidate)
        pairs = []
        for step in steps & fingerprints.keys():
            for copy in by_fingerprint[fingerprints[step]]:
                # A change from before the branch began is not the branch's: it may be undone.
                if self.graph.position[copy.new] > self._fork_position(step.new):
                    pairs.append(Trial(step, copy))
        return pairs

    def _one_copy_each(self, steps: list[Step], copies: dict[Step, list[str]]) -> list[str]:
        """Returns a different copy for each step that changes anything, or none if one lacks it."""
        used: list[str] = []
        for step in steps:
            if not self.diffs[step]:
                continue
            free = [commit for commit in copies.get(step, []) if commit not in used]
            if not free:
                return []
            used.append(free[0])
        return used
