"""Where a repository's remote is on the web, and which forge a well-known host runs."""

import os

from qq.core import config, process, programs
from qq.core.git.repository import Repository
from qq.forges import address
from qq.forges.address import Address

_KNOWN_HOSTS = {
    "github.com": "github",
    "codeberg.org": "gitea",
    "gitea.com": "gitea",
    "gitlab.com": "none",
    "bitbucket.org": "none",
    "git.sr.ht": "none",
    "dev.azure.com": "none",
    "ssh.dev.azure.com": "none",
}
_OTHER_NAMES = {"ssh.github.com": "github.com", "www.github.com": "github.com"}


def known_kind(where: Address) -> str | None:
    """Returns the kind of forge on a host that needs no probe."""
    if where.host.endswith(".ghe.com"):
        return "github"
    return _KNOWN_HOSTS.get(where.host)


def locate(repo: Repository, name: str | None = None) -> Address | None:
    """Returns where a remote, by default the upstream, is on the web. It uses no network."""
    name = name or repo.upstream
    url = configured_url(repo, name)
    if not url:
        return None
    where = address.parse(url)
    if not where or (where.over_ssh and "." not in where.host):  # it may be an insteadOf shorthand
        where = address.parse(repo.git.text("ls-remote", "--get-url", "--", name or ""))
    if not where:
        return None
    if site := config.operator_config().repository(repo).forge_url:
        return where.at(site)
    host = _web_host(where)
    if host == where.host:
        return where
    return where.at(f"https://{host}")


def configured_url(repo: Repository, name: str | None) -> str:
    """Returns the remote's first URL, which git fetches from. Later ones are mirrors to push to."""
    if not name:
        return ""
    return repo.git.fields("config", "-z", "--get-all", f"remote.{name}.url")[0]


def _web_host(where: Address) -> str:
    """Returns the host that serves the forge's pages, seeing through an ssh alias."""
    host = where.host
    if where.over_ssh and not known_kind(where) and host not in _OTHER_NAMES:
        real = _ssh_host_name(host)
        # A full name in the remote is the better guess: ssh may reach it by a bare IP address.
        if "." not in host or real in _KNOWN_HOSTS or real in _OTHER_NAMES:
            host = real
    return _OTHER_NAMES.get(host, host)


def _ssh_host_name(alias: str) -> str:
    if ssh := programs.find("ssh"):
        settings = process.run([ssh, "-G", "--", alias], check=False, timeout=10).stdout
        for line in os.fsdecode(settings).splitlines():
            if line.startswith("hostname ") and ":" not in line:
                return line.removeprefix("hostname ").lower()
    return alias
