"""Running `setup` and `checks`, confined. Checks get a fresh checkout of the exact commit."""

import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from qq import tasks
from qq.core import config, files, process, programs
from qq.core.config import Gate
from qq.core.errors import Outcome, QQError
from qq.core.git import Git, worktrees
from qq.core.text import redact
from qq.observe.spans import now
from qq.sandbox import private_git
from qq.sandbox.base import Command
from qq.sandbox.context import ExtraAccess, SandboxContext, remember, setup_memory, shared_home
from qq.verify import packages
from qq.verify.results import Kind, Result

LARGEST_LOG = 256 * files.MB
_CHECKOUT = """
git=$1; shift
for tree; do "$git" -C "$tree" -c checkout.workers=0 read-tree --reset -u HEAD || exit; done
"""


@dataclass(frozen=True)
class Runner:
    cell: SandboxContext
    gate: Gate
    logs: Path
    on_start: Callable[[Kind, str], None] = lambda _kind, _command: None
    on_result: Callable[[Result], None] = lambda _: None

    def set_up(self, checkout: Git, untouched: bool) -> Result | None:
        """Runs `setup` once per worktree. Returns a failure that a delegate may be able to fix.

        `untouched` says that no delegate has worked in `checkout`.
        """
        stamp, wanted = checkout.folder / "qq-setup", "\0".join(self.gate.setup)
        if not wanted or (stamp.exists() and files.read_text(stamp) == wanted):
            return None
        head, repo = checkout.text("rev-parse", "HEAD"), self.cell.repo
        own = checkout.changed_files(repo.fork_point(head), head)
        trusted = untouched and all(map(tasks.source(repo).is_bookkeeping, own))
        trusted = trusted and not checkout.dirty_files(refresh=True)
        if not trusted:
            self._fill_cache()
        scratch = self.cell.scratch / "setup"
        files.remove_tree(scratch)
        _, extra = private_git.create_private_repos(checkout, scratch)
        cell = replace(self.cell, cache="fill" if trusted else "use")
        failure = next((r for r in self._setup(cell, extra, head) if not r.passed), None)
        files.remove_tree(scratch)
        if not failure:
            files.write_atomic(stamp, wanted)
        return failure

    def check(self, checkout: Git, commit: str, wanted: list[packages.Check]) -> list[Result]:
        """Setup and the checks, where no uncommitted or ignored file can sway them."""
        if not wanted:
            return []
        self._fill_cache()
        with self._fresh_checkout(checkout, commit, self.cell) as (cell, extra, failure):
            results = [failure] if failure else self._setup(cell, extra, commit)
            if all(result.passed for result in results):
                results += [self._run(cell, extra, "check", check, commit) for check in wanted]
        return results

    def _fill_cache(self) -> None:
        """Sees to it that the default branch's own `setup` has had its turn at the network."""
        repo = self.cell.repo
        known = setup_memory(repo).commands if shared_home(repo).exists() else []
        if set(self.gate.setup) <= set(known):
            return
        tip, filling = repo.default_tip(), replace(self.cell, cache="fill")
        with self._fresh_checkout(Git(repo.common, repo.primary), tip, filling) as made:
            self._setup(made[0], made[1], tip)

    def _setup(self, cell: SandboxContext, extra: ExtraAccess, commit: str) -> list[Result]:
        results = []
        for command in self.gate.setup:
            results.append(
                result := self._run(cell, extra, "setup", packages.Check(command), commit)
            )
            if result.passed:
                continue
            if cell.cache == "fill":
                raise QQError(
                    f"Setup fails on {cell.repo.default_branch} itself: `{command}` exited "
                    f"{result.exit_code}. Log: {result.log}\n{result.excerpt(1200)}",
                    Outcome.FAILED,
                )
            return results
        if cell.cache == "fill":
            remember(cell.repo, commands=self.gate.setup)
        return results

    @contextmanager
    def _fresh_checkout(
        self, source: Git, commit: str, like: SandboxContext
    ) -> Iterator[tuple[SandboxContext, ExtraAccess, Result | None]]:
        scratch = self.cell.scratch / "gate"
        files.remove_tree(scratch)
        tree = files.private_dir(scratch / "tree" / like.repo.name)
        try:
            trees, borrowed = [], []
            for module, path, at in _with_submodules(source, commit):
                borrowed += private_git.create(tree / path / ".git", module, at)
                trees.append(tree / path)
            git = programs.require("git")
            cell = replace(like, tree=tree, scratch=scratch, writable=True)
            extra = ExtraAccess(read=[*borrowed, git])
            argv: process.Argv = ["/bin/sh", "-c", _CHECKOUT, "checkout", git, *trees]
            plain = replace(cell, cache="none", scratch=scratch / "checkout")
            made = self._run(plain, extra, "checkout", packages.Check("git checkout"), commit, argv)
            worktrees.copy_ignored(
                cell.repo, tree, config.operator_config().repository(cell.repo).copy
            )
            yield cell, extra, None if made.passed else made
        finally:
            files.discard_tree(scratch, like.repo.state.discarded)

    def _run(
        self,
        cell: SandboxContext,
        extra: ExtraAccess,
        kind: Kind,
        check: packages.Check,
        commit: str,
        argv: process.Argv | None = None,
    ) -> Result:
        self.on_start(kind, f"{check.package}: {check.command}" if check.package else check.command)
        started, secrets = now(), cell.secrets
        log = self.logs / f"{started:%H%M%S-%f}-{kind}.log"
        # pipefail, or `pytest | tee log` would always be green.
        script = f"cd {shlex.quote(f'./{check.folder}')}; {check.command}"
        shell: process.Argv = [programs.require("bash"), "-e", "-o", "pipefail", "-c", script]
        with (
            files.open_private(log, "xb") as file,
            cell.start(Command(argv or shell, cell.tree, {}), extra) as child,
        ):
            for line in process.lines(child, cell.stop.check, files.MB):
                if file.tell() < LARGEST_LOG:
                    file.write(redact(line, secrets))
        code = child.returncode
        result = Result(kind, check.command, commit, code, started, now(), str(log), check.package)
        if not result.passed:
            cell.explain_failure(result.excerpt(), extra)
        self.on_result(result)
        return result


def _with_submodules(source: Git, commit: str) -> list[tuple[Git, Path, str]]:
    """Each repository in `commit` that is here to borrow from, with its path and commit."""
    assert source.tree
    found = [(source, Path(), commit)]
    for module in source.submodules():
        assert module.tree
        path = module.tree.relative_to(source.tree)
        parent, above, at = next(entry for entry in reversed(found) if entry[1] in path.parents)
        listed = parent.text("ls-tree", "--full-tree", at, "--", path.relative_to(above)).split()
        if listed[1:2] == ["commit"]:
            found.append((module, path, listed[2]))
    return found
