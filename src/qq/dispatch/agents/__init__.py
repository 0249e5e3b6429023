"""The agent programs that qq can run."""

from importlib import import_module

from qq.core import config
from qq.core.errors import QQError, suggestion
from qq.dispatch.agents.base import Agent
from qq.dispatch.roles import Role

BUILT_IN = ("pi", "codex", "claude")


def connect(role: Role, agent: str | None = None, model: str | None = None) -> Agent:
    name, model = (agent or role.agent).lower(), model or next(iter(role.models), None)
    if name in BUILT_IN:
        built: Agent = getattr(import_module(f"{__name__}.{name}"), name.title())(role, model)
        return built
    settings = config.operator_config()
    if name not in settings.agents:
        raise QQError(f"Unknown agent '{name}'. {suggestion(name, [*BUILT_IN, *settings.agents])}")
    from qq.dispatch.agents.acp import Acp

    return Acp(name, settings, role, model)
