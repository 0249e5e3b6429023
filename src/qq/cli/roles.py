"""`qq roles`"""

from typing import Annotated

import typer

from qq.cli import output
from qq.core import config
from qq.core.git import repository
from qq.core.git.repository import Repository
from qq.core.text import format_duration
from qq.dispatch import roles
from qq.sandbox import setup_memory

app = output.new_app("List roles, or explain what one may do.\n\nExample: qq roles list")
_NOT_RELAYED = "no relay: the agent holds the real key, which its bash commands cannot read"


def _access(role: roles.Role) -> str:
    return "workspace-write" if role.writes else "read-only"


@app.command("list")
def list_roles(as_json: output.Json = False) -> None:
    """List the built-in roles and your own.

    Example: qq roles list
    """
    settings = config.operator_config()
    rows = [_summary(roles.load(name, settings)) for name in sorted(roles.manifests())]
    if as_json:
        output.json_line({"roles": rows})
    else:
        header = list(map(str.upper, rows[0]))
        output.table([header, *(list(row.values()) for row in rows)])


def _summary(role: roles.Role) -> dict[str, str]:
    return {
        "name": role.name,
        "access": _access(role),
        "agent": role.agent,
        "timeout": format_duration(role.timeout),
        "description": role.description,
    }


@app.command()
def explain(
    name: Annotated[str, typer.Argument(metavar="ROLE", help="See `qq roles list`.")],
    as_json: output.Json = False,
) -> None:
    """Show what a role may write, read and reach in this repository.

    Example: qq roles explain implementer
    """
    settings = config.operator_config()
    role = roles.load(name, settings)
    may = _permissions(role, settings, repository.here())
    facts = {
        "tools": ", ".join(role.tools),
        "mcp": ", ".join(role.mcp_servers),
        "agent": role.agent,
        "model": ", ".join(role.models) or "the agent's default",
        "service_tier": role.service_tier,
        "timeout": format_duration(role.timeout),
        "manifest": str(role.manifest),
    }
    if as_json:
        output.json_line({"name": role.name, "access": _access(role), **may, **facts})
        return
    output.say(f"{role.name} ({_access(role)}): {role.description}")
    rows = [(verb, "\n".join(items)) for verb, items in may.items()]
    output.fields([*rows, *facts.items()])


def _permissions(
    role: roles.Role, settings: config.OperatorConfig, repo: Repository | None
) -> dict[str, list[str]]:
    """Returns what a role may write, read and reach, and the variables that it is given."""
    grants = settings.grants(role.name, repo)
    write = ["its run folder"]
    if role.writes:
        write.append("its own worktree")
    read = [
        "the system and toolchains",
        "its checkout and git's objects",
        "qq's guidance and skills",
        *grants.read,
    ]
    reach = ["its model, through qq's relay"]
    env = ["a placeholder; the model's credential stays outside"]
    if acp := settings.agents.get(role.agent):
        read += acp.read
        if not acp.relay:
            reach = []
            env = [f"{acp.credential} ({_NOT_RELAYED})"] if acp.credential else []
        reach += acp.endpoints
        env += acp.env
    env += ["PATH, locale and toolchain settings", *grants.env]
    for host in grants.hosts:
        reach.append("any public host" if host == "*" else host)
    if repo:
        reach += [f"{host} (used by setup)" for host in setup_memory.load(repo).hosts]
    reach += [f"localhost:{port}" for port in grants.ports]
    reach += grants.sockets
    return {"write": write, "read": read, "reach": reach, "env": env}
