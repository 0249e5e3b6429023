"""`qq roles`"""

from typing import Annotated

import typer

from qq.cli import output
from qq.core import config
from qq.core.git import repository
from qq.core.text import format_duration
from qq.dispatch import roles
from qq.sandbox.context import setup_memory

app = output.new_app("List roles, or explain what one may do.\n\nExample: qq roles list")


def _access(role: roles.Role) -> str:
    return "workspace-write" if role.writes else "read-only"


@app.command("list")
def list_roles(as_json: output.Json = False) -> None:
    """List the built-in roles and your own.

    Example: qq roles list
    """
    settings = config.operator_config()
    found = [roles.load(name, settings) for name in sorted(roles.manifests())]
    rows = [(r.name, _access(r), r.agent, format_duration(r.timeout), r.description) for r in found]
    header = ("name", "access", "agent", "timeout", "description")
    if as_json:
        output.json_line({"roles": [dict(zip(header, row, strict=True)) for row in rows]})
    else:
        output.table([[title.upper() for title in header], *rows])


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
    repo = repository.here()
    grants = settings.grants(role.name, repo)
    remembered = setup_memory(repo).hosts if repo else []
    acp = settings.agents.get(role.agent)
    may = {
        "write": ["its run folder", *(["its own worktree"] if role.writes else [])],
        "read": [
            "the system and toolchains", "its checkout and git's objects",
            "qq's guidance and skills", *grants.read, *(acp.read if acp else []),
        ],
        "reach": [
            *(acp.endpoints if acp else ["its model's endpoint"]),
            *("any public host" if host == "*" else host for host in grants.hosts),
            *(f"{host} (used by setup)" for host in remembered),
            *(f"localhost:{port}" for port in grants.ports), *grants.sockets,
        ],
        "env": [
            *(filter(None, [acp.credential, *acp.env]) if acp else ["one provider's credential"]),
            "PATH, locale and toolchain settings", *grants.env,
        ],
    }  # fmt: skip
    facts = {
        "tools": ", ".join(role.tools),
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
    output.fields([*((key, "\n".join(items)) for key, items in may.items()), *facts.items()])
