"""Which branches have their work in the default branch: by merge, squash or rebase."""

from collections import defaultdict
from itertools import islice, takewhile

from qq.core.git.repository import Repository
from qq.delivery.merges import history
from qq.delivery.merges.history import Change, History, Step


def finished(repo: Repository, tips: dict[str, str], default_tip: str) -> dict[str, str]:
    """Of `tips` (branch name to commit), those that are finished, each with its evidence.

    A branch with no commits of its own counts, since it holds nothing to lose.
    """
    found = evidence(History(repo.git, tips.values(), default_tip), set(tips.values()))
    return {name: found[tip] for name, tip in tips.items() if tip in found}


def evidence(graph: History, tips: set[str]) -> dict[str, str]:
    """Of the commits `tips`, those whose work has landed, each with one line that says how."""
    found = {tip: f"merged ({tip[:10]} is an ancestor)" for tip in tips if tip in graph.position}
    if not (rest := {tip for tip in tips if tip in graph.bases}):
        return found
    landings = _Landings(graph, rest)
    # Most live branches end here: they change a file that the default branch has not.
    rest = {tip for tip in rest if landings.plausible(tip)}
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
        since = graph.landed[min(map(self._floor, tips)) + 1 :]
        steps = [graph.step(commit) for commit in since if len(graph.parents[commit]) == 1]
        self.changes = history.changes(graph.git, [*steps, *map(self._whole, tips)])
        self.by_paths: dict[tuple[bytes, ...], list[Step]] = defaultdict(list)
        self.last_changed: dict[bytes, int] = {}
        for step in steps:
            self.by_paths[tuple(self.changes[step])].append(step)
            self.last_changed |= dict.fromkeys(self.changes[step], graph.position[step[1]])

    def _whole(self, tip: str) -> Step:
        return self.graph.bases[tip], tip

    def _floor(self, commit: str) -> int:
        """A change made before the branch began cannot be the branch's: it may have been undone."""
        return self.graph.position[self.graph.bases[commit]]

    def _read(self, steps: set[Step]) -> None:
        self.changes |= history.changes(self.graph.git, list(steps - self.changes.keys()))

    def plausible(self, tip: str) -> bool:
        paths, floor = self.changes[self._whole(tip)], self._floor(tip)
        return bool(paths) and all(self.last_changed.get(path, -1) > floor for path in paths)

    def _copies(self, steps: set[Step]) -> dict[Step, list[str]]:
        """For each step, the commits of the default branch that make exactly that change."""
        self._read(steps)
        git, position = self.graph.git, self.graph.position

        def alike(some: set[Step]) -> list[Step]:
            shapes = {tuple(self.changes[step]) for step in some} - {()}
            return [other for shape in shapes for other in self.by_paths.get(shape, ())]

        def pair(some: set[Step], marks: dict[Step, str]) -> list[tuple[Step, Step]]:
            index = defaultdict(list)
            for other in alike(some):
                index[marks.get(other)].append(other)
            pairs = ((s, other) for s in some if s in marks for other in index[marks[s]])
            return [(s, other) for s, other in pairs if position[other[1]] > self._floor(s[1])]

        same = pair(steps, {step: repr(self.changes[step]) for step in (*steps, *alike(steps))})
        # Where others changed the same files in between, only a real merge can tell.
        rest = {s for s in steps - dict(same).keys() if tuple(self.changes[s]) in self.by_paths}
        trials = pair(rest, history.fingerprints(git, (*rest, *alike(rest))))
        same += [t for t, ok in zip(trials, history.replays(git, trials), strict=True) if ok]
        found: dict[Step, list[str]] = defaultdict(list)
        for step, (_, commit) in same:
            found[step].append(commit)
        return found

    def squashed(self, tips: set[str]) -> dict[str, str]:
        copies = self._copies({self._whole(tip) for tip in tips})
        return {tip: f"squashed or rebased as {c[0][:10]}" for (_, tip), c in copies.items()}

    def rebased(self, tips: set[str]) -> dict[str, str]:
        """Every commit has a copy of its own. A merge commit could hold work, so none counts."""
        own = {tip: self.graph.own(tip) for tip in tips}
        linear = {
            tip: [self.graph.step(commit) for commit in commits]
            for tip, commits in own.items()
            if len(commits) > 1 and all(len(self.graph.parents[c]) == 1 for c in commits)
        }
        copies, found = self._copies({step for steps in linear.values() for step in steps}), {}
        for tip, steps in linear.items():
            used: list[str] = []
            for step in (step for step in steps if self.changes[step]):
                if not (free := [commit for commit in copies[step] if commit not in used]):
                    break
                used.append(free[0])
            else:
                found[tip] = f"rebased ({len(used)} commits, the last as {used[0][:10]})"
        return found

    def identical(self, tips: set[str]) -> dict[str, str]:
        """Every file that the branch ever touched is the same in the default branch now."""
        graph = self.graph
        written = {
            (path, _result(line))
            for steps in self.by_paths.values() for step in steps
            for path, line in self.changes[step].items()
        } if tips else set()  # fmt: skip

        def all_written(change: Change) -> bool:
            return all((path, _result(line)) in written for path, line in change.items())

        steps = {
            tip: [graph.step(c) for c in graph.own(tip) if len(graph.parents[c]) == 1]
            for tip in tips
            if all_written(self.changes[self._whole(tip)])
        }
        self._read({s for tip, own in steps.items() for s in (*own, (graph.default_tip, tip))})
        return {
            tip: "every file it changed is the same in the default branch"
            for tip, own in steps.items()
            if self.changes[graph.default_tip, tip]
            .keys()
            .isdisjoint(path for step in (*own, self._whole(tip)) for path in self.changes[step])
        }

    def stacked(self, tips: set[str], done: dict[str, str]) -> dict[str, str]:
        """Built on a finished branch, and the rest was squashed."""
        steps = set()
        for tip in tips:
            earlier = islice(self.graph.first_parents(tip), 1, None)
            own = takewhile(self.graph.bases.__contains__, earlier)
            if below := next((commit for commit in own if commit in done), None):
                steps.add((below, tip))
        return {
            tip: f"squashed as {copies[0][:10]}, on top of the finished {below[:10]}"
            for (below, tip), copies in self._copies(steps).items()
        }


def _result(line: bytes) -> tuple[bytes, ...]:
    """The mode and blob that a raw diff line ends with."""
    return tuple(line.split()[1:4:2])
