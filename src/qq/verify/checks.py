"""Running `setup` and `checks`, confined. Checks get a fresh checkout of the exact commit."""

import os
import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from qq import tasks
from qq.core import config, files, process, programs
from qq.core.config import Gate
from qq.core.errors import Outcome, QQError
from qq.core.git import Git, worktrees
from qq.core.text import redact
from qq.observe.spans import now
from qq.sandbox import private_git, setup_memory
from qq.sandbox.base import Command
from qq.sandbox.context import ExtraAccess, SandboxContext
from qq.verify import packages
from qq.verify.results import Kind, Result

LARGEST_LOG = 256 * files.MB
_CHECKOUT = """
git=$1; shift
for tree; do "$git" -C "$tree" -c checkout.workers=0 read-tree --reset -u HEAD || exit; done
"""


class _Place(NamedTuple):
    """A checkout of one commit, and the sandbox that commands run in there."""

    context: SandboxContext
    access: ExtraAccess
    commit: str


class _Module(NamedTuple):
    """A repository or submodule, with its path and commit in a checkout."""

    git: Git
    path: Path
    commit: str


@dataclass(frozen=True)
class Prepared:
    """A fresh checkout of one commit, installed and set up."""

    tree: Path  # holds the commit's files, and whatever commands write there
    seen_at: Path  # where commands see `tree`
    results: list[Result]  # of install and setup
    _runner: "Runner"
    _place: _Place

    @property
    def ready(self) -> bool:
        return all(result.passed for result in self.results)

    def run(
        self,
        check: packages.Check,
        *,
        env: Mapping[str, str] | None = None,
        access: ExtraAccess | None = None,
    ) -> Result:
        """Runs a check, always afresh. The folders of `access` are seen at their own paths."""
        place = self._place._replace(access=self._place.access + (access or ExtraAccess()))
        return self._runner._run(place, "check", check, env=env)


