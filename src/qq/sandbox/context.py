"""A place to run confined commands: one tree, one scratch folder, and what they may reach."""

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from msgspec import Struct

from qq.core import config, files, paths, process
from qq.core.config import Grants
from qq.core.errors import QQError
from qq.core.git import Git
from qq.core.git.repository import Repository
from qq.core.layout import Scratch
from qq.core.programs import real_ancestry, safe_search
from qq.core.stop import Stop
from qq.core.text import SHORTEST_SECRET
from qq.sandbox import (
    denials,
    granted,
    home_links,
    letter_case,
    package_cache,
    setup_memory,
    visible,
)
from qq.sandbox.base import Command, Policy, Sandbox, View
from qq.sandbox.bubblewrap import Bubblewrap
from qq.sandbox.caps.watch import capped
from qq.sandbox.guidance import linked_guidance
from qq.sandbox.ignored import hooks, survey, visits, withheld
from qq.sandbox.ignored.survey import Survey
from qq.sandbox.landstrip import Landstrip
from qq.sandbox.proxy import LOOPBACK, Address, NetworkPolicy, Proxy
from qq.sandbox.records import Denial

# No TERM, as in CI. With "dumb", Node ignores editing keys, and the tests of a prompt fail.
_UNATTENDED = {
    "GIT_EDITOR": "true",
    "GIT_PAGER": "cat",
    "GIT_TERMINAL_PROMPT": "0",
    "npm_config_update_notifier": "false",  # with a fresh home, it would ask and say so each time
}


class ExtraAccess(Struct, frozen=True):
    """What one command gets beyond its context's own grants."""

    read: list[Path] = []
    write: list[Path] = []
    git_folders: dict[Path, Path] = {}
    endpoints: list[Address] = []

    def __add__(self, other: "ExtraAccess") -> "ExtraAccess":
        return ExtraAccess(
            read=self.read + other.read,
            write=self.write + other.write,
            git_folders=self.git_folders | other.git_folders,
            endpoints=self.endpoints + other.endpoints,
        )


