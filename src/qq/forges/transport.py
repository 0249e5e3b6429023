"""Git's traffic with a remote. Where git has no login, the forge's token stands in."""

import os
from contextlib import suppress
from typing import NamedTuple

from qq.core import files
from qq.core.errors import QQError
from qq.core.git.repository import Repository
from qq.forges import address, connect, remote, tokens
from qq.forges.base import Forge

# The token reaches git through the environment, so it is in no argument and no file.
_HELPER = """!f() { printf 'username=x-access-token\\npassword=%s\\n' "$QQ_FORGE_TOKEN"; }; f"""
_NO_LOGIN = "terminal prompts disabled"  # git's words when it would have to ask for one


class _Login(NamedTuple):
    site: str
    token: str


def fetch(repo: Repository, *also: str) -> None:
    """Updates the remote's copy of the default branch, and of the patterns in `also`."""
    if not repo.remote:
        return
    wanted = {repo.upstream or repo.remote: [repo.default_branch]}
    for name in also:
        wanted.setdefault(repo.remote, []).append(name)
    flags = ("--quiet", "--no-tags", "--prune", "--no-prune-tags", "--no-write-fetch-head")
    # Two fetches of one ref would trip over each other's lock.
    with files.lock(repo.state.lock("fetch")):
        for source, names in wanted.items():
            # As a pattern, a branch that the remote does not have yet is no error.
            specs = [f"+refs/heads/{name}*:refs/remotes/{source}/{name}*" for name in names]
            _read(repo, source, "fetch", *flags, "--", source, *specs)


def fetch_pull_request(repo: Repository, number: int) -> None:
    """Downloads a pull request's last commit, if the forge still has it."""
    source = repo.upstream or ""
    flags = ("--quiet", "--no-tags", "--no-write-fetch-head")
    with suppress(QQError):
        _read(repo, source, "fetch", *flags, "--", source, f"refs/pull/{number}/head")


def tips(repo: Repository, *branches: str) -> dict[str, str]:
    """Returns the tip of each of `branches` that the remote has now. It fetches nothing."""
    source = repo.remote or ""
    names = {f"refs/heads/{branch}": branch for branch in branches}
    found = {}
    for line in _read(repo, source, "ls-remote", "--", source, *names).splitlines():
        tip, _, ref = line.partition("\t")
        if ref in names:
            found[names[ref]] = tip
    return found


def write(repo: Repository, forge: Forge, *args: str, timeout: float = 600) -> None:
    """Runs a git command that writes to the remote."""
    login = _token_login(repo, forge, repo.remote or "", "--push")
    _run(repo, args, login, timeout)


def _read(repo: Repository, source: str, *args: str) -> str:
    """The token is looked for only once git has asked: a public remote needs none."""
    try:
        return _run(repo, args, None, timeout=300)
    except QQError as error:
        forge = connect(repo) if _NO_LOGIN in str(error) else None
        login = forge and _token_login(repo, forge, source)
        if not login:
            raise
    return _run(repo, args, login, timeout=300)


def _run(repo: Repository, args: tuple[str, ...], login: _Login | None, timeout: float) -> str:
    settings = {}
    env = {}
    if login:
        # The empty value drops the operator's helpers, which would store the token.
        settings = {"credential.helper": "", f"credential.{login.site}.helper": _HELPER}
        env = {"QQ_FORGE_TOKEN": login.token}
    finished = repo.remote_git.run(*args, settings=settings, env=env, timeout=timeout)
    return os.fsdecode(finished.stdout)


def _token_login(repo: Repository, forge: Forge, name: str, *url_flags: str) -> _Login | None:
    """Returns the token, if the remote `name` is on the forge over HTTP and git has no login."""
    where = remote.locate(repo, name)
    if not where or where.over_ssh:
        return None
    url = repo.git.text("remote", "get-url", *url_flags, "--", name)
    if address.parse(url) != where or tokens.from_git(repo.git, url).get(b"password"):
        return None
    token = tokens.for_github(where) if forge.name == "github" else tokens.gitea_variable(where)
    return _Login(where.site, token) if token else None
