"""Git on the host: running it safely, repositories and their worktrees."""

from qq.core.git.command import Commit, Git, load_gitpython, split_nul
from qq.core.git.inert import environment

__all__ = ["Commit", "Git", "environment", "load_gitpython", "split_nul"]
