"""Where Tasks come from."""

from qq.core.git.repository import Repository
from qq.tasks.base import TaskSource


def source(repo: Repository) -> TaskSource:
    """Returns the source of a repository's Tasks."""
    from qq.tasks.issues.source import BacklogAndIssues

    return BacklogAndIssues(repo)
