"""Where a delegate works, and what git says it did there."""

from contextlib import ExitStack
from dataclasses import replace

from qq.core import files, process, worktrees
from qq.core.errors import QQError
from qq.core.git import Git, split_nul
from qq.core.repository import Repository
from qq.core.stop import Stop
from qq.dispatch import commits, found_work, private_git
from qq.dispatch.cell import Cell
from qq.dispatch.runs import Run
from qq.dispatch.sandbox.base import Command


def for_writer(repo: Repository, here: Git, branch: str, locks: ExitStack) -> Git:
    """The linked worktree that qq was started in, or else a new, empty one. Either way, locked."""
    current = here.branch()
    # Commits on the default branch would be a merge that the operator never made.
    if here.folder == repo.common or current == repo.default_branch:
        here = worktrees.add(repo, branch, head(here))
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


def take_over(checkout: Git, run: Run) -> None:
    files.write_atomic(checkout.folder / "qq-last-run", run.run_id)


def collect(cell: Cell, run: Run) -> None:
    """Brings the delegate's commits home and measures them."""
    kept, problems = f"refs/qq/runs/{run.run_id}", []
    for loan in reversed(run.loans):
        floor = run.floor if loan.tree == run.worktree else None
        problems.append(commits.bring_home(cell, loan, floor, kept))
    # Before the loans close, or a failure here would make these commits someone else's.
    _move_head(run, head(run.loans[0].real))
    run.loans = []
    checkout = cell.repo.checkout_at(cell.tree)
    run.warnings = [problem for problem in problems if problem]
    measure(cell, checkout, run)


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


def measure(cell: Cell, checkout: Git, run: Run) -> None:
    """The delegate's own commits, the files they leave changed, and what is uncommitted."""
    merged_in = f"^{cell.repo.fork_point(run.head)}"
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
    run.files_changed = [found_work.shown(path) for path in changed if path in touched]
    run.uncommitted = [
        found_work.joined(place, path)
        for git, place, paths in found_work.dirty(checkout)
        for path in (_still_dirty_when_filtered(cell, git, paths) if git is checkout else paths)
        if not found_work.is_dropping(path)
    ]


def _still_dirty_when_filtered(cell: Cell, checkout: Git, paths: list[str]) -> list[str]:
    """On the host the operator's filters are off, so a file that one cleans looks modified."""
    filters = {key for key in checkout.config if key.startswith("filter.")}
    if not (paths and any(not key.startswith("filter.lfs.") for key in filters)):
        return paths
    files.remove_tree(scratch := cell.scratch / "status")
    _, extra = private_git.lend(checkout, scratch)
    cell = replace(cell, writable=False, cache="none", stop=Stop(600, signals=False))
    status = "git status --porcelain -z --no-renames --untracked-files=all"
    command = Command(["/bin/sh", "-c", status], cell.tree, {}, stderr=process.DEVNULL)
    with cell.start(command, extra) as child:
        listed = {entry[3:] for entry in split_nul(b"".join(process.lines(child, cell.stop.check)))}
    return paths if child.returncode else [path for path in paths if path in listed]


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
