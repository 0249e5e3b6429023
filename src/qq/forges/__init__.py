"""Choosing a repository's forge from its remote."""

import os
from collections.abc import Callable
from contextlib import suppress

from qq.core import config, process, programs
from qq.core.errors import Outcome, QQError
from qq.core.git.repository import Repository
from qq.core.stop import Stop
from qq.forges import address, tokens
from qq.forges.address import Address
from qq.forges.base import Forge

Note = Callable[[str], None]
# Hosts that need no probe.
_KNOWN = {
    "github.com": "github", "codeberg.org": "gitea", "gitea.com": "gitea", "gitlab.com": "none",
    "bitbucket.org": "none", "git.sr.ht": "none", "dev.azure.com": "none",
    "ssh.dev.azure.com": "none",
}  # fmt: skip
_OTHER_NAMES = {"ssh.github.com": "github.com", "www.github.com": "github.com"}


def connect(repo: Repository, stop: Stop | None = None, note: Note | None = None) -> Forge | None:
    """None when the remote is on no forge that qq speaks to. `note` hears of long waits."""
    kind = config.operator_config().repository(repo).forge
    if kind == "none":
        return None
    if where := locate(repo):
        return _connect(repo, where, stop, note)
    if kind != "auto":
        raise QQError(f"forge is {kind}, but no remote names a host, an owner and a repository.")
    return None


def connect_to(
    where: Address, repo: Repository | None, stop: Stop | None = None, note: Note | None = None
) -> Forge | None:
    """For an address that was pasted in, which must not be able to draw a token to a new host."""
    if _known(where) == "github":
        return _github(where, stop, note)
    if repo and (home := locate(repo)) and home.site == where.site:
        return _connect(repo, where, stop, note)
    raise QQError(
        f"{where.site} is not this folder's forge, so qq sends it no token. "
        "Run this in a clone from there."
    )


def locate(repo: Repository) -> Address | None:
    """Where the repository is on the web, found without the network."""
    url = _configured_url(repo)
    where = address.parse(url)
    if url and (not where or (where.over_ssh and "." not in where.host)):  # an insteadOf shorthand?
        where = address.parse(repo.git.text("ls-remote", "--get-url", "--", repo.remote or ""))
    if not where:
        return None
    if site := config.operator_config().repository(repo).forge_url:
        return where.at(site)
    host = where.host
    if where.over_ssh and not _known(where) and host not in _OTHER_NAMES:
        real = _ssh_host_name(host)
        # A full name in the remote is the better guess: ssh may reach it by a bare IP address.
        if "." not in host or real in _KNOWN or real in _OTHER_NAMES:
            host = real
    host = _OTHER_NAMES.get(host, host)
    return where if host == where.host else where.at(f"https://{host}")


def _connect(
    repo: Repository, where: Address, stop: Stop | None, note: Note | None
) -> Forge | None:
    kind: str = config.operator_config().repository(repo).forge
    if kind == "auto":
        kind = _known(where) or _probe(where, stop)
    if kind != "gitea":
        return _github(where, stop, note) if kind == "github" else None
    url = _configured_url(repo)
    authorization = tokens.for_gitea(where, repo.git, url if address.parse(url) == where else "")
    from qq.core.http import Client
    from qq.forges.gitea import Gitea

    api = Client(f"{where.site}/api", {"Authorization": authorization}, stop, note)
    return Gitea(api, where, "/v1")


def _github(where: Address, stop: Stop | None, note: Note | None) -> Forge:
    hosted = _known(where) == "github"
    authorization = tokens.for_github(where, hosted)
    from qq.core.http import Client
    from qq.forges.github import HEADERS, GitHub

    root, version = (f"https://api.{where.host}", "") if hosted else (f"{where.site}/api", "/v3")
    api = Client(root, HEADERS | {"Authorization": authorization}, stop, note)
    return GitHub(api, where, version)


def _configured_url(repo: Repository) -> str:
    """The first, which git fetches from. Later ones are mirrors to push to."""
    if not repo.remote:
        return ""
    return repo.git.fields("config", "-z", "--get-all", f"remote.{repo.remote}.url")[0]


def _ssh_host_name(alias: str) -> str:
    if ssh := programs.find("ssh"):
        said = process.run([ssh, "-G", "--", alias], check=False, timeout=10).stdout
        for line in os.fsdecode(said).splitlines():
            if line.startswith("hostname ") and ":" not in line:
                return line.removeprefix("hostname ").lower()
    return alias


def _known(where: Address) -> str | None:
    return "github" if where.host.endswith(".ghe.com") else _KNOWN.get(where.host)


def _probe(where: Address, stop: Stop | None) -> str:
    """Asks the host what it is, without any token."""
    from qq.core.http import Client, HttpError

    api = Client(f"{where.site}/api", stop=stop, retries=2)
    answers = [status for status in range(400, 500) if status not in (407, 408, 429)]
    try:
        reply = api.request("GET", "/v1/version", allow=answers)
        with suppress(HttpError):
            said = reply.parse(dict[str, object])
            # The second is the answer of a Gitea that shows nothing before signing in.
            if "version" in said or "Only signed in user" in str(said.get("message")):
                return "gitea"
        reply = api.request("GET", "/v3/meta", allow=answers)
    except HttpError as error:
        raise QQError(
            f"Cannot tell which forge {where.site} is. {str(error).rstrip('.')}. If it is "
            f"elsewhere, or there is none, set forge_url or `forge: none` for this repository in "
            f"{config.operator_file()}.",
            Outcome.FAILED,
        ) from None
    return "github" if "x-github-enterprise-version" in reply.headers else "none"
