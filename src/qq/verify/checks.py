"""Running the gate, confined. Checks get a fresh checkout of the exact commit."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from qq import tasks
from qq.core import config, files
from qq.core.config import Gate
from qq.core.git import Git
from qq.core.text import digest_of, parse_duration
from qq.sandbox import package_cache, private_git
from qq.sandbox.base import View, copy_files
from qq.sandbox.context import ExtraAccess, SandboxContext
from qq.verify import checkouts, installs, packages, remembered, services, surroundings, worktree
from qq.verify.commands import Place, Shell
from qq.verify.packages import Check, Step
from qq.verify.proof import recording
from qq.verify.results import Kind, Result

_CORES = os.cpu_count() or 1
_FREE_CORES = threading.Semaphore(_CORES)  # shared by the Tasks of a batch


@dataclass(frozen=True)
class Prepared:
    """A fresh checkout of one commit, installed and set up."""

    place: Place
    results: list[Result]  # of the install and setup commands that ran in it
    shell: Shell
    gate: Gate

    @property
    def tree(self) -> Path:
        """Holds the commit's files, and whatever commands write there."""
        return self.place.context.tree

    @property
    def seen_at(self) -> Path:
        """Where commands see `tree`. In their logs, it is replaced by `place.shown_as`."""
        return self.place.context.seen_at

    @property
    def ready(self) -> bool:
        return all(result.passed for result in self.results)

    def run(self, check: Check) -> Result:
        """Runs a check, always afresh, and has it report its tests."""

        def start(env: Mapping[str, str], access: ExtraAccess) -> Result:
            place = replace(self.place, access=self.place.access + access)
            launcher = services.launcher(self.gate.services, required=True)
            return self.shell.run(place, Step("check", check), launcher=launcher, env=env)

        return recording.recorded(start, check, self.gate, self.place.context)

    def run_all(self, wanted: list[Check]) -> list[Result]:
        """Runs the repository's own checks, and then independent packages side by side."""
        context = self.place.context
        groups = packages.independent_groups(self.gate, wanted)
        # A JUnit file would go with the layer that it was written on.
        has_junit = any(package.junit for package in self.gate.packages.values())
        in_turn = len(groups) < 2 or has_junit or _shares_a_server(context)
        if in_turn or not context.can_layer(self.tree):
            return list(map(self.run, wanted))
        results = {check: self.run(check) for check in wanted if not check.package}
        with ThreadPoolExecutor(_CORES) as pool:
            for of_group in pool.map(self._run_apart, groups):
                results |= of_group
        return [results[check] for check in wanted]

    def _run_apart(self, group: list[Check]) -> dict[Check, Result]:
        """Runs checks on layers of their own, so that they cannot sway those beside them."""
        context = self.place.context
        assert context.view
        scratch = context.folders.part(os.urandom(4).hex())
        homes = (*context.view.homes, files.private_dir(context.folders.home))
        view = replace(context.view, throwaway=True, homes=homes)
        apart = replace(context, view=view, scratch=scratch.root, writable=False)
        prepared = replace(self, place=replace(self.place, context=apart))
        with _FREE_CORES:
            files.private_dir(scratch.root)
            copy_files(files.private_dir(context.folders.tmp), scratch.tmp)
            return {check: prepared.run(check) for check in group}


