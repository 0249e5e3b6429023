"""The operator's config, and the `qq.yaml` on a repository's default branch."""

import os
from functools import cache
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from qq.core import documents, files, paths
from qq.core.errors import QQError, suggestion
from qq.core.git import Git
from qq.core.git.repository import Repository
from qq.core.text import SIZE, parse_duration

GATE_FILE = "qq.yaml"


def _matching(pattern: str, what: str) -> Meta:
    """Constrains text to `pattern`. `what` ends the error "'VALUE' is not ..."."""
    return Meta(pattern=pattern, description=what)


_HOST = r"(\*\.)?[\w.-]+(:\d{1,5})?"
Port = Annotated[int, Meta(ge=1, le=65535)]
Host = Annotated[str, _matching(rf"^(\*|{_HOST})$", "a host: name, name:port, *.domain or *")]
Endpoint = Annotated[str, _matching(rf"^{_HOST}$", "a host: name, name:port or *.domain")]
InHome = Annotated[str, _matching(r"^~(/\.?[\w-][\w. -]*)+/?$", "a folder under ~/")]
InCheckout = Annotated[str, _matching(r"^(?!\.+(/|$))[\w.-]+(/[\w.-]+)*/?$", "a relative path")]
Glob = Annotated[
    str, _matching(r"^(?![/~]|[./]*$|.*([^/]\*\*|\*\*[^/]))", "a pattern inside the repository")
]
Variable = Annotated[str, _matching(r"^[A-Za-z_]\w*$", "a variable's name")]
AgentName = Annotated[
    str, _matching(r"^(?!(pi|codex|claude)$)[a-z][a-z0-9_-]*$", "a new agent's name, in lower case")
]
ServerName = Annotated[
    str, _matching(r"^(?!qq$)[a-z][a-z0-9]{0,19}$", "up to 20 small letters and digits, but not qq")
]
BranchPrefix = Annotated[
    str, _matching(r"^(\w[\w-]*/)+$", "words that each end in /, like bot/qq/")
]
HostPath = Annotated[str, _matching(r"^(/|~/|~$)", "a path from / or ~/")]
Size = Annotated[str, _matching(f"^auto$|{SIZE}", "a size such as 512MB or 8GB, or auto")]
# Outside quotes, a shell takes a no-break space for part of a word, and nobody can see why.
ShellCommand = Annotated[
    str, _matching(r"^(?![^'\"#]*\xa0)\s*\S", "a command: it is empty, or has a no-break space")
]
_AT_MOST_20 = Meta(max_length=20)  # each is started, or sent to, in turn


class Grants(Struct, forbid_unknown_fields=True, kw_only=True):
    """What the operator adds to a sandbox."""

    hosts: list[Host] = []
    ports: list[Port] = []
    sockets: list[HostPath] = []
    env: list[str] = []
    read: list[HostPath] = []


class McpServer(Struct, forbid_unknown_fields=True):
    """An MCP server on stdio, which runs in its role's sandbox."""

    command: Annotated[list[ShellCommand], Meta(min_length=1)]
    env: dict[Variable, str] = {}


class RoleSettings(Grants):
    """Settings for one role."""

    agent: str | None = None
    model: list[str] = []
    access: Literal["read-only", "workspace-write"] | None = None
    mcp: Annotated[dict[ServerName, McpServer], _AT_MOST_20] = {}


class RepositorySettings(Grants):
    """Settings for one repository, keyed by the path of its primary checkout."""

    copy: list[Glob] = []
    keep_branches: list[str] = []
    forge: Literal["auto", "github", "gitea", "none"] = "auto"
    forge_url: str | None = None
    ignore_checks: list[str] = []
    trusted_reviewers: list[str] = []


class DeliverySettings(Struct, forbid_unknown_fields=True):
    """How `qq deliver` works."""

    attempts: Annotated[int, Meta(ge=1, le=100)] = 5
    reviewers: Annotated[list[str], Meta(min_length=1)] = field(
        default_factory=lambda: ["reviewer"]
    )
    ci_grace: str = "1m"
    ci_timeout: str = "1h"
    look_every: str = "1m"


class Limits(Struct, forbid_unknown_fields=True):
    """What one confined command may use. A size of `auto` depends on the machine."""

    memory: Size = "auto"
    processes: Annotated[int, Meta(ge=16, le=10_000_000)] = 8192
    disk: Size = "auto"


class AcpAgent(Struct, forbid_unknown_fields=True):
    """An agent program that speaks the Agent Client Protocol on stdio."""

    command: Annotated[list[ShellCommand], Meta(min_length=1)]
    sessions: InHome
    loads: list[InCheckout]
    relay: str | None = None
    endpoints: list[Endpoint] = []
    credential: Variable | None = None
    read: list[HostPath] = []
    env: dict[Variable, str] = {}
    needs_bubblewrap: bool = False


class OperatorConfig(Struct, forbid_unknown_fields=True):
    """The operator's own settings: the only place that can widen a sandbox."""

    sandbox: Literal["auto", "bubblewrap", "landstrip"] = "auto"
    delivery: DeliverySettings = field(default_factory=DeliverySettings)
    notify: Annotated[list[str], _AT_MOST_20] = []
    limits: Limits = field(default_factory=Limits)
    agents: dict[AgentName, AcpAgent] = {}
    roles: dict[str, RoleSettings] = {}
    repositories: dict[HostPath, RepositorySettings] = {}

    def role(self, name: str) -> RoleSettings:
        return self.roles.get(name) or RoleSettings()

    def repository(self, repo: Repository) -> RepositorySettings:
        for path, settings in self.repositories.items():
            if repo.is_at(paths.real(Path(path).expanduser())):
                return settings
        return RepositorySettings()

    def grants(self, role: str, repo: Repository | None) -> Grants:
        """Returns what the role and the repository are granted between them."""
        sources: list[Grants] = [self.role(role)]
        if repo:
            sources.append(self.repository(repo))
        granted = Grants()
        for source in sources:
            for key in Grants.__struct_fields__:
                getattr(granted, key).extend(getattr(source, key))
        return granted


