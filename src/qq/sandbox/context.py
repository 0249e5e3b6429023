"""A place to run confined commands: one tree, one scratch folder, and what they may reach."""

import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from qq.core import files, paths, process
from qq.core.config import Grants
from qq.core.errors import QQError
from qq.core.git.repository import Repository
from qq.core.programs import real_ancestry, safe_search
from qq.core.stop import Stop
from qq.sandbox import denials, visible
from qq.sandbox.base import Command, Policy, Sandbox
from qq.sandbox.landstrip import Landstrip, unshare_links
from qq.sandbox.proxy import LOOPBACK, Address, NetworkPolicy, Proxy
from qq.sandbox.records import Denial

_CREDENTIAL = re.compile(r"(?i)token|key|secret|passw|credential")
_UNATTENDED = {"GIT_EDITOR": "true", "GIT_PAGER": "cat", "GIT_TERMINAL_PROMPT": "0", "TERM": "dumb"}


class SetupMemory(files.Record):
    """What `setup` did on the default branch's own code."""

    hosts: list[str] = []
    commands: list[str] = []


def setup_memory(repo: Repository) -> SetupMemory:
    path = repo.state.setup_memory
    return files.load(path, SetupMemory) if path.exists() else SetupMemory()


def remember(repo: Repository, hosts: Sequence[str] = (), commands: Sequence[str] = ()) -> None:
    with files.lock(repo.state.lock("setup")):
        known = setup_memory(repo)
        merged = SetupMemory(sorted({*known.hosts, *hosts}), sorted({*known.commands, *commands}))
        files.save(repo.state.setup_memory, merged, spare=True)


def shared_home(repo: Repository) -> Path:
    """The home folder of the default branch's `setup`, and so every package manager's cache."""
    return paths.cache_dir() / "homes" / repo.state.name


def guidance(repo: Repository) -> Path | None:
    """Where the primary checkout's AGENTS.md symlink points, if that is outside it.

    Only a file of that same name counts: a link must not be a way to read any other.
    """
    link = repo.primary / "AGENTS.md"
    if not (link.is_symlink() and link.is_file() and paths.real(link).name == link.name):
        return None
    target = Path(os.path.normpath(repo.primary / link.readlink()))
    return None if target.is_relative_to(repo.primary) else target


@dataclass(frozen=True)
class ExtraAccess:
    """What one command gets beyond its cell's own grants."""

    read: list[Path] = field(default_factory=list)
    write: list[Path] = field(default_factory=list)
    git_folders: dict[Path, Path] = field(default_factory=dict)
    endpoints: list[Address] = field(default_factory=list)

    def __add__(self, other: "ExtraAccess") -> "ExtraAccess":
        return ExtraAccess(
            self.read + other.read,
            self.write + other.write,
            self.git_folders | other.git_folders,
            self.endpoints + other.endpoints,
        )


@dataclass(frozen=True)
class SandboxContext:
    sandbox: Sandbox
    repo: Repository
    tree: Path
    scratch: Path
    writable: bool
    grants: Grants = field(default_factory=Grants)
    stop: Stop = field(default_factory=Stop)
    on_denial: Callable[[Denial], None] = lambda _: None
    # `fill` is for the default branch's own code alone: it writes the shared package cache and
    # reaches any public host. `use` sees that cache through a private layer.
    cache: Literal["none", "use", "fill"] = "use"

    @property
    def secrets(self) -> list[str]:
        return [os.environ[name] for name in self.grants.env if name in os.environ]

    @property
    def credentials(self) -> list[str]:
        """Granted values that may never be committed. Others, such as a URL, honestly can be."""
        named = (name for name in self.grants.env if _CREDENTIAL.search(name))
        return [os.environ[name] for name in named if name in os.environ]

    @contextmanager
    def start(self, command: Command, extra: ExtraAccess) -> Iterator[process.Child]:
        self._refuse_to_expose_qq()
        policy, env = self._policy(extra)
        if self.cache != "none":
            visible.lend_user_sites(paths.real(shared_home(self.repo)))
        # The sandbox program itself starts with these, before anything is confined.
        env |= safe_search({key: os.environ[key] for key in self.grants.env if key in os.environ})
        command = replace(command, env=_UNATTENDED | env | dict(command.env))
        proxy = Proxy(self._reach(extra), lambda to: self.on_denial(denials.of_connection(to)))
        try:
            with proxy, self.sandbox.start(command, policy, proxy) as child:
                yield child
        finally:
            if self.cache == "fill":
                used = (host if port == 443 else f"{host}:{port}" for host, port in proxy.reached)
                remember(self.repo, hosts=list(used))
                if isinstance(self.sandbox, Landstrip):
                    unshare_links(policy.home)

    def explain_failure(self, output: str, extra: ExtraAccess) -> None:
        policy, env = self._policy(extra)
        for denial in denials.in_output(output, policy, self._reach(extra).ports, env["PATH"]):
            self.on_denial(denial)

    def drop_cache(self) -> None:
        """Removes the private layer over the package cache, which can be large."""
        for name in ("home", "home-overlay"):
            files.remove_tree(self.scratch / name)

    def _refuse_to_expose_qq(self) -> None:
        """qq goes on loading its code, roles and config, unconfined, while a delegate works."""
        for own in (paths.INSTALL, Path(sys.prefix), paths.config_dir()) if self.writable else ():
            if self.tree in real_ancestry(own):
                raise QQError(
                    f"qq itself runs from {own}, which a writer here could change. "
                    "Use a qq and a config from outside this worktree."
                )

    def _policy(self, extra: ExtraAccess) -> tuple[Policy, dict[str, str]]:
        checkouts = self.repo.checkout_roots()
        tools, env = visible.toolchains(checkouts)
        method = [paths.INSTALL / "AGENTS.md", paths.INSTALL / "skills", guidance(self.repo)]
        granted = [Path(path).expanduser() for path in self.grants.read]
        shared = files.private_dir(shared_home(self.repo)) if self.cache != "none" else None
        policy = Policy(
            home=shared if shared and self.cache == "fill" else self._own("home"),
            home_template=shared if self.cache == "use" else None,
            tmp=self._own("tmp"),
            read=[
                *visible.system(), *tools, *filter(None, method), *granted, *extra.read,
                *([] if self.writable else [self.tree]),
            ],
            write=[*extra.write, *([self.tree] if self.writable else [])],
            hidden=[*visible.private(), *checkouts, self.repo.common],
            git_folders=extra.git_folders,
            sockets=[Path(path).expanduser() for path in self.grants.sockets],
        )  # fmt: skip
        return policy, env

    def _own(self, name: str) -> Path:
        return files.private_dir(self.scratch / name)

    def _reach(self, extra: ExtraAccess) -> NetworkPolicy:
        remote = [f"{host}:{port}" for host, port in extra.endpoints if host not in LOOPBACK]
        local = [port for host, port in extra.endpoints if host in LOOPBACK]
        public = ["*"] if self.cache == "fill" else setup_memory(self.repo).hosts
        return NetworkPolicy([*self.grants.hosts, *remote], public, [*self.grants.ports, *local])
