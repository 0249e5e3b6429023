"""Running `install` once, on the default branch's own code, and reusing what it leaves."""

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from qq.core import files, paths
from qq.core.errors import QQError
from qq.core.layout import Scratch
from qq.core.text import digest_of
from qq.sandbox import package_cache
from qq.sandbox.base import COPY
from qq.sandbox.context import ExtraAccess, SandboxContext
from qq.verify import checkouts, keeping
from qq.verify.commands import Place, Shell, own_failure
from qq.verify.inputs import Inputs, Watch
from qq.verify.packages import Check, Step

_ALWAYS_KEPT = 3


class _Record(files.Record):
    inputs: Inputs
    outputs: list[bytes] | None  # None if it changed tracked files, which a layer cannot carry


@dataclass(frozen=True)
class Installed:
    """What an install left: in the checkout, less the commit's own files, and in the home."""

    tree: Path
    home: Path
    outputs: list[str]  # the topmost paths in `tree` that the commit does not have

    def fits(self, checkout: Path) -> bool:
        """Whether `checkout` has a plain folder for each output, with nothing in its place."""
        for output in self.outputs:
            target = checkout / output
            if os.path.lexists(target) or paths.real(target) != target:
                return False
        return True

    def copy_to(self, shell: Shell, place: Place) -> None:
        """Copies the outputs into a checkout, in a sandbox, so that no link leads out of it."""
        plain = replace(place.context, cache="none", scratch=place.context.folders.checkout.root)
        access = ExtraAccess(read=[self.tree])
        step = Step("checkout", Check("copy the install"))
        argv = [*COPY, f"{self.tree}/.", "."]
        result = shell.run(replace(place, context=plain, access=access), step, argv=argv)
        if not result.passed:
            raise own_failure(f"qq could not copy the install to {plain.tree}", result)

    def laid_under(self, shell: Shell, place: Place) -> Place:
        """Returns a fresh checkout with the install as a layer beneath it, or else copied in."""
        context = place.context
        assert context.view
        view = replace(context.view, homes=(self.home,))
        if context.can_layer(self.tree):
            view = replace(view, beneath=self.tree)
        else:
            self.copy_to(shell, place)
        return replace(place, context=replace(context, view=view))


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
                keeping.remove_unused(cache.installs, spare=_ALWAYS_KEPT)
                _build(shell, like, steps, into=cache.install(key, tip), commit=tip)
        folder = _find(like, key, commit)
    if not folder:
        return None
    outputs = files.load(folder.record, _Record).outputs
    if outputs is None:
        return None
    keeping.mark_used(folder.root)
    return Installed(folder.tree(repo.name), folder.home, list(map(os.fsdecode, outputs)))


def _find(like: SandboxContext, key: str, commit: str) -> Scratch | None:
    for folder in package_cache.of(like.repo).installs_of(key):
        with suppress(FileNotFoundError, QQError):  # unfinished, or damaged: it is made again
            if files.load(folder.record, _Record).inputs.same_in(like.repo.git, commit):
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
            record = _Record(Inputs(commit, True, [], [], []), outputs=None)
            files.remove_tree(tree)
        else:
            inputs = watch.inputs(commit, [step.check.folder for step in steps])
            record = _Record(inputs, watch.outputs())
            watch.keep_only_outputs()
        package_cache.add_from(into.home, repo, move=True)
        files.remove_tree(into.tmp)
        files.save(into.record, record)
    finally:
        if not into.record.exists():
            files.remove_tree(into.root)
