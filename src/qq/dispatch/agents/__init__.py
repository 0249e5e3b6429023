"""The agent programs that qq can run."""

from importlib import import_module

from qq.core import config
from qq.core.errors import QQError, suggestion
from qq.dispatch.agents import mcp_servers
from qq.dispatch.agents.base import Agent
from qq.dispatch.roles import Role

BUILT_IN = ("pi", "codex", "claude")


def connect(role: Role, agent: str | None = None, model: str | None = None) -> Agent:
    """Returns the role's agent, ready to launch. It may run a key command or install a pin."""
    name = (agent or role.agent).lower()
    if not model and role.models:
        model = role.models[0]
    mcp_servers.access(role)  # refuses before a worktree is made
    if name in BUILT_IN:
        module = import_module(f"{__name__}.{name}")
        built: Agent = getattr(module, name.title())(role, model)
        return built
    settings = config.operator_config()
    if name not in settings.agents:
        raise QQError(f"Unknown agent '{name}'. {suggestion(name, [*BUILT_IN, *settings.agents])}")
    from qq.dispatch.agents.acp import Acp

    return Acp(name, settings, role=role, model=model)