@dataclass(frozen=True)
class Runner:
    context: SandboxContext
    gate: Gate
    logs: Path
    on_start: Callable[[Kind, str], None] = lambda _kind, _command: None
    on_result: Callable[[Result], None] = lambda _: None
    # Whether the operator vouches for `gate`. Else only the commands that the default branch
    # declares too may fill the package cache and reach any host.
    trusted: bool = False
    vouched_for: Gate | None = None  # in place of the default branch's
    wait_for_removal: bool = True  # of fresh checkouts, before qq exits

    def check(
        self, checkout: Git, commit: str, wanted: list[Check], *, afresh: bool = False
    ) -> list[Result]:
        """Runs the checks where no uncommitted or ignored file can sway them.

        With `afresh`, no remembered result stands in for a run.
        """
        if not wanted:
            return []

        def run() -> list[Result]:
            with self.prepared(checkout, commit, wanted) as fresh:
                if not fresh.ready:
                    return fresh.results
                return fresh.results + fresh.run_all(wanted)

        tip = self.context.repo.default_tip()
        key = digest_of(commit, tip, self.gate, wanted, self._surroundings)
        afresh = afresh or _shares_a_server(self.context)
        return remembered.recall_or_run(
            self.context, key, run, commit=commit, logs=self.logs, afresh=afresh
        )

    @property
    def runs_apart(self) -> bool:
        """Whether checks in two checkouts can run at once, with no port or server in common."""
        return self.context.has_namespaces and not _shares_a_server(self.context)

    @contextmanager
    def prepared(self, checkout: Git, commit: str, wanted: list[Check]) -> Iterator[Prepared]:
        """Yields a fresh checkout of `commit` that is set up for the `wanted` checks.

        Several can be open at once, each in a thread of its own.
        """
        services.require_network(self.gate.services, self.context)
        steps = packages.preparation(self.gate, packages.needed(self.gate, wanted))
        with self._prepared(checkout, commit, steps) as fresh:
            yield fresh

    def set_up(self, checkout: Git, order: str, *, untouched: bool) -> Result | None:
        """Installs and sets up a worktree for `order`, once. Returns a failure to be fixed there.

        `untouched` says that no delegate has worked in `checkout`.
        """
        repo = self.context.repo
        tree = self.context.tree
        services.require_network(self.gate.services, self.context)
        note = worktree.note(checkout)
        if untouched and not note.done:
            note.left_out = packages.not_called_for(self.gate, order)
            worktree.remove_copy(tree, note)
            note.copied = []
        names = [name for name in self.gate.packages if name not in note.left_out]
        steps = packages.preparation(self.gate, names)
        note.services = self.gate.services
        # In a worktree of the operator's own, what is installed has to go on working for them.
        if untouched and tree.parent == repo.state.worktrees:
            note.at_fixed_path = any(step.kind == "install" for step in steps)
        worktree.save(checkout, note)
        view = View(tree, worktree.seen_at(self.context, checkout))
        wanted = digest_of(steps, view)
        kept = worktree.folders(repo, tree)
        if note.done == wanted and worktree.is_set_up(self.context, checkout):
            return None
        worktree.forget_setup(repo, tree, note)
        if not steps:
            return None
        worktree.remove_abandoned(repo)
        context = replace(self.context, scratch=kept.root, view=view, launcher=())
        for result in self._set_up(context, checkout, note, steps, untouched=untouched):
            if not result.passed:
                return result
        note.done = wanted
        worktree.save(checkout, note)
        files.save(kept.record, note)
        return None

    def _set_up(
        self,
        context: SandboxContext,
        checkout: Git,
        note: worktree.Note,
        steps: list[Step],
        *,
        untouched: bool,
    ) -> list[Result]:
        head = checkout.head()
        kept = context.folders
        clean = not checkout.dirty_files(refresh=True)
        own_code = untouched and clean and self._is_default_branch_code(head)
        left = steps
        installed = None
        if clean and context.seen_at != context.tree:
            installed = self._installed(steps, head)
        place = Place(context, ExtraAccess(), head, context.tree)
        if worktree.give_install(installed, checkout, note, self._shell, place):
            context = replace(context, view=worktree.view_of(context, checkout))
            left = self._not_shared(steps)
        if not left:
            return []
        fills = own_code and self._trusted(left) == left
        if not fills:
            self._fill_cache(steps, left)
        _, access = private_git.create_private_repos(checkout, kept.setup_git)
        results = self._prepare(Place(context, access, head, context.tree), left, fills=fills)
        files.remove_tree(kept.setup_git)
        files.remove_tree(kept.tmp)
        return results

    @contextmanager
    def _prepared(self, source: Git, commit: str, steps: list[Step]) -> Iterator[Prepared]:
        installed = self._installed(steps, commit)
        left = self._not_shared(steps) if installed else steps
        own_code = bool(left) and commit == self.context.repo.default_tip()
        fills = own_code and self._trusted(left) == left
        if not fills:
            self._fill_cache(steps, left)
        fills = fills and not self._has_filled(left)
        with checkouts.room(self.context, wait=self.wait_for_removal) as like:
            place = checkouts.create(self._shell, like, source, commit)
            if installed:
                place = installed.laid_under(self._shell, place)
            results = self._prepare(place, left, fills=fills)
            yield Prepared(place, results, self._shell, self.gate)

    def _prepare(self, place: Place, steps: list[Step], *, fills: bool) -> list[Result]:
        """Runs install and setup. `fills` opens the network, and adds to the package cache."""
        if not fills:
            return self._shell.prepare(place, steps)
        context = replace(place.context, cache="fill")
        results = self._shell.prepare(replace(place, context=context), steps)
        package_cache.add_from(context.folders.home, context.repo)
        self._mark_filled(steps)
        return results

    def _fill_cache(self, steps: list[Step], left: list[Step]) -> None:
        """Prepares the default branch with the network, unless `left` has run there before."""
        if self._has_filled(self._trusted(left)):
            return
        repo = self.context.repo
        primary = repo.checkout_at(repo.primary)
        with self._prepared(primary, repo.default_tip(), self._trusted(steps)):
            pass

    def _has_filled(self, steps: list[Step]) -> bool:
        cache = package_cache.of(self.context.repo)
        return all(cache.filled(digest_of(step)).exists() for step in steps)

    def _mark_filled(self, steps: list[Step]) -> None:
        cache = package_cache.of(self.context.repo)
        for step in steps:
            files.write_atomic(cache.filled(digest_of(step)), "")

    def _installed(self, steps: list[Step], commit: str) -> installs.Installed | None:
        shared = self._shared(steps)
        if not (shared and self.context.has_namespaces):
            return None
        installed = installs.for_commit(
            self._shell, self.context, shared, commit=commit, surroundings=self._surroundings
        )
        self._mark_filled(shared)
        return installed

    def _shared(self, steps: list[Step]) -> list[Step]:
        """The steps whose result is made once, on the default branch."""
        return self._trusted([step for step in steps if step.kind == "install"])

    def _not_shared(self, steps: list[Step]) -> list[Step]:
        shared = self._shared(steps)
        return [step for step in steps if step not in shared]

    def _trusted(self, steps: list[Step]) -> list[Step]:
        return [step for step in steps if step in self._trusted_steps]

    def _is_default_branch_code(self, head: str) -> bool:
        repo = self.context.repo
        changed = repo.git.changed_files(repo.fork_point(head), head)
        return not tasks.source(repo).without_bookkeeping(changed)

    @cached_property
    def _trusted_steps(self) -> set[Step]:
        gate = self.gate if self.trusted else self.vouched_for or config.gate(self.context.repo)
        return set(packages.preparation(gate, gate.packages))

    @cached_property
    def _surroundings(self) -> str:
        return surroundings.digest(self.context)

    @cached_property
    def _shell(self) -> Shell:
        limit = self.context.stop.seconds
        if self.gate.timeout:
            limit = parse_duration(self.gate.timeout)
        return Shell(self.logs, limit, self.on_start, self.on_result)


def _shares_a_server(context: SandboxContext) -> bool:
    """Whether checks can reach a server of the operator's, whose state qq cannot see."""
    return bool(context.grants.ports or context.grants.sockets)