class Package(Struct, forbid_unknown_fields=True):
    """One part of a monorepo. Its commands run in its own folder, where `junit` starts too."""

    path: str
    checks: list[ShellCommand] = []
    depends_on: list[str] = []
    install: list[ShellCommand] = []
    setup: list[ShellCommand] = []
    junit: list[Glob] = []


class Service(Struct, forbid_unknown_fields=True):
    """A server that runs beside each check and delegate. It is up once `ready` passes."""

    run: ShellCommand
    ready: ShellCommand | None = None


class Conventions(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """How the team wants its branches, commits and pull requests."""

    branch_prefix: BranchPrefix = "qq/"
    conventional_commits: bool = False
    sign_off: bool = False
    signed: bool = False
    draft: bool = False
    labels: list[str] = []
    reviewers: list[str] = []
    template: InCheckout | None = None


class Gate(Struct, forbid_unknown_fields=True):
    """A repository's qq.yaml: how to set a checkout up, and what green means."""

    install: list[ShellCommand] = []
    setup: list[ShellCommand] = []
    services: Annotated[dict[str, Service], _AT_MOST_20] = {}
    checks: list[ShellCommand] = []
    junit: list[Glob] = []
    ignore: list[Glob] = []
    timeout: str | None = None
    packages: dict[str, Package] = {}
    conventions: Conventions = field(default_factory=Conventions)


def operator_file() -> Path:
    return paths.config_dir() / "config.yaml"


def operator_config() -> OperatorConfig:
    """The operator's config, read once, so that all of a command goes by the same settings."""
    return _load(operator_file())


def reload() -> None:
    """Has the next `operator_config` read the file again: for a server, at each request."""
    _load.cache_clear()


@cache
def _load(path: Path) -> OperatorConfig:
    if not path.exists():
        return OperatorConfig()
    parsed = documents.parse_yaml(files.read_text(path), path)
    found = documents.convert(parsed, OperatorConfig, path)
    for key in ("ci_grace", "ci_timeout", "look_every"):
        _require_duration(getattr(found.delivery, key), f"{path}: delivery: {key}")
    return found


def _require_duration(text: str, source: str) -> None:
    try:
        parse_duration(text)
    except QQError as error:
        raise QQError(f"{source}: {error}") from None


def gate_commit(repo: Repository, tip: str) -> str:
    """Returns whichever has the newer qq.yaml: the default branch's `tip`, or the remote's."""
    remote = repo.remote_tip(repo.default_branch)
    if not remote or repo.git.is_ancestor(remote, tip):
        return tip
    fork = repo.git.merge_base(tip, remote)
    earlier = repo.git.file(fork, GATE_FILE) if fork else None
    ours = repo.git.file(tip, GATE_FILE)
    if repo.git.file(remote, GATE_FILE) in (earlier, ours):
        return tip
    if ours == earlier:
        return remote
    raise QQError(
        f"{GATE_FILE} has changed on {repo.default_branch} both here and on {repo.upstream}. "
        "Pull, so that the two are merged."
    )


def gate(repo: Repository) -> Gate:
    """Returns the default branch's qq.yaml, so that a change cannot loosen its own gate."""
    source = f"{GATE_FILE} on {repo.default_branch}"
    tip = gate_commit(repo, repo.default_tip())
    content = repo.git.file(tip, GATE_FILE)
    if content is None:
        if (repo.primary / GATE_FILE).exists():
            raise QQError(
                f"{GATE_FILE} is not committed on {repo.default_branch}, so its checks would not "
                "run. Commit it there first."
            )
        return Gate()
    found = parse_gate(files.decode_text(content, source), source)
    require_packages(found, source, git=repo.git, commit=tip)
    return found


def require_packages(gate: Gate, source: str, *, git: Git, commit: str) -> None:
    """Refuses a mistyped path, which would own no file and leave its dependents unchecked."""
    if not gate.packages:
        return
    queries = "".join(f"{commit}:{package.path}\n" for package in gate.packages.values())
    answers = git.text("cat-file", "--batch-check", stdin=os.fsencode(queries)).split("\n")
    for name, package in gate.packages.items():
        if package.path != "." and f"{commit}:{package.path} missing" in answers:
            raise QQError(f"{source}: the path of {name}, '{package.path}', is not on that branch.")


def parse_gate(text: str, source: str) -> Gate:
    """Returns the gate that `text` declares. Errors name `source`."""
    found = documents.convert(documents.parse_yaml(text, source), Gate, source)
    if found.timeout:
        _require_duration(found.timeout, f"{source}: timeout")
    for name, package in found.packages.items():
        package.path = os.path.normpath(package.path.replace("\\", "/"))
        for other in package.depends_on:
            if other not in found.packages:
                hint = suggestion(other, found.packages)
                raise QQError(f"{source}: {name} depends on the unknown '{other}'. {hint}")
    return found
