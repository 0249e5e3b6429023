"""The commit graph and its changes, read for any number of branches in a few git calls."""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TypeAlias

from qq.core.git import Git

Step: TypeAlias = tuple[str, str]  # from one commit to another
# Each changed path, with git's raw line for it: ":MODE MODE BLOB BLOB STATUS".
Change: TypeAlias = dict[bytes, bytes]
_STEPS_AT_ONCE = 4000
_DIFF = ("diff-tree", "--stdin", "-r", "--no-renames", "--ignore-submodules=none")


def lines(items: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{item}\n" for item in items))


class History:
    """Everything that `tips` and the default branch hold."""

    def __init__(self, git: Git, tips: Iterable[str], default_tip: str) -> None:
        self.git, self.default_tip = git, default_tip
        query = ("rev-list", "--parents", "--date-order", "--reverse", "--stdin")
        listed = git.text(*query, stdin=lines({default_tip, *tips})).split("\n")
        self.parents = {ids[0]: ids[1:] for ids in map(str.split, listed)}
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
            if commit not in self.position:
                inside = [b for p in parents if (b := found.get(p, p)) in self.position]
                if inside:
                    found[commit] = max(inside, key=self.position.__getitem__)
        return found

    def own(self, tip: str) -> list[str]:
        """The commits of `tip` that the default branch lacks."""
        found, seen = [tip], {tip}
        for commit in found:
            new = [p for p in self.parents[commit] if p not in self.position and p not in seen]
            seen.update(new)
            found += new
        return found

    def step(self, commit: str) -> Step:
        return self.parents[commit][0], commit


def _steps(steps: Iterable[Step]) -> bytes:
    return lines(f"{new} {old}" for old, new in steps)


def changes(git: Git, steps: Sequence[Step]) -> dict[Step, Change]:
    """What each step changes. A long history is shared out among the processor's cores."""
    if len(steps) <= _STEPS_AT_ONCE:
        return _changes(git, steps) if steps else {}
    from concurrent.futures import ThreadPoolExecutor

    parts = (steps[at : at + _STEPS_AT_ONCE] for at in range(0, len(steps), _STEPS_AT_ONCE))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return dict(
            pair for part in pool.map(partial(_changes, git), parts) for pair in part.items()
        )


def _changes(git: Git, steps: Sequence[Step]) -> dict[Step, Change]:
    fields = iter(git.run(*_DIFF, "-z", "--always", stdin=_steps(steps)).stdout.split(b"\0")[:-1])
    found: list[Change] = []
    for field in fields:
        if field.startswith(b":"):
            found[-1][next(fields)] = field
        else:
            found.append({})
    return dict(zip(steps, found, strict=True))


def fingerprints(git: Git, steps: Iterable[Step]) -> dict[Step, str]:
    """Equal for steps that add and remove the same lines, wherever and however indented."""
    found: dict[Step, str] = {}
    left = set(steps)
    while left:
        # Git labels a patch by its newer commit alone.
        batch = {new: (old, new) for old, new in left}
        left -= set(batch.values())
        patches = git.run(*_DIFF, "-U0", "--full-index", stdin=_steps(batch.values())).stdout
        listed = git.text("patch-id", "--stable", stdin=patches).split()
        pairs = zip(listed[::2], listed[1::2], strict=True)
        found |= {batch[new]: mark for mark, new in pairs if new in batch}
    return found


def replays(git: Git, trials: Sequence[tuple[Step, Step]]) -> list[bool]:
    """For each pair: whether the first step, made where the second starts, ends where it ends."""
    if not trials:
        return []
    wanted = lines(f"{commit}^{{tree}}" for _, onto in trials for commit in onto)
    trees = git.text("cat-file", "--batch-check=%(objectname)", stdin=wanted).split()
    with tempfile.TemporaryDirectory() as scratch:
        # Merging writes objects, and judging must leave the repository as it is.
        objects = str(git.folder / "objects").replace("\\", "\\\\").replace('"', '\\"')
        env = {"GIT_OBJECT_DIRECTORY": scratch, "GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{objects}"'}
        # A stand-in commit fixes the merge base, and spares git a walk through all history.
        drafts = [Path(scratch, f"draft-{number}") for number in range(len(trials))]
        for draft, ((old, _), _), tree in zip(drafts, trials, trees[::2], strict=True):
            who = "qq <qq@localhost> 4000000000 +0000"
            draft.write_text(f"tree {tree}\nparent {old}\nauthor {who}\ncommitter {who}\n\n")
        write = ("hash-object", "-w", "-t", "commit", "--no-filters", "--stdin-paths")
        starts = git.run(*write, stdin=lines(map(str, drafts)), env=env).stdout.decode().split()
        pairs = lines(f"{a} {new}" for a, ((_, new), _) in zip(starts, trials, strict=True))
        merge = ("merge-tree", "--stdin", "--name-only", "--no-messages")
        merged = git.run(*merge, stdin=pairs, env=env, check=False).stdout
    results = re.findall(rb"([01])\0(\w+)\0(?:[^\0]+\0)*\0", merged)
    if len(results) != len(trials):  # git before 2.39; unproven is not finished
        return [False] * len(trials)
    return [got == (b"1", tree.encode()) for got, tree in zip(results, trees[1::2], strict=True)]
