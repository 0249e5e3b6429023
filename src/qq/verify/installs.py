"""Running `install` once, on the default branch's own code, and reusing what it leaves."""

import os
from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path

from qq.core import files, paths
from qq.core.errors import QQError
from qq.core.git.repository import Repository
from qq.core.layout import RepositoryCache, Scratch
from qq.core.text import digest_of
from qq.sandbox import package_cache
from qq.sandbox.base import COPY
from qq.sandbox.context import ExtraAccess, SandboxContext
from qq.sandbox.ignored import kinds
from qq.verify import checkouts, keeping
from qq.verify.commands import Place, Shell, own_failure
from qq.verify.inputs import Inputs, Watch
from qq.verify.packages import Check, Step

_ALWAYS_KEPT = 3
_MANY_FILES = 1000  # a folder with as many takes longer to copy than to mount


class _Record(files.Record):
    inputs: Inputs
    outputs: list[bytes] | None  # None if it changed tracked files, which a layer cannot carry
    large: list[bytes]  # those of the outputs that are kept apart


@dataclass(frozen=True)
class Installed:
    """What an install left: in the checkout, less the commit's own files, and in the home."""

    folder: Scratch
    small_tree: Path
    outputs: list[str]  # the topmost paths that the commit does not have
    large: list[str]  # those of them that are in `large_tree`, and not in `small_tree`

    @property
    def large_tree(self) -> Path:
        return self.folder.large_outputs

    @property
    def trees(self) -> tuple[Path, ...]:
        return (self.small_tree, self.large_tree)

    def fits(self, checkout: Path, replacing: Container[str]) -> bool:
        """Whether each output has a plain folder to go in, and nothing else is in its place."""
        for output in self.outputs:
            if output in replacing and output not in self.large:
                continue
            target = checkout / output
            if os.path.lexists(target) or paths.real(target) != target:
                return False
        return True

    def laid_under(self, shell: Shell, place: Place) -> Place:
        """Returns a fresh checkout with the install as a layer beneath it, or else copied in."""
        context = place.context
        assert context.view
        view = replace(context.view, homes=(self.folder.home,))
        if context.can_layer(self.small_tree):
            view = replace(view, beneath=self.trees)
        else:
            copy(self.trees, shell, place)
        return replace(place, context=replace(context, view=view))


def copy(trees: Sequence[Path], shell: Shell, place: Place) -> None:
    """Copies an install's trees into a checkout, in a sandbox, so that no link leads out of it."""
    plain = replace(place.context, cache="none", scratch=place.context.folders.checkout.root)
    access = ExtraAccess(read=list(trees))
    step = Step("checkout", Check("copy the install"))
    argv = [*COPY, *(f"{tree}/." for tree in trees), "."]
    result = shell.run(replace(place, context=plain, access=access), step, argv=argv)
    if not result.passed:
        raise own_failure(f"qq could not copy the install to {plain.tree}", result)


def for_commit(
    shell: Shell, like: SandboxContext, steps: list[Step], *, commit: str, surroundings: str
) -> Installed | None:
    """Returns the default branch's install, if it is what `steps` would leave in `commit` too."""
    repo = like.repo
    cache = package_cache.of(repo)
    key = digest_of(steps, surroundings)
    folder = _find(like, key, commit)
    if not folder:
        tip = repo.default_tip()
        with keeping.turn_at(cache.lock(key), like.stop):
            if not _find(like, key, tip):
                _remove_unused(cache)
                _build(shell, like, steps, into=cache.install(key, tip), commit=tip)
        folder = _find(like, key, commit)
    return kept_in(folder, repo) if folder else None


def kept_in(folder: Scratch, repo: Repository) -> Installed | None:
    """Returns the install in `folder`, unless it is gone, damaged or not to be shared."""
    record = _load(folder)
    if not record or record.outputs is None:
        return None
    keeping.mark_used(folder.root)
    outputs = list(map(os.fsdecode, record.outputs))
    return Installed(folder, folder.tree(repo.name), outputs, list(map(os.fsdecode, record.large)))


def _load(folder: Scratch) -> _Record | None:
    """Returns None for an install that is unfinished or damaged, which is then made again."""
    with suppress(FileNotFoundError, QQError):
        record = files.load(folder.record, _Record)
        if all((folder.large_outputs / os.fsdecode(name)).is_dir() for name in record.large):
            return record
    return None


def _remove_unused(cache: RepositoryCache) -> None:
    for folder in cache.installs_in_use():
        with suppress(FileNotFoundError):  # that worktree has none
            keeping.mark_used(folder)
    keeping.remove_unused(cache.installs, spare=_ALWAYS_KEPT)


def _find(like: SandboxContext, key: str, commit: str) -> Scratch | None:
    for folder in package_cache.of(like.repo).installs_of(key):
        record = _load(folder)
        if record and record.inputs.same_in(like.repo.git, commit):
            return folder
    return None


def _build(
    shell: Shell, like: SandboxContext, steps: list[Step], *, into: Scratch, commit: str
) -> None:
    """Installs in a fresh checkout. The record comes last, so a killed install is never used."""
    repo = like.repo
    tree = into.tree(repo.name)
    files.remove_tree(into.root)
    filling = replace(like, tree=tree, scratch=into.root, cache="fill")
    try:
        place = checkouts.create(shell, filling, repo.checkout_at(repo.primary), commit)
        watch = Watch(tree)
        shell.prepare(place, steps)
        if watch.altered_the_checkout():
            record = _Record(Inputs(commit, True, [], [], []), outputs=None, large=[])
            files.remove_tree(tree)
        else:
            inputs = watch.inputs(commit, [step.check.folder for step in steps])
            outputs = watch.outputs()
            watch.keep_only_outputs()
            record = _Record(inputs, outputs, _move_large(outputs, tree, into.large_outputs))
        package_cache.add_from(into.home, repo, move=True)
        files.remove_tree(into.tmp)
        files.save(into.record, record)
    finally:
        if not into.record.exists():
            files.remove_tree(into.root)


def _move_large(outputs: list[bytes], tree: Path, apart: Path) -> list[bytes]:
    """Moves the large environments from `tree` to `apart`, and returns their paths.

    Any other folder may hold work, or be removed by a build, so it cannot be a mount point.
    """
    files.private_dir(apart)
    moved = []
    for output in outputs:
        name = os.fsdecode(output)
        if _is_large_environment(tree / name) and os.access(tree / name, os.W_OK):
            (apart / name).parent.mkdir(parents=True, exist_ok=True)
            (tree / name).rename(apart / name)
            moved.append(output)
    return moved


def _is_large_environment(path: Path) -> bool:
    if path.is_symlink() or not kinds.is_environment(path):
        return False
    counts = accumulate(len(names) for _, _, names in os.walk(path))
    return any(count >= _MANY_FILES for count in counts)
