"""What git says that a delegate did."""

from dataclasses import replace

from qq.core import files, process
from qq.core.git import Git, encryption, split_nul
from qq.core.stop import Stop
from qq.core.text import listing
from qq.dispatch.record import Run
from qq.dispatch.workspace import commits, found_work, installed_code, leaks
from qq.sandbox import private_git
from qq.sandbox.base import Command
from qq.sandbox.context import SandboxContext
from qq.sandbox.ignored import kinds


def collect(context: SandboxContext, run: Run) -> None:
    """Imports the delegate's commits and measures them."""
    progress = run.progress
    warnings = []
    for private_repo in reversed(progress.private_repos):  # submodules first
        is_checkout = private_repo.tree == run.asked.worktree
        problem = commits.import_commits(
            context,
            private_repo,
            protected_commit=progress.protected_commit if is_checkout else None,
            keep_under=f"refs/qq/runs/{run.run_id}",
        )
        if problem:
            warnings.append(problem)
    # Before they are forgotten, or a failure here would make these commits someone else's.
    _move_head(run, progress.private_repos[0].real.head())
    progress.private_repos = []
    checkout = context.repo.checkout_at(context.tree)
    run.measured.warnings = warnings
    changed = installed_code.changed_by_last_turn(checkout)
    run.measured.changed_installs = sorted({*run.measured.changed_installs, *changed})
    measure(context, checkout, run)


def _move_head(run: Run, tip: str) -> None:
    """Records the branch's tip, and forgets the checks of an earlier one."""
    measured = run.measured
    if tip == measured.head:
        return
    measured.head = tip
    measured.checks = []
    measured.gate = "unchecked"
    measured.red_on_base = None
    measured.proof = None


def record_external_commits(checkout: Git, run: Run) -> None:
    """Records what reached the branch between turns: not the delegate's to claim or rewrite."""
    measured = run.measured
    tip = checkout.head()
    if tip == measured.head:
        return
    if checkout.is_ancestor(measured.head, tip):
        added = checkout.text("rev-list", tip, f"^{measured.head}", "--")
        measured.external_commits += added.split()
    else:
        measured.claims_settled = True  # after a rebase its own work has new ids too
        measured.rewritten_files |= dict.fromkeys(checkout.changed_files(measured.head, tip), tip)
    run.progress.protected_commit = tip
    _move_head(run, tip)


def measure(context: SandboxContext, checkout: Git, run: Run) -> None:
    """Records the delegate's own commits, the files they leave changed, and what is uncommitted."""
    measured = run.measured
    base = run.asked.base
    head = measured.head
    merged_in = context.repo.fork_point(head, run.asked.branch)
    on_branch = checkout.text("rev-list", head, f"^{base}", f"^{merged_in}", "--").split()
    own = set(on_branch) - set(measured.external_commits)
    measured.commits = [commit for commit in checkout.commits(base, head) if commit.id in own]
    touched = _touched_files(checkout, own)
    if secret := encryption.encrypted(checkout, touched):
        measured.warnings.append(
            f"A commit changes {listing(map(found_work.shown, secret))}, which the repository "
            "keeps encrypted, and there is no key here. Rewrite it without."
        )
    changed = checkout.changed_files(base, head)
    measured.files_changed = [found_work.shown(path) for path in changed if path in touched]
    measured.uncommitted = _uncommitted(context, checkout)


def _touched_files(checkout: Git, commit_ids: set[str]) -> set[str]:
    names_only = ("-z", "--name-only", "--no-renames", "--no-commit-id")
    asked = "\n".join([*commit_ids, ""]).encode()
    listed = checkout.run("diff-tree", "--stdin", "-r", "-c", *names_only, stdin=asked)
    return set(split_nul(listed.stdout))


def _uncommitted(context: SandboxContext, checkout: Git) -> list[str]:
    names = []
    for found in found_work.dirty(checkout):
        paths = found.paths
        if found.git is checkout and has_filters(checkout):
            paths = _still_dirty_when_filtered(context, checkout, paths)
        for path in paths:
            if not kinds.is_in_cache(path):
                names.append(found.name(path))
    return names


def has_filters(checkout: Git) -> bool:
    """Whether a filter other than LFS is set up."""
    keys = checkout.config
    return any(key.startswith("filter.") and not key.startswith("filter.lfs.") for key in keys)


def _still_dirty_when_filtered(
    context: SandboxContext, checkout: Git, paths: list[str]
) -> list[str]:
    """Those of `paths` that git finds dirty inside the sandbox, with the operator's filters on.

    On the host they are off, so a file that one cleans looks modified.
    """
    git_folders = context.folders.status_git
    files.remove_tree(git_folders)
    _, access = private_git.create_private_repos(checkout, git_folders)
    # With the delegate's view and home, since a filter may be part of the install.
    context = replace(context, writable=False, launcher=(), stop=Stop(600, signals=False))
    status = "git status --porcelain -z --no-renames --untracked-files=all"
    command = Command(["/bin/sh", "-c", status], context.tree, {}, stderr=process.DEVNULL)
    with context.start(command, access) as child:
        output = b"".join(process.lines(child, context.stop.check))
    if child.returncode:
        return paths
    listed = {entry[3:] for entry in split_nul(output)}
    return [path for path in paths if path in listed]


def leak(context: SandboxContext, checkout: Git, run: Run, credentials: list[str]) -> str | None:
    """Returns what is wrong, if the run's commits hold something that no push may publish."""
    if not run.measured.commits:
        return None
    head = run.measured.head
    fork = context.repo.fork_point(head, run.asked.branch)
    found = leaks.find(
        checkout,
        [head, "--not", run.asked.base, fork],
        base=fork,
        granted=context.handed_in,
        credentials=credentials,
    )
    if not found:
        return None
    return f"{found} Rewrite the commits without it: one that takes it out leaves it in history."
