"""Finding the credential for one forge."""

import os
from base64 import b64encode
from urllib.parse import urlsplit

from qq.core import process, programs
from qq.core.errors import QQError
from qq.core.git import Git
from qq.forges import remote
from qq.forges.address import Address


def for_github(where: Address) -> str:
    """Returns the token. Those of GitHub's own service and of an Enterprise Server stay apart."""
    hosted = remote.known_kind(where) == "github"
    if hosted:
        names = ["GH_TOKEN", "GITHUB_TOKEN"]
    else:
        names = ["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"]
    token = None
    if hosted or _meant_for(where, "GH_HOST"):
        token = _from_environment(names)
    token = token or _from_gh(where)
    if not token:
        raise QQError(
            f"No token for GitHub at {where.authority}. Set {names[0]}, or run "
            f"`gh auth login --hostname {where.authority}`."
        )
    return token


def for_gitea(where: Address, git: Git, remote_url: str) -> str:
    """Returns the header for Gitea or Forgejo, from the environment or git's credential helper.

    `remote_url` is the remote as git has it, if that is on this forge: it may name a user.
    """
    if token := gitea_variable(where):
        return f"token {token}"
    found = from_git(git, remote_url or f"{where.site}/{where.owner}/{where.name}.git")
    if not found.get(b"password"):
        raise QQError(
            f"No token for the Gitea or Forgejo at {where.site}. Make one at "
            f"{where.site}/user/settings/applications and set GITEA_TOKEN."
        )
    # Gitea takes a password or a token in this place.
    pair = found[b"username"] + b":" + found[b"password"]
    return f"Basic {b64encode(pair).decode()}"


def gitea_variable(where: Address) -> str | None:
    if not _meant_for(where, "GITEA_HOST"):
        return None
    return _from_environment(["GITEA_TOKEN", "FORGEJO_TOKEN"])


def from_git(git: Git, url: str) -> dict[bytes, bytes]:
    """Returns what git's credential helpers know of `url`, with no prompt."""
    silent = {"GIT_ASKPASS": "", "GCM_INTERACTIVE": "never"}
    query = os.fsencode(f"url={url}\n")
    answer = git.run("credential", "fill", stdin=query, env=silent, check=False, timeout=30)
    found = {}
    for line in answer.stdout.splitlines():
        key, _, value = line.partition(b"=")
        found[key] = value
    return found


def _meant_for(where: Address, variable: str) -> bool:
    """Whether the environment's token is for this host: `variable` names it, or names none."""
    named = os.environ.get(variable, "").strip().lower()
    if not named:
        return True
    if "://" not in named:
        named = f"//{named}"
    return urlsplit(named).netloc == where.authority


def _from_environment(names: list[str]) -> str | None:
    for name in names:
        if token := _checked(os.environ.get(name, ""), name):
            return token
    return None


def _from_gh(where: Address) -> str | None:
    gh = programs.find("gh")
    if not gh:
        return None
    # Left in, a variable that was just passed over would come back from gh.
    env = {name: value for name, value in os.environ.items() if not name.endswith("_TOKEN")}
    command: process.Argv = [gh, "auth", "token", "--hostname", where.authority]
    answer = process.run(command, env=env, check=False, timeout=30)
    if answer.returncode:
        return None
    return _checked(os.fsdecode(answer.stdout), "gh's token")


def _checked(value: str, source: str) -> str:
    token = value.strip()
    if not (token.isascii() and token.isprintable()) or " " in token:
        raise QQError(f"{source} is not a token: it has spaces or unusual characters.")
    return token
