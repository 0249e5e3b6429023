"""`qq shell`"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from qq.cli import by_hand, output, run_view
from qq.cli.change import change_named
from qq.core import files, stop
from qq.core.git import Git, repository
from qq.core.git.repository import Repository
from qq.dispatch import runs
from qq.sandbox import interactive, private_git
from qq.sandbox.context import ExtraAccess, SandboxContext
from qq.sandbox.records import Denial
from qq.verify import packages, services, worktree

app = output.new_app()
Opened = Iterator[tuple[SandboxContext, ExtraAccess]]


@app.command()
def main(
    task: Annotated[
        str | None, Argument(metavar="[TASK]", help="Look at this Task's worktree.")
    ] = None,
    command: Annotated[
        str | None, Option("--command", "-c", metavar="COMMAND", help="Run this, and exit.")
    ] = None,
) -> None:
    """Open a shell in the implementer's sandbox, to see what it sees.

    With no TASK, you get a fresh checkout of HEAD, installed and set up. Nothing that you write
    or commit is kept. The exit code is the shell's.

    Example: qq shell T-1 -c 'pytest -q'
    """
    repo, checkout = repository.locate()
    repo.register()
    folder = repo.state.check_logs / runs.new_id()
    denied: list[Denial] = []
    if task:
        opened = _in_worktree(repo, task, folder, denied.append)
    else:
        opened = _in_fresh_checkout(repo, checkout, folder, denied.append)
    with stop.deferred_signals(), opened as (context, access):
        if command is None and sys.stdin.isatty():
            output.note(f"In {context.seen_at}, confined. Nothing is kept; `exit` leaves.")
        code = interactive.run(context, access, command)
    if lines := run_view.denial_lines(list(dict.fromkeys(denied))):
        output.note(f"Denied: {lines}")
    raise Exit(code)


@contextmanager
def _in_worktree(
    repo: Repository, task: str, folder: Path, on_denial: Callable[[Denial], None]
) -> Opened:
    change = change_named(repo, task)
    tree = Path(change.worktree)
    checkout = repo.checkout_at(tree)
    context = replace(
        by_hand.sandbox(repo, folder, on_denial), tree=tree, writable=False, checkout=checkout
    )
    try:
        _, access = private_git.create_private_repos(checkout, context.folders.git(0))
        yield worktree.for_delegate(context, checkout), access
    finally:
        files.remove_tree(folder)


@contextmanager
def _in_fresh_checkout(
    repo: Repository, checkout: Git, folder: Path, on_denial: Callable[[Denial], None]
) -> Opened:
    runner, _ = by_hand.runner(repo, checkout, folder, on_denial)
    gate = runner.gate
    everything = [packages.Check("", name) for name in gate.packages]
    with runner.prepared(checkout, checkout.head(), everything) as fresh:
        if not fresh.ready:
            failed = fresh.results[-1]
            output.note(f"{failed.failure()} {failed.output()}")
        launcher = services.launcher(gate.services, required=False)
        yield replace(fresh.place.context, launcher=launcher), fresh.place.access
