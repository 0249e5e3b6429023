"""The agent programs that qq can run."""

from collections.abc import Callable

from qq.core.errors import QQError, suggestion
from qq.dispatch.agents.base import Agent
from qq.dispatch.agents.pi import Pi
from qq.dispatch.roles import Role

AGENTS: dict[str, Callable[[Role, str | None], Agent]] = {"pi": Pi}


def connect(role: Role, agent: str | None = None, model: str | None = None) -> Agent:
    name = (agent or role.agent).lower()
    if name not in AGENTS:
        raise QQError(f"Unknown agent '{name}'. {suggestion(name, AGENTS)}")
    return AGENTS[name](role, model or next(iter(role.models), None))
