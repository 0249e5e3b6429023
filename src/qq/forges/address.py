"""Where a repository lives on the web, read from a git remote or a pull request's address."""

import re
from dataclasses import dataclass, replace
from urllib.parse import quote, unquote, urlsplit

from qq.core.errors import QQError

_SCP_LIKE = re.compile(r"([^/]*@)?(\[[^/\]]+\]|[^/:@]+):(?!:)(.*)")
_SSH = ("ssh", "git+ssh", "ssh+git", "git")
_PORTS = {"http": 80, "https": 443}
_HOST = re.compile(r"[\w:][\w.:-]*")
_PAGE = r"(https?://[^?#]+)/{kind}/([0-9]{{1,9}})(?:[/?#].*)?"


@dataclass(frozen=True)
class Address:
    """A repository on a forge. It holds no credentials, so any part of it may be printed."""

    site: str  # the forge's front page, which may have a port and a sub-path
    owner: str
    name: str
    over_ssh: bool = False  # then `site` is a guess: https, on the same host

    @property
    def host(self) -> str:
        return urlsplit(self.site).hostname or ""

    @property
    def authority(self) -> str:
        return urlsplit(self.site).netloc

    @property
    def api_path(self) -> str:
        return f"/repos/{quote(self.owner, safe='')}/{quote(self.name, safe='')}"

    def is_same_repository(self, other: "Address") -> bool:
        return (self.host, self.api_path.lower()) == (other.host, other.api_path.lower())

    def at(self, site: str) -> "Address":
        """Returns the same repository on the forge whose front page is `site`."""
        moved = parse(f"{site.strip().rstrip('/')}/owner/name")
        if not moved or moved.over_ssh:
            raise QQError("forge_url must be a forge's front page, like https://git.example.com.")
        return replace(self, site=moved.site, over_ssh=False)


def parse(url: str) -> Address | None:
    """Returns a remote's address; None for a local path, a helper, or no owner and name."""
    if "://" not in url and (short := _SCP_LIKE.fullmatch(url)):
        url = f"ssh://{short[2]}/{short[3]}"
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        return None
    if "@" in parts.path + parts.query + parts.fragment:  # a password with a bare / ? or # in it
        return None
    host = parts.hostname or ""
    folders = list(filter(None, parts.path.split("/")))
    over_ssh = parts.scheme in _SSH
    if not _HOST.fullmatch(host) or len(folders) < 2 or not (over_ssh or parts.scheme in _PORTS):
        return None
    *prefix, owner, name = folders
    if ":" in host:
        host = f"[{host}]"
    if over_ssh:
        site = f"https://{host}"
    else:
        if port not in (None, _PORTS[parts.scheme]):
            host += f":{port}"
        site = "/".join([f"{parts.scheme}://{host}", *prefix])
    return Address(site, unquote(owner), unquote(name).removesuffix(".git"), over_ssh=over_ssh)


def pull_request(url: str) -> tuple[Address, int] | None:
    """Returns the repository and the number in the address of a pull request's page."""
    return _numbered_page(url, "pulls?")


def issue(url: str) -> tuple[Address, int] | None:
    """Returns the repository and the number in the address of an issue's page."""
    return _numbered_page(url, "issues")


def _numbered_page(url: str, kind: str) -> tuple[Address, int] | None:
    found = re.fullmatch(_PAGE.format(kind=kind), url, re.IGNORECASE)
    if found and (where := parse(found[1])):
        return where, int(found[2])
    return None
