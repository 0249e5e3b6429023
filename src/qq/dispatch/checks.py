"""Running `setup` and `checks`, confined. Checks get a fresh checkout of the exact commit."""

import os
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Literal

from msgspec import Struct

from qq.core import config, files, process, programs, worktrees
from qq.core.config import Gate
from qq.core.errors import Outcome, QQError
from qq.core.git import Git
from qq.core.text import clip, printable, redact
from qq.dispatch import packages, private_git
from qq.dispatch.cell import Cell, Extra, remember, setup_memory, shared_home
from qq.dispatch.sandbox.base import Command
from qq.observe.spans import now

Kind = Literal["checkout", "setup", "check"]
EXCERPT = 6000
LARGEST_LOG = 256 * files.MB
_CHECKOUT = """
git=$1; shift
for tree; do "$git" -C "$tree" -c checkout.workers=0 read-tree --reset -u HEAD || exit; done
"""


class Result(Struct):
    kind: Kind
    command: str
    commit: str
    exit_code: int
    started: datetime
    ended: datetime
    log: str
    package: str | None = None

    @property
    def title(self) -> str:
        return f"{self.package}: {self.command}" if self.package else self.command

    @property
    def passed(self) -> bool:
        return self.exit_code == 0

    def excerpt(self, limit: int = EXCERPT) -> str:
        """The start and end of the log, without reading the rest."""
        with open(self.log, "rb") as log:
            text = log.read(limit * 2)
            if (size := log.seek(0, os.SEEK_END)) > len(text):
                log.seek(max(len(text), size - limit * 2))
                text += log.read()
        return clip(printable(text.decode(errors="replace")), limit).strip()

    def evidence(self) -> str:
        return (
            f"`{self.title}` exited {self.exit_code} on a fresh checkout of {self.commit[:12]}. "
            f"Full log: {self.log}\n\n{self.excerpt()}"
        )


def verdict(results: list[Result]) -> Literal["green", "red", "unchecked"]:
    if not all(result.passed for result in results):
        return "red"
    return "green" if any(result.kind == "check" for result in results) else "unchecked"


@dataclass(frozen=True)
class Runner:
    cell: Cell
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
        trusted = untouched and all(map(packages.is_bookkeeping, own))
        trusted = trusted and not checkout.dirty_files(refresh=True)
        if not trusted:
            self._fill_cache()
        scratch = self.cell.scratch / "setup"
        files.remove_tree(scratch)
        _, extra = private_git.lend(checkout, scratch)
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

    def _setup(self, cell: Cell, extra: Extra, commit: str) -> list[Result]:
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
        self, source: Git, commit: str, like: Cell
    ) -> Iterator[tuple[Cell, Extra, Result | None]]:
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
            extra = Extra(read=[*borrowed, git])
            argv: process.Argv = ["/bin/sh", "-c", _CHECKOUT, "checkout", git, *trees]
            plain = replace(cell, cache="none", scratch=scratch / "checkout")
            made = self._run(plain, extra, "checkout", packages.Check("git checkout"), commit, argv)
            worktrees.copy_ignored(
                cell.repo, tree, config.operator_config().repository(cell.repo).copy
            )
            yield cell, extra, None if made.passed else made
        finally:
            files.discard_tree(scratch, like.repo.state / "discarded")

    def _run(
        self,
        cell: Cell,
        extra: Extra,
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
