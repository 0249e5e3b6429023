"""Noticing a fork that qq has not been told of."""

from qq.core.git.repository import Repository
from qq.core.text import count


def why_stale(repo: Repository, base: str) -> str | None:
    """Says so if `base` lacks commits that the fork's parent had when it was last fetched."""
    branch = repo.default_branch
    tracked = repo.git.config.get(f"branch.{branch}.remote")
    parent = tracked if tracked not in (None, repo.remote) else "upstream"
    tip = repo.git.resolve(f"refs/remotes/{parent}/{branch}")
    if repo.is_fork or not tip or repo.git.is_ancestor(tip, base):
        return None
    behind = count(int(repo.git.text("rev-list", "--count", tip, f"^{base}", "--")), "commit")
    return (
        f"it starts {behind} behind {parent}/{branch}. To start Changes there, and open their "
        f"pull requests there, run `git config qq.upstream {parent}`"
    )