@dataclass(frozen=True)
class SandboxContext:
    """Starts confined commands in one tree, all under the same grants."""

    sandbox: Sandbox
    repo: Repository
    tree: Path
    scratch: Path
    writable: bool
    grants: Grants = field(default_factory=Grants)
    stop: Stop = field(default_factory=Stop)
    on_denial: Callable[[Denial], None] = lambda _: None
    # `fill` is for the default branch's own code alone: it reaches any public host. `none` is for
    # qq's own commands, which get the bare tree and an empty home.
    cache: Literal["none", "use", "fill"] = "use"
    # Set where `tree` is a lasting checkout, in which the operator may keep files of their own.
    checkout: Git | None = None
    view: View | None = None
    launcher: tuple[str, ...] = ()  # goes before each command

    @property
    def folders(self) -> Scratch:
        return Scratch(self.scratch)

    @property
    def seen_at(self) -> Path:
        """The path at which commands see `tree`."""
        return self.view.seen_at if self.view and self.cache != "none" else self.tree

    @property
    def has_namespaces(self) -> bool:
        """Whether commands have mounts and a loopback of their own."""
        return isinstance(self.sandbox, Bubblewrap)

    def can_layer(self, lower: Path) -> bool:
        return isinstance(self.sandbox, Bubblewrap) and self.sandbox.can_layer(lower, self.scratch)

    def with_real_paths(self, json_text: bytes) -> bytes:
        """Returns an agent's output with `tree` in place of the path that it is seen at."""
        if self.seen_at == self.tree:
            return json_text
        seen = json.dumps(str(self.seen_at), ensure_ascii=False)[1:-1]
        real = json.dumps(str(self.tree))[1:-1]
        return json_text.replace(os.fsencode(seen), real.encode())

    @cached_property
    def handed_in(self) -> granted.Granted:
        return granted.gather(self.repo, self.grants, self.checkout)

    @property
    def secrets(self) -> list[str]:
        """What is masked in all that qq stores: granted variables, and secrets in granted files."""
        values = granted.variables(self.grants).values()
        long_values = [value for value in values if len(value) >= SHORTEST_SECRET]
        return [*long_values, *self.handed_in.secrets, *self.handed_in.weak_passwords]

    def operators_files(self) -> Survey:
        """Returns the operator's ignored files in the tree. A fresh checkout has none."""
        checkout = self._own_checkout
        if not checkout:
            return Survey()
        readable = map(paths.real, granted.expanded(self.grants.read))
        listed = {path for path in readable if self.tree in path.parents}
        listed |= granted.copied(self.repo, self.tree)
        return survey.take(checkout, listed, writes=self.writable)

    @contextmanager
    def start(self, command: Command, access: ExtraAccess) -> Iterator[process.Child]:
        """Runs `command` confined, for the length of the block. Past a cap, raises at its end."""
        self._refuse_to_expose_qq()
        found = self.operators_files()
        policy, env = self._policy(access)
        ignored = found.hidden + found.foreseen
        policy = replace(policy, hidden=policy.hidden + ignored, ignored=ignored)
        letter_case.refuse_if_ignored(policy)
        if self.cache != "none":
            visible.link_user_sites(paths.real(package_cache.of(self.repo).home))
            command = replace(command, argv=[*self.launcher, *command.argv])
        # The sandbox program itself starts with these, before anything is confined.
        env |= safe_search(granted.variables(self.grants))
        command = replace(command, env=_UNATTENDED | env | dict(command.env))
        command = home_links.added_to(command, policy, granted.expanded(self.grants.read))
        proxy = Proxy(self._network(access), self._connection_denied)
        written = [*policy.write, policy.home, self.scratch]
        if policy.view:
            written += [overlay.writes.root for overlay in policy.view.overlays]
        limits = config.operator_config().limits
        launch = self.sandbox.start(command, policy, proxy)
        try:
            with self._guarding(found, access), proxy, capped(launch, limits, written) as child:
                yield child
        finally:
            if self.cache == "fill":
                setup_memory.remember(self.repo, hosts=map(_host_pattern, list(proxy.reached)))

    def explain_failure(self, output: str, access: ExtraAccess) -> None:
        """Reports each denial that a failed command's output points to."""
        policy, env = self._policy(access)
        ports = self._network(access).ports
        for denial in denials.in_output(output, policy, ports=ports, search=env["PATH"]):
            self.on_denial(denial)
        if survey.REFUSAL.search(output):
            for denial in self.operators_files().denials(output, self.tree, writes=self.writable):
                self.on_denial(denial)

    def _connection_denied(self, address: Address) -> None:
        self.on_denial(denials.of_connection(address))

    @property
    def _own_checkout(self) -> Git | None:
        """The checkout, unless this context has been moved to another tree."""
        if self.checkout and self.checkout.tree == self.tree:
            return self.checkout
        return None

    @contextmanager
    def _guarding(self, found: Survey, access: ExtraAccess) -> Iterator[None]:
        """Keeps the operator's files out of commits, and a writer's hooks out of the worktree."""
        found.keep_out_of_git(access.git_folders)
        checkout = self._own_checkout
        with ExitStack() as guards:
            if checkout and self.writable:
                # After a command whose qq was killed.
                withheld.put_back(checkout)
                hooks.put_back(checkout)
                guards.enter_context(visits.visit(checkout, found.owned))
                if self.cache == "use":  # else it runs no code of a delegate's
                    guards.enter_context(hooks.kept_as_they_are(checkout, found.hidden))
                    if isinstance(self.sandbox, Landstrip):
                        guards.enter_context(withheld.nested_key_files(checkout, found.hidden))
            yield

    def _refuse_to_expose_qq(self) -> None:
        """Refuses to let a writer change the code, roles or config that qq goes on loading."""
        if not self.writable:
            return
        for own in (paths.INSTALL, Path(sys.prefix), paths.config_dir()):
            if self.tree in real_ancestry(own):
                raise QQError(
                    f"qq itself runs from {own}, which a writer here could change. "
                    "Use a qq and a config from outside this worktree."
                )

    def _policy(self, access: ExtraAccess) -> tuple[Policy, dict[str, str]]:
        """What a command may read and write, and the variables that find its toolchains."""
        checkouts = self.repo.checkout_roots()
        toolchains, env = visible.toolchains(checkouts)
        read = [*visible.system(), *toolchains, *granted.expanded(self.grants.read), *access.read]
        read += [paths.INSTALL / "AGENTS.md", paths.INSTALL / "skills"]
        if guidance := linked_guidance(self.repo):
            read.append(guidance)
        write = list(access.write)
        if self.writable:
            write.append(self.tree)
        else:
            read.append(self.tree)
        template = None
        view = None
        if self.cache != "none":
            template = package_cache.of(self.repo).home
            view = self.view
        policy = Policy(
            home=files.private_dir(self.folders.home),
            home_template=template,
            view=view,
            tmp=files.private_dir(self.folders.tmp),
            read=read,
            write=write,
            hidden=[*visible.private(), *checkouts, self.repo.common],
            git_folders=access.git_folders,
            sockets=granted.expanded(self.grants.sockets),
        )
        return policy, env

    def _network(self, access: ExtraAccess) -> NetworkPolicy:
        named = list(self.grants.hosts)
        ports = list(self.grants.ports)
        for host, port in access.endpoints:
            if host in LOOPBACK:
                ports.append(port)
            else:
                named.append(f"{host}:{port}")
        public = ["*"] if self.cache == "fill" else setup_memory.load(self.repo).hosts
        return NetworkPolicy(named=named, public=public, ports=ports)


def _host_pattern(address: Address) -> str:
    host, port = address
    return host if port == 443 else f"{host}:{port}"
