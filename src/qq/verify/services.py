"""Starting the gate's `services` inside the sandbox of a check or a delegate."""

import shlex
from pathlib import Path

from qq.core import programs
from qq.core.config import Service
from qq.core.errors import QQError
from qq.sandbox.context import SandboxContext

_START = Path(__file__).with_name("start-service.sh")


def launcher(services: dict[str, Service], *, required: bool) -> tuple[str, ...]:
    """Returns the words that go before a command, to have the services up when it starts.

    Unless they are `required`, it starts even if one fails: a delegate may have to repair that.
    """
    if not services:
        return ()
    lines = [_START.read_text()]
    on_failure = "exit 1" if required else "true"
    for number, (name, service) in enumerate(services.items()):
        words = [str(number), name, service.run, service.ready or "true"]
        lines.append(f"start_service {shlex.join(words)} || {on_failure}")
    lines.append('exec "$@"')
    return (str(programs.require("bash")), "-c", "\n".join(lines), "services")


def require_network(services: dict[str, Service], context: SandboxContext) -> None:
    """Refuses a sandbox in which a service would have no loopback of its own."""
    if services and not context.has_namespaces:
        raise QQError(
            f"The `services` in qq.yaml need bubblewrap, not {context.sandbox.name}. "
            "Install bubblewrap, or run them yourself and grant their `ports` in your config."
        )
