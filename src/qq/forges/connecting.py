"""Making the client for a repository's forge. HTTP is slow to import, so that waits till needed."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from qq.core import config
from qq.core.errors import Outcome, QQError
from qq.core.git.repository import Repository
from qq.core.stop import Stop
from qq.forges import address, remote, tokens
from qq.forges.address import Address
from qq.forges.base import Forge

Note = Callable[[str], None]
_TEMPORARY_REFUSALS = {407, 408, 429}  # these say nothing of what the host is


def connect(repo: Repository, stop: Stop | None = None, note: Note | None = None) -> Forge | None:
    """Returns the remote's forge, or None if qq knows none there. `note` hears of long waits."""
    kind = config.operator_config().repository(repo).forge
    if kind == "none":
        return None
    if where := remote.locate(repo):
        return _Site(where, stop, note).forge(repo)
    if kind != "auto":
        raise QQError(f"forge is {kind}, but no remote names a host, an owner and a repository.")
    return None


def connect_to(
    where: Address, repo: Repository | None, *, stop: Stop | None = None, note: Note | None = None
) -> Forge | None:
    """Returns the forge at a pasted address, refusing one that would draw a token to a new host."""
    site = _Site(where, stop, note)
    if remote.known_kind(where) == "github":
        return site.github(config.RepositorySettings())
    if repo and (home := remote.locate(repo)) and home.site == where.site:
        return site.forge(repo)
    raise QQError(
        f"{where.site} is not this folder's forge, so qq sends it no token. "
        "Run this in a clone from there."
    )


@dataclass(frozen=True)
class _Site:
    where: Address
    stop: Stop | None
    note: Note | None

    def forge(self, repo: Repository) -> Forge | None:
        settings = config.operator_config().repository(repo)
        kind: str = settings.forge
        if kind == "auto":
            kind = remote.known_kind(self.where) or self._probe()
        fork = self._fork(repo)
        if kind == "github":
            return self.github(settings, fork)
        if kind == "gitea":
            return self._gitea(repo, settings, fork)
        return None

    def _fork(self, repo: Repository) -> Address | None:
        if not repo.is_fork:
            return None
        fork = remote.locate(repo, repo.remote)
        if not fork or fork.host != self.where.host:
            raise QQError(
                f"{repo.remote} and {repo.upstream} are not on one forge. Unset qq.upstream."
            )
        return fork

    def github(self, settings: config.RepositorySettings, fork: Address | None = None) -> Forge:
        authorization = f"Bearer {tokens.for_github(self.where)}"
        from qq.core.http import Client
        from qq.forges.github import HEADERS, GitHub

        if remote.known_kind(self.where) == "github":
            root = f"https://api.{self.where.host}"
            version = ""
        else:
            root = f"{self.where.site}/api"
            version = "/v3"
        headers = HEADERS | {"Authorization": authorization}
        api = Client(root, headers, stop=self.stop, note=self.note)
        return GitHub(api, self.where, version, settings=settings, fork=fork)

    def _gitea(
        self, repo: Repository, settings: config.RepositorySettings, fork: Address | None
    ) -> Forge:
        remote_url = remote.configured_url(repo, repo.upstream)
        if address.parse(remote_url) != self.where:
            remote_url = ""
        headers = {"Authorization": tokens.for_gitea(self.where, repo.git, remote_url)}
        from qq.core.http import Client
        from qq.forges.gitea import Gitea

        api = Client(f"{self.where.site}/api", headers, stop=self.stop, note=self.note)
        return Gitea(api, self.where, "/v1", settings=settings, fork=fork)

    def _probe(self) -> str:
        """Asks the host which forge it is, without any token."""
        from qq.core.http import Client, HttpError

        site = self.where.site
        api = Client(f"{site}/api", stop=self.stop, retries=2)
        answers = set(range(400, 500)) - _TEMPORARY_REFUSALS
        try:
            reply = api.request("GET", "/v1/version", allow=answers)
            with suppress(HttpError):
                body = reply.parse(dict[str, object])
                # The second is the answer of a Gitea that shows nothing before signing in.
                if "version" in body or "Only signed in user" in str(body.get("message")):
                    return "gitea"
            reply = api.request("GET", "/v3/meta", allow=answers)
        except HttpError as error:
            raise QQError(
                f"Cannot tell which forge {site} is. {str(error).rstrip('.')}. If it is "
                f"elsewhere, or there is none, set forge_url or `forge: none` for this repository "
                f"in {config.operator_file()}.",
                Outcome.FAILED,
            ) from None
        if "x-github-enterprise-version" in reply.headers:
            return "github"
        return "none"
