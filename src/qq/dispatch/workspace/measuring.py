"""What git says that a delegate did."""

from dataclasses import replace

from qq.core import files, process
from qq.core.git import Git, split_nul
from qq.core.stop import Stop
from qq.dispatch.record import Run
from qq.dispatch.workspace import commits, found_work
from qq.sandbox import private_git
from qq.sandbox.base import Command
from qq.sandbox.context import SandboxContext


def collect(cell: SandboxContext, run: Run) -> None:
    """Brings the delegate's commits home and measures them."""
    kept, problems = f"refs/qq/runs/{run.run_id}", []
    for loan in reversed(run.progress.private_repos):
        floor = run.progress.protected_commit if loan.tree == run.asked.worktree else None
        problems.append(commits.import_commits(cell, loan, floor, kept))
    # Before the loans close, or a failure here would make these commits someone else's.
    _move_head(run, run.progress.private_repos[0].real.head())
    run.progress.private_repos = []
    checkout = cell.repo.checkout_at(cell.tree)
    run.measured.warnings = [problem for problem in problems if problem]
    measure(cell, checkout, run)


def _move_head(run: Run, tip: str) -> None:
    if tip != run.measured.head:
        run.measured.head, run.measured.checks, run.measured.gate, run.measured.red_on_base = (
            tip,
            [],
            "unchecked",
            None,
        )


def record_external_commits(checkout: Git, run: Run) -> None:
    """What reached the branch between turns is not the delegate's, to claim or to rewrite."""
    if (tip := checkout.head()) != run.measured.head:
        if checkout.is_ancestor(
            run.measured.head, tip
        ):  # after a rebase its own work has new ids too
            run.measured.external_commits += checkout.text(
                "rev-list", tip, f"^{run.measured.head}", "--"
            ).split()
        else:
            run.measured.rewritten = True
        run.progress.protected_commit = tip
        _move_head(run, tip)


def measure(cell: SandboxContext, checkout: Git, run: Run) -> None:
    """The delegate's own commits, the files they leave changed, and what is uncommitted."""
    merged_in = f"^{cell.repo.fork_point(run.measured.head)}"
    own = set(
        checkout.text("rev-list", run.measured.head, f"^{run.asked.base}", merged_in, "--").split()
    )
    own -= set(run.measured.external_commits)
    run.measured.commits = [
        commit for commit in checkout.commits(run.asked.base, run.measured.head) if commit.id in own
    ]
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
    changed = checkout.changed_files(run.asked.base, run.measured.head)
    run.measured.files_changed = [found_work.shown(path) for path in changed if path in touched]
    run.measured.uncommitted = [
        found_work.joined(place, path)
        for git, place, paths in found_work.dirty(checkout)
        for path in (_still_dirty_when_filtered(cell, git, paths) if git is checkout else paths)
        if not found_work.is_dropping(path)
    ]


def _still_dirty_when_filtered(cell: SandboxContext, checkout: Git, paths: list[str]) -> list[str]:
    """On the host the operator's filters are off, so a file that one cleans looks modified."""
    filters = {key for key in checkout.config if key.startswith("filter.")}
    if not (paths and any(not key.startswith("filter.lfs.") for key in filters)):
        return paths
    files.remove_tree(scratch := cell.scratch / "status")
    _, extra = private_git.create_private_repos(checkout, scratch)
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
    if not (real and run.measured.commits):
        return False
    show = ("log", "--patch", "--text", "--no-ext-diff", "--no-textconv", "--cc", "--unified=0")
    history = checkout.run(*show, f"{run.asked.base}..{run.measured.head}", "--").stdout
    added = [line for line in history.split(b"\n") if not line.startswith((b"-", b"@@"))]
    return any(secret in line for secret in real for line in added)
