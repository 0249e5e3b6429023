"""Finding the credential for one forge. Each function returns an Authorization header."""

import os
from base64 import b64encode
from urllib.parse import urlsplit

from qq.core import process, programs
from qq.core.errors import QQError
from qq.core.git import Git
from qq.forges.address import Address


def for_github(where: Address, hosted: bool) -> str:
    """`hosted` is GitHub's own service. Its tokens never go to an Enterprise Server."""
    if hosted:
        names = ["GH_TOKEN", "GITHUB_TOKEN"]
        token = _from_environment(names)
    else:
        names = ["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"]
        token = _from_environment(names) if _meant_for(where, "GH_HOST") else None
    if not token and (gh := programs.find("gh")):
        # Left in, a variable that was just passed over would come back from gh.
        env = {name: value for name, value in os.environ.items() if not name.endswith("_TOKEN")}
        ask: process.Argv = [gh, "auth", "token", "--hostname", where.authority]
        said = process.run(ask, env=env, check=False, timeout=30)
        token = None if said.returncode else _checked(os.fsdecode(said.stdout), "gh's token")
    if not token:
        raise QQError(
            f"No token for GitHub at {where.authority}. Set {names[0]}, or run "
            f"`gh auth login --hostname {where.authority}`."
        )
    return f"Bearer {token}"


def for_gitea(where: Address, git: Git, remote_url: str) -> str:
    """`remote_url` is the remote as git has it, if that is on this forge: it may name a user."""
    names = ["GITEA_TOKEN", "FORGEJO_TOKEN"]
    if _meant_for(where, "GITEA_HOST") and (token := _from_environment(names)):
        return f"token {token}"
    url = remote_url or f"{where.site}/{where.owner}/{where.name}.git"
    silent = {"GIT_ASKPASS": "", "GCM_INTERACTIVE": "never"}
    query = os.fsencode(f"url={url}\n")
    said = git.run("credential", "fill", stdin=query, env=silent, check=False, timeout=30).stdout
    found = dict(line.partition(b"=")[::2] for line in said.splitlines())
    if not found.get(b"password"):
        raise QQError(
            f"No token for the Gitea or Forgejo at {where.site}. Make one at "
            f"{where.site}/user/settings/applications and set GITEA_TOKEN."
        )
    # Gitea takes a password or a token in this place.
    return f"Basic {b64encode(found[b'username'] + b':' + found[b'password']).decode()}"


def _meant_for(where: Address, variable: str) -> bool:
    named = os.environ.get(variable, "").strip().lower()
    return (
        not named or urlsplit(named if "://" in named else f"//{named}").netloc == where.authority
    )


def _from_environment(names: list[str]) -> str | None:
    return next(filter(None, (_checked(os.environ.get(name, ""), name) for name in names)), None)


def _checked(value: str, source: str) -> str:
    token = value.strip()
    if not (token.isascii() and token.isprintable()) or " " in token:
        raise QQError(f"{source} is not a token: it has spaces or unusual characters.")
    return token
