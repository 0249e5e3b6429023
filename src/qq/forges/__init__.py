"""The forges that hold pull requests: GitHub, Gitea and Forgejo."""

from qq.forges.connecting import connect

__all__ = ["connect"]
