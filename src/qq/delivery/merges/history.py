"""The commit graph and its changes, read for any number of branches in a few git calls."""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple, TypeAlias

from qq.core.git import Git


class Step(NamedTuple):
    """The move from one commit to another."""

    old: str
    new: str


class Trial(NamedTuple):
    """A question: is `copy` the same change as `step`, made somewhere else?"""

    step: Step
    copy: Step


# Each changed path, with git's raw line for it: ":MODE MODE BLOB BLOB STATUS".
Diff: TypeAlias = dict[bytes, bytes]
_STEPS_AT_ONCE = 4000
_DIFF = ("diff-tree", "--stdin", "-r", "--no-renames", "--ignore-submodules=none")
_STAND_IN = """\
tree {tree}
parent {parent}
author qq <qq@localhost> 4000000000 +0000
committer qq <qq@localhost> 4000000000 +0000

"""


def lines(items: Iterable[str]) -> bytes:
    """Returns `items` as the input of a git command that reads one to a line."""
    return os.fsencode("".join(f"{item}\n" for item in items))


class History:
    """Everything that `tips` and the default branch hold."""

    def __init__(self, git: Git, tips: Iterable[str], default_tip: str) -> None:
        self.git = git
        self.default_tip = default_tip
        query = ("rev-list", "--parents", "--date-order", "--reverse", "--stdin")
        listed = git.text(*query, stdin=lines({default_tip, *tips})).split("\n")
        self.parents: dict[str, list[str]] = {}  # parents come before their children
        for row in listed:
            commit, *parents = row.split()
            self.parents[commit] = parents
        reached = {default_tip}
        for commit in reversed(self.parents):
            if commit in reached:
                reached.update(self.parents[commit])
        self.landed = [commit for commit in self.parents if commit in reached]  # parents first
        self.position = {commit: index for index, commit in enumerate(self.landed)}

    def first_parents(self, commit: str) -> Iterator[str]:
        yield commit
        while parents := self.parents[commit]:
            commit = parents[0]
            yield commit

    @cached_property
    def mainline(self) -> set[str]:
        """The commits that the default branch itself has stood at."""
        return set(self.first_parents(self.default_tip))

    @cached_property
    def bases(self) -> dict[str, str]:
        """For each commit outside the default branch, its latest ancestor inside."""
        found: dict[str, str] = {}
        for commit, parents in self.parents.items():
            if commit in self.position:
                continue
            inside = []
            for parent in parents:
                base = found.get(parent, parent)
                if base in self.position:
                    inside.append(base)
            if inside:
                found[commit] = max(inside, key=self.position.__getitem__)
        return found

    def own(self, tip: str) -> list[str]:
        """Returns the commits of `tip` that the default branch lacks, starting with `tip`."""
        found = [tip]
        seen = {tip}
        for commit in found:
            for parent in self.parents[commit]:
                if parent not in self.position and parent not in seen:
                    seen.add(parent)
                    found.append(parent)
        return found

    def steps(self, commits: Iterable[str]) -> list[Step]:
        """Returns the step that made each commit, leaving out merges and root commits."""
        found = []
        for commit in commits:
            parents = self.parents[commit]
            if len(parents) == 1:
                found.append(Step(parents[0], commit))
        return found


def _steps(steps: Iterable[Step]) -> bytes:
    return lines(f"{step.new} {step.old}" for step in steps)


def changes(git: Git, steps: Sequence[Step]) -> dict[Step, Diff]:
    """Returns what each step changes. A long history is shared out among the processor's cores."""
    if not steps:
        return {}
    if len(steps) <= _STEPS_AT_ONCE:
        return _changes(git, steps)
    from concurrent.futures import ThreadPoolExecutor

    parts = [steps[at : at + _STEPS_AT_ONCE] for at in range(0, len(steps), _STEPS_AT_ONCE)]
    found: dict[Step, Diff] = {}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for diffs in pool.map(partial(_changes, git), parts):
            found |= diffs
    return found


def _changes(git: Git, steps: Sequence[Step]) -> dict[Step, Diff]:
    fields = iter(git.run(*_DIFF, "-z", "--always", stdin=_steps(steps)).stdout.split(b"\0")[:-1])
    found: list[Diff] = []
    for field in fields:
        if field.startswith(b":"):
            found[-1][next(fields)] = field
        else:
            found.append({})
    return dict(zip(steps, found, strict=True))


def fingerprints(git: Git, steps: Iterable[Step]) -> dict[Step, str]:
    """Returns a patch id for each step that changes anything.

    It is equal for steps that add and remove the same lines, wherever and however indented.
    """
    found: dict[Step, str] = {}
    left = set(steps)
    while left:
        # Git labels a patch by its newer commit alone.
        batch = {step.new: step for step in left}
        left -= set(batch.values())
        patches = git.run(*_DIFF, "-U0", "--full-index", stdin=_steps(batch.values())).stdout
        for row in git.text("patch-id", "--stable", stdin=patches).splitlines():
            fingerprint, commit = row.split()
            if commit in batch:
                found[batch[commit]] = fingerprint
    return found


def replays(git: Git, trials: Sequence[Trial]) -> list[bool]:
    """Returns, for each trial, whether its step, made where the copy starts, ends where it ends."""
    if not trials:
        return []
    start_trees = _trees(git, [trial.copy.old for trial in trials])
    end_trees = _trees(git, [trial.copy.new for trial in trials])
    with tempfile.TemporaryDirectory() as scratch:
        # Merging writes objects, and judging must leave the repository as it is.
        objects = str(git.folder / "objects").replace("\\", "\\\\").replace('"', '\\"')
        env = {"GIT_OBJECT_DIRECTORY": scratch, "GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{objects}"'}
        # A stand-in commit fixes the merge base, and spares git a walk through all history.
        drafts: list[str] = []
        for trial, tree in zip(trials, start_trees, strict=True):
            draft = Path(scratch, f"draft-{len(drafts)}")
            draft.write_text(_STAND_IN.format(tree=tree, parent=trial.step.old))
            drafts.append(str(draft))
        write = ("hash-object", "-w", "-t", "commit", "--no-filters", "--stdin-paths")
        stand_ins = git.run(*write, stdin=lines(drafts), env=env).stdout.decode().split()
        pairs = []
        for stand_in, trial in zip(stand_ins, trials, strict=True):
            pairs.append(f"{stand_in} {trial.step.new}")
        merge = ("merge-tree", "--stdin", "--name-only", "--no-messages")
        merged = git.run(*merge, stdin=lines(pairs), env=env, check=False).stdout
    # Of each merge: 1 if it was clean, its tree, and any paths in conflict.
    results = re.findall(rb"([01])\0(\w+)\0(?:[^\0]+\0)*\0", merged)
    if len(results) != len(trials):  # git before 2.39; unproven is not finished
        return [False] * len(trials)
    return [got == (b"1", tree.encode()) for got, tree in zip(results, end_trees, strict=True)]


def _trees(git: Git, commits: list[str]) -> list[str]:
    wanted = lines(f"{commit}^{{tree}}" for commit in commits)
    return git.text("cat-file", "--batch-check=%(objectname)", stdin=wanted).split()
