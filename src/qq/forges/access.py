"""Pushing to the forge, and proving beforehand that a delivery will be able to."""

import os

from qq.core.errors import QQError
from qq.core.git.repository import Repository
from qq.forges import address, remote, tokens
from qq.forges.base import Forge

# The token reaches git through the environment, so it is in no argument and no file.
_HELPER = """!f() { printf 'username=x-access-token\\npassword=%s\\n' "$QQ_FORGE_TOKEN"; }; f"""


def prove(repo: Repository, forge: Forge) -> list[str]:
    """Refuses unless qq can push and read checks. Returns what it cannot see."""
    assert repo.remote
    tip = repo.remote_tip(repo.default_branch)
    try:
        refspec = f"{tip or repo.default_tip()}:refs/heads/qq-trial-{os.urandom(4).hex()}"
        run_git(repo, forge, "push", "--dry-run", "--quiet", "--", repo.remote, refspec)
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


def run_git(repo: Repository, forge: Forge, *args: str, timeout: float = 600) -> None:
    """Runs a git command that writes to the remote, with the forge's token if git has no login."""
    settings = {}
    env = {}
    where = remote.locate(repo, repo.remote)
    if where and (token := _token_for_git(repo, forge, where)):
        # The empty value drops the operator's helpers, which would store the token.
        settings = {"credential.helper": "", f"credential.{where.site}.helper": _HELPER}
        env = {"QQ_FORGE_TOKEN": token}
    repo.remote_git.run(*args, settings=settings, env=env, timeout=timeout)


def _token_for_git(repo: Repository, forge: Forge, where: address.Address) -> str | None:
    url = repo.git.text("remote", "get-url", "--push", "--", repo.remote or "")
    if address.parse(url) != where or where.over_ssh:
        return None
    if tokens.from_git(repo.git, url).get(b"password"):
        return None
    if forge.name == "github":
        return tokens.for_github(where)
    return tokens.gitea_variable(where)
