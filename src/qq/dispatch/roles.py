"""Roles: a manifest for the prompt and limits, and a policy for what may be written."""

import re
from pathlib import Path
from typing import Literal

import msgspec

from qq.core import documents, files, paths
from qq.core.config import OperatorConfig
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
    prompt: str
    manifest: Path

    @property
    def phase(self) -> Phase:
        return _PHASES.get(self.name, "implementation" if self.writes else "research")


def manifests() -> dict[str, Path]:
    """By name. The operator's own come last, so they can replace a built-in one."""
    folders = (paths.INSTALL / "delegation" / "manifests" / "agents", paths.config_dir() / "roles")
    found = (path for folder in folders for path in sorted(folder.glob("[!.]*.[mM][dD]")))
    return {path.stem.lower(): path for path in found}


def load(name: str, config: OperatorConfig) -> Role:
    known, name = manifests(), name.lower()
    if name not in known:
        raise QQError(f"Unknown role '{name}'. {suggestion(name, known)}")
    if stray := [other for other in config.roles if other not in known]:
        raise QQError(f"config.yaml: unknown role '{stray[0]}'. {suggestion(stray[0], known)}")
    path, settings = known[name], config.role(name)
    front, prompt = documents.split_front_matter(files.read_text(path), path)
    manifest = documents.convert(front, Manifest, path)
    if manifest.name.lower() != name:
        raise QQError(f"{path} is named '{manifest.name}' inside. Make the two names the same.")
    policies = msgspec.json.decode((paths.INSTALL / "delegation/policies/roles.json").read_bytes())
    writes = (settings.access or policies.get(name)) == "workspace-write"
    try:
        tools, timeout = _tools(manifest, name, writes), parse_duration(manifest.timeout)
        skills = [_skill(skill) for skill in manifest.skills]
    except QQError as error:
        raise QQError(f"{path}: {error}") from None
    agent = (settings.agent or manifest.agent).lower()
    # A manifest's models were chosen for its own agent.
    models = settings.model or (manifest.model if agent == manifest.agent.lower() else [])
    return Role(
        name, manifest.description, writes, tools, timeout, agent,
        models, manifest.service_tier, skills, prompt.strip(), path,
    )  # fmt: skip


def _tools(manifest: Manifest, name: str, writes: bool) -> list[str]:
    tools = re.findall(r"[^\s,]+", " ".join(manifest.tools).lower())
    if unknown := [tool for tool in tools if tool not in _TOOLS]:
        raise QQError(f"unknown tool '{unknown[0]}'. {suggestion(unknown[0], _TOOLS)}")
    if not writes and _WRITING_TOOLS & set(tools):
        raise QQError(
            "a read-only role cannot have `write` or `edit`. Remove them, or set "
            f"`roles.{name}.access: workspace-write` in your config."
        )
    return tools


def _skill(name: str) -> Path:
    folders = (paths.INSTALL / "skills", paths.config_dir() / "skills")
    known = {p.parent.name: p.parent for folder in folders for p in folder.glob("*/SKILL.md")}
    if name not in known:
        raise QQError(f"unknown skill '{name}'. {suggestion(name, known)}")
    return known[name]
