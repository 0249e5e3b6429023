"""Proving, before any model is paid, that a delivery will be able to push and read its CI."""

import os

from qq.core.errors import QQError
from qq.core.git.repository import Repository
from qq.forges import transport
from qq.forges.base import Forge


def prove(repo: Repository, forge: Forge) -> list[str]:
    """Refuses unless qq can push and read checks. Returns what it cannot see."""
    assert repo.remote
    tip = repo.remote_tip(repo.default_branch)
    try:
        refspec = f"{tip or repo.default_tip()}:refs/heads/qq-trial-{os.urandom(4).hex()}"
        transport.write(repo, forge, "push", "--dry-run", "--quiet", "--", repo.remote, refspec)
    except QQError as error:
        raise QQError(f"qq cannot push to {repo.remote}. {error}", error.outcome) from None
    if not forge.may_push():
        raise QQError(f"qq cannot push to {repo.remote}. The token's user may only read it.")
    if not tip:
        return []
    try:
        forge.checks(tip)
        return forge.ci_rules(repo.default_branch).unseen
    except QQError as error:
        raise QQError(f"qq cannot read the checks. {error}", error.outcome) from None
