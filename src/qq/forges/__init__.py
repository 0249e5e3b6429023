"""The forges that hold pull requests: GitHub, Gitea and Forgejo."""

from collections.abc import Callable

from qq.core.git.repository import Repository
from qq.core.stop import Stop
from qq.forges.base import Forge


def connect(
    repo: Repository, stop: Stop | None = None, note: Callable[[str], None] | None = None
) -> Forge | None:
    """Returns the repository's forge, if qq speaks to it. `note` hears of long waits."""
    from qq.forges import connecting  # on use, since a status needs only `base`

    return connecting.connect(repo, stop, note)