@dataclass(frozen=True)
class Runner:
    context: SandboxContext
    gate: Gate
    logs: Path
    on_start: Callable[[Kind, str], None] = lambda _kind, _command: None
    on_result: Callable[[Result], None] = lambda _: None

    def set_up(self, checkout: Git, untouched: bool) -> Result | None:
        """Runs `setup` once per worktree. Returns a failure that a delegate may be able to fix.

        `untouched` says that no delegate has worked in `checkout`.
        """
        stamp = checkout.folder / "qq-setup"
        wanted = "\0".join(self.gate.setup)
        if not wanted or (stamp.exists() and files.read_text(stamp) == wanted):
            return None
        head = checkout.text("rev-parse", "HEAD")
        if untouched and self._is_default_branch_code(checkout, head):
            context = replace(self.context, cache="fill")
        else:
            self._fill_cache()
            context = replace(self.context, cache="use")
        git_folders = context.folders.setup_git
        files.remove_tree(git_folders)
        _, access = private_git.create_private_repos(checkout, git_folders)
        last = self._setup(_Place(context, access, head))[-1]
        files.remove_tree(git_folders)
        if not last.passed:
            return last
        files.write_atomic(stamp, wanted)
        return None

    def check(
        self, checkout: Git, commit: str, wanted: list[packages.Check], *, afresh: bool = False
    ) -> list[Result]:
        """Runs setup and the checks where no uncommitted or ignored file can sway them.

        With `afresh`, no remembered result stands in for a run.
        """
        if not wanted:
            return []
        with self.prepared(checkout, commit, wanted) as fresh:
            if not fresh.ready:
                return fresh.results
            return [*fresh.results, *map(fresh.run, wanted)]

    @contextmanager
    def prepared(
        self, checkout: Git, commit: str, wanted: list[packages.Check]
    ) -> Iterator[Prepared]:
        """Yields a fresh checkout of `commit` that is set up for the `wanted` checks.

        Several can be open at once, each in a thread of its own.
        """
        self._fill_cache()
        with self._fresh_checkout(checkout, commit, self.context) as (place, checked_out):
            results = self._setup(place) if checked_out.passed else [checked_out]
            yield Prepared(place.context.tree, place.context.tree, results, self, place)

    def _is_default_branch_code(self, checkout: Git, head: str) -> bool:
        repo = self.context.repo
        changed = checkout.changed_files(repo.fork_point(head), head)
        if tasks.source(repo).without_bookkeeping(changed):
            return False
        return not checkout.dirty_files(refresh=True)

    def _fill_cache(self) -> None:
        """Runs the default branch's own `setup` with the network, unless that has been done."""
        repo = self.context.repo
        done = []
        if setup_memory.shared_home(repo).exists():
            done = setup_memory.load(repo).commands
        if set(self.gate.setup) <= set(done):
            return
        primary = repo.checkout_at(repo.primary)
        filling = replace(self.context, cache="fill")
        with self._fresh_checkout(primary, repo.default_tip(), filling) as (place, _):
            self._setup(place)

    def _setup(self, place: _Place) -> list[Result]:
        """Runs the setup commands up to the first that fails."""
        repo = place.context.repo
        on_default_branch = place.context.cache == "fill"
        results = []
        for command in self.gate.setup:
            result = self._run(place, "setup", packages.Check(command))
            results.append(result)
            if result.passed:
                continue
            if on_default_branch:
                raise QQError(
                    f"Setup fails on {repo.default_branch} itself: `{command}` exited "
                    f"{result.exit_code}. Log: {result.log}\n{result.excerpt(1200)}",
                    Outcome.FAILED,
                )
            return results
        if on_default_branch:
            setup_memory.remember(repo, commands=self.gate.setup)
        return results

    @contextmanager
    def _fresh_checkout(
        self, source: Git, commit: str, like: SandboxContext
    ) -> Iterator[tuple[_Place, Result]]:
        """Checks `commit` out for the length of the block. Also yields how that went."""
        repo = like.repo
        scratch = self.context.folders.gate.part(os.urandom(4).hex())
        tree = files.private_dir(scratch.tree(repo.name))
        try:
            git = programs.require("git")
            argv: list[str | Path] = ["/bin/sh", "-c", _CHECKOUT, "checkout", git]
            readable = [git]
            for module in _with_submodules(source, commit):
                folder = tree / module.path
                readable += private_git.create(folder / ".git", module.git, module.commit)
                argv.append(folder)
            access = ExtraAccess(read=readable)
            context = replace(like, tree=tree, scratch=scratch.root, writable=True)
            uncached = replace(context, cache="none", scratch=scratch.checkout.root)
            for_git = _Place(uncached, access, commit)
            result = self._run(for_git, "checkout", packages.Check("git checkout"), argv=argv)
            worktrees.copy_ignored(repo, tree, config.operator_config().repository(repo).copy)
            yield _Place(context, access, commit), result
        finally:
            files.discard_tree(scratch.root, repo.state.discarded)

    def _run(
        self,
        place: _Place,
        kind: Kind,
        check: packages.Check,
        *,
        argv: process.Argv | None = None,
        env: Mapping[str, str] | None = None,
    ) -> Result:
        """Runs one command, or `argv` under that command's name, into a log of its own."""
        context = place.context
        self.on_start(kind, check.title)
        started = now()
        secrets = context.secrets
        log = self.logs / f"{started:%H%M%S-%f}-{kind}.log"
        command = Command(argv or _in_shell(check), context.tree, env or {})
        with files.open_private(log, "xb") as file, context.start(command, place.access) as child:
            for line in process.lines(child, context.stop.check, files.MB):
                if file.tell() < LARGEST_LOG:
                    file.write(redact(line, secrets))
        result = Result(
            kind=kind,
            command=check.command,
            commit=place.commit,
            exit_code=child.returncode,
            started=started,
            ended=now(),
            log=str(log),
            package=check.package,
        )
        if not result.passed:
            context.explain_failure(result.excerpt(), place.access)
        self.on_result(result)
        return result


def _in_shell(check: packages.Check) -> process.Argv:
    folder = shlex.quote(f"./{check.folder}")
    # pipefail, or `pytest | tee log` would always be green.
    return [programs.require("bash"), "-e", "-o", "pipefail", "-c", f"cd {folder}; {check.command}"]


def _with_submodules(source: Git, commit: str) -> list[_Module]:
    """Each repository in `commit` that is here to borrow from."""
    assert source.tree
    found = [_Module(source, Path(), commit)]
    for submodule in source.submodules():
        assert submodule.tree
        path = submodule.tree.relative_to(source.tree)
        parent = next(module for module in reversed(found) if module.path in path.parents)
        inside = path.relative_to(parent.path)
        match parent.git.text("ls-tree", "--full-tree", parent.commit, "--", inside).split():
            case [_, "commit", pinned, *_]:
                found.append(_Module(submodule, path, pinned))
    return found
