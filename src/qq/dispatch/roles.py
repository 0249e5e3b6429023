"""Roles: a manifest for the prompt and limits, and a policy for what may be written."""

import re
from pathlib import Path
from typing import Literal

import msgspec

from qq.core import documents, files, paths
from qq.core.config import McpServer, OperatorConfig, operator_config
from qq.core.errors import QQError, suggestion
from qq.core.text import parse_duration
from qq.observe.spans import Phase

_WRITING_TOOLS = {"write", "edit"}
_TOOLS = {"read", "bash", "grep", "find", "ls", *_WRITING_TOOLS}
_PHASES: dict[str, Phase] = {"reviewer": "review"}


class Manifest(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    description: str
    tools: list[str]
    timeout: str
    agent: str = "pi"
    model: list[str] = []
    service_tier: Literal["default", "priority"] = "default"
    skills: list[str] = []


class Role(msgspec.Struct):
    name: str
    description: str
    writes: bool
    tools: list[str]
    timeout: float
    agent: str
    models: list[str]
    service_tier: str
    skills: list[Path]
    mcp_servers: dict[str, McpServer]
    prompt: str
    manifest: Path

    @property
    def phase(self) -> Phase:
        return _PHASES.get(self.name, "implementation" if self.writes else "research")


def manifests() -> dict[str, Path]:
    """Each role's manifest, by name. The operator's own replaces a built-in one."""
    found = {}
    built_in = paths.INSTALL / "delegation" / "manifests" / "agents"
    for folder in (built_in, paths.config_dir() / "roles"):
        for path in sorted(folder.glob("[!.]*.[mM][dD]")):
            found[path.stem.lower()] = path
    return found


def load(name: str, config: OperatorConfig) -> Role:
    """Returns a role as its manifest, its policy and the operator's settings make it."""
    name = name.lower()
    path = _find_manifest(name, config)
    front, prompt = documents.split_front_matter(files.read_text(path), path)
    manifest = documents.convert(front, Manifest, path)
    if manifest.name.lower() != name:
        raise QQError(f"{path} is named '{manifest.name}' inside. Make the two names the same.")
    settings = config.role(name)
    policies = msgspec.json.decode((paths.INSTALL / "delegation/policies/roles.json").read_bytes())
    writes = (settings.access or policies.get(name)) == "workspace-write"
    agent = (settings.agent or manifest.agent).lower()
    models = settings.model
    if not models and agent == manifest.agent.lower():  # they were chosen for that agent
        models = manifest.model
    try:
        return Role(
            name=name,
            description=manifest.description,
            writes=writes,
            tools=_tools(manifest, name, writes),
            timeout=parse_duration(manifest.timeout),
            agent=agent,
            models=models,
            service_tier=manifest.service_tier,
            skills=list(map(_skill, manifest.skills)),
            mcp_servers=settings.mcp,
            prompt=prompt.strip(),
            manifest=path,
        )
    except QQError as error:
        raise QQError(f"{path}: {error}") from None


def require_read_only(name: str, command: str) -> None:
    """Refuses `command` if the operator's config lets its role write."""
    if load(name, operator_config()).writes:
        raise QQError(f"`{command}` must only read, but your config lets {name} write. Undo that.")


def _find_manifest(name: str, config: OperatorConfig) -> Path:
    known = manifests()
    if name not in known:
        raise QQError(f"Unknown role '{name}'. {suggestion(name, known)}")
    for configured in config.roles:
        if configured not in known:
            hint = suggestion(configured, known)
            raise QQError(f"config.yaml: unknown role '{configured}'. {hint}")
    return known[name]


def _tools(manifest: Manifest, name: str, writes: bool) -> list[str]:
    tools = re.findall(r"[^\s,]+", " ".join(manifest.tools).lower())
    for tool in tools:
        if tool not in _TOOLS:
            raise QQError(f"unknown tool '{tool}'. {suggestion(tool, _TOOLS)}")
    if not writes and _WRITING_TOOLS & set(tools):
        raise QQError(
            "a read-only role cannot have `write` or `edit`. Remove them, or set "
            f"`roles.{name}.access: workspace-write` in your config."
        )
    return tools


def _skill(name: str) -> Path:
    known = {}
    for folder in (paths.INSTALL / "skills", paths.config_dir() / "skills"):
        for page in folder.glob("*/SKILL.md"):
            known[page.parent.name] = page.parent
    if name not in known:
        raise QQError(f"unknown skill '{name}'. {suggestion(name, known)}")
    return known[name]
