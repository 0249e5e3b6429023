"""A run's new worktree, and finishing one whose checkout was cut short."""

from pathlib import Path

from qq.core import config, files
from qq.core.git import Git, partial_clone, worktrees
from qq.core.git.repository import Repository
from qq.dispatch.record import Run
from qq.dispatch.workspace.measuring import has_filters

_FORMAT_1_MARK = "qq-no-files"  # in the worktree's git folder

_NO_MATCH = 1  # git grep's exit code


def create(repo: Repository, branch: str, commit: str) -> Git:
    """Checks `branch` out in a worktree that counts as unfinished until this returns."""
    mark = repo.state.unfinished_mark(worktrees.path_for(repo, branch))
    files.write_atomic(mark, "")
    checkout = worktrees.create(
        repo, branch, commit, config.operator_config().repository(repo).copy
    )
    (checkout.folder / _FORMAT_1_MARK).unlink(missing_ok=True)
    mark.unlink()
    return checkout


def of_run(repo: Repository, run: Run) -> Git:
    """Returns a run's checkout, which is made now if the run ended before git had added it."""
    asked = run.asked
    tree = Path(asked.worktree)
    never_began = asked.writes and not (run.progress.turns or asked.task)
    is_missing = never_began and not (tree / ".git").exists()
    if is_missing and asked.branch and tree == worktrees.path_for(repo, asked.branch):
        return create(repo, asked.branch, asked.base)
    return repo.checkout_at(tree)


def is_unfinished(repo: Repository, checkout: Git) -> bool:
    branch = checkout.branch()
    if not branch or checkout.tree != worktrees.path_for(repo, branch):
        return False
    mark = repo.state.unfinished_mark(worktrees.path_for(repo, branch))
    return mark.exists() or (checkout.folder / _FORMAT_1_MARK).exists()


def finish(repo: Repository, checkout: Git) -> None:
    """Gives an unfinished worktree the rest of its files, and leaves any other as it is."""
    branch = checkout.branch()
    if branch and is_unfinished(repo, checkout):
        create(repo, branch, checkout.head())


def may_download(checkout: Git) -> bool:
    """Whether a checkout could fetch files: in a partial clone, or through a filter such as LFS."""
    if partial_clone.promisor(checkout) or has_filters(checkout):
        return True
    # Installing LFS sets its filter up for every repository, so the attributes decide.
    search = ("grep", "--quiet", "filter=lfs", "HEAD", "--", "*.gitattributes")
    found = checkout.run(*search, env={"GIT_LITERAL_PATHSPECS": "0"}, check=False)
    return found.returncode != _NO_MATCH
