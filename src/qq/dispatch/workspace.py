"""Where a delegate works, and what git says it did there."""

import os
from contextlib import ExitStack
from pathlib import Path

from qq.core import files, worktrees
from qq.core.config import OperatorConfig
from qq.core.errors import QQError
from qq.core.git import Git, split_nul
from qq.core.repository import Repository
from qq.dispatch import commits
from qq.dispatch.cell import Cell
from qq.dispatch.runs import Run

# What running the tests leaves behind in a repository that has no ignore file.
_DROPPINGS = ("__pycache__", "node_modules", ".egg-info", ".coverage", ".DS_Store")


def for_writer(
    repo: Repository, here: Git, branch: str, config: OperatorConfig, locks: ExitStack
) -> Git:
    """The linked worktree that qq was started in, or else a new one. Either way, locked."""
    current = here.branch()
    # Commits on the default branch would be a merge that the operator never made.
    if here.folder == repo.common or current == repo.default_branch:
        here = worktrees.create(repo, branch, head(here), config.repository(repo).copy)
        locks.enter_context(worktrees.writer_lock(here))
        return here
    locks.enter_context(worktrees.writer_lock(here))
    unfinished = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")
    if any((here.folder / name).exists() for name in unfinished):
        raise QQError(f"A merge or rebase is unfinished in {here.tree}. Finish or abort it first.")
    if current is None:
        here.run("branch", "--no-track", "--", branch, "HEAD")
        here.run("symbolic-ref", "HEAD", f"refs/heads/{branch}")
    return here


def head(checkout: Git) -> str:
    if commit := checkout.resolve("HEAD^{commit}"):
        return commit
    raise QQError(f"{checkout.tree} has no commits yet. Make a first commit.")


def last_writer(checkout: Git) -> str | None:
    """The run of the latest delegate that could write here."""
    mark = checkout.folder / "qq-last-run"
    return files.read_text(mark) if mark.exists() else None


def take_over(checkout: Git, run: Run, known_clean: bool) -> None:
    """Marks the worktree as a delegate's, and saves the uncommitted edits it holds."""
    files.write_atomic(checkout.folder / "qq-last-run", run.run_id)
    if known_clean or not (dirty := checkout.dirty_files(refresh=True)):
        return
    # Safe even from a delegate's `git reset --hard`.
    saved = checkout.snapshot(dirty, f"Uncommitted edits found by run {run.run_id}")
    checkout.run("update-ref", f"refs/qq/runs/{run.run_id}/found-{run.turns}", saved)
    run.found_dirty = sorted({*run.found_dirty, *(set(_shown(dirty)) - set(run.uncommitted))})


def collect(cell: Cell, run: Run) -> list[str]:
    """Brings the delegate's commits home and measures them. Returns what went wrong."""
    kept, problems = f"refs/qq/runs/{run.run_id}", []
    for loan in reversed(run.loans):
        floor = run.floor if loan.tree == run.worktree else None
        problems.append(commits.bring_home(cell, loan, floor, kept))
    run.loans = []
    checkout = cell.repo.checkout_at(cell.tree)
    _move_head(run, head(checkout))
    measure(cell.repo, checkout, run)
    return [problem for problem in problems if problem]


def _move_head(run: Run, tip: str) -> None:
    if tip != run.head:
        run.head, run.checks, run.gate, run.red_on_base = tip, [], "unchecked", None


def notice_others(checkout: Git, run: Run) -> None:
    """What reached the branch between turns is not the delegate's, to claim or to rewrite."""
    if (tip := head(checkout)) != run.head:
        if checkout.is_ancestor(run.head, tip):  # after a rebase its own work has new ids too
            run.others += checkout.text("rev-list", tip, f"^{run.head}", "--").split()
        run.floor = tip
        _move_head(run, tip)


def measure(repo: Repository, checkout: Git, run: Run) -> None:
    """The delegate's own commits, the files they leave changed, and what is uncommitted."""
    merged_in = f"^{repo.fork_point(run.head)}"
    own = set(checkout.text("rev-list", run.head, f"^{run.base}", merged_in, "--").split())
    own -= set(run.others)
    run.commits = [commit for commit in checkout.commits(run.base, run.head) if commit.id in own]
    each = (
        "diff-tree",
        "--stdin",
        "-r",
        "-c",
        "-z",
        "--name-only",
        "--no-renames",
        "--no-commit-id",
    )
    touched = set(split_nul(checkout.run(*each, stdin="\n".join([*own, ""]).encode()).stdout))
    changed = checkout.changed_files(run.base, run.head)
    run.files_changed = _shown([path for path in changed if path in touched])
    tree = Path(run.worktree)
    inside = [(module.tree, module.dirty_files()) for module in checkout.submodules()]
    nested = [str(t.relative_to(tree) / path) for t, dirty in inside if t for path in dirty]
    dirty = _shown([*checkout.dirty_files(refresh=True), *nested])
    run.uncommitted = [path for path in dirty if not _is_dropping(path)]


def _shown(paths: list[str]) -> list[str]:
    # A file name need not be UTF-8, but a record must be.
    return [os.fsencode(path).decode(errors="replace") for path in paths]


def _is_dropping(path: str) -> bool:
    return any(part.endswith(_DROPPINGS) for part in Path(path).parts)


def leaks(checkout: Git, run: Run, secrets: list[str]) -> bool:
    """Whether a commit holds a credential, which a push would publish."""
    # Shorter ones are the placeholders that local servers take, and occur in honest code.
    real = [secret.encode() for secret in secrets if len(secret) >= 20]
    if not (real and run.commits):
        return False
    show = ("log", "--patch", "--text", "--no-ext-diff", "--no-textconv", "--cc", "--unified=0")
    history = checkout.run(*show, f"{run.base}..{run.head}", "--").stdout
    added = [line for line in history.split(b"\n") if not line.startswith((b"-", b"@@"))]
    return any(secret in line for secret in real for line in added)
