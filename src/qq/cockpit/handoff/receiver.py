"""The Pi that receives a handoff: how it is started, and how qq knows that it has taken over."""

import os
import re
from pathlib import Path

from qq.cockpit.terminals import presence, processes
from qq.cockpit.terminals.presence import Presence
from qq.cockpit.terminals.processes import Process
from qq.core.errors import QQError
from qq.core.git.repository import Repository
from qq.core.stop import Stop
from qq.core.text import one_line
from qq.models import pi_models

_GUIDES = ("AGENTS.override.md", "AGENTS.md", "CLAUDE.md")


def flags(repo: Repository, tree: Path) -> list[str | Path]:
    """Returns the flags with which Pi loads nothing from `tree`.

    The receiver is not confined, and a delegate could have written anything there.
    """
    found: list[str | Path] = ["--no-approve", "--no-context-files"]
    # An MCP server started with `npx` or `python -m` would look in the tree first.
    found.append("--no-mcp")
    # Pi's look for package updates runs npm in the tree, under the tree's `.npmrc`.
    found.append("--offline")
    # Even a project that is not approved may say where sessions go.
    found += ["--session-dir", _session_folder(tree)]
    for guide in _trusted_guides(repo):
        found += ["--append-system-prompt", guide]
    return found


def _session_folder(tree: Path) -> str | Path:
    """Returns the operator's choice of folder, or else Pi's usual one for `tree`."""
    if chosen := os.environ.get("PI_CODING_AGENT_SESSION_DIR"):
        return chosen
    name = re.sub(r"[/:]", "-", str(tree).removeprefix("/"))
    return pi_models.agent_folder().absolute() / "sessions" / f"--{name}--"


def _trusted_guides(repo: Repository) -> list[Path]:
    """Returns the guidance that Pi would load from its own folder and the primary checkout."""
    agent_folder = pi_models.agent_folder().absolute()
    guides = [
        _first_file(agent_folder, ("APPEND_SYSTEM.md",)),
        _first_file(agent_folder, _GUIDES),
        _first_file(repo.primary, _GUIDES),
    ]
    return list(filter(None, guides))


def _first_file(folder: Path, names: tuple[str, ...]) -> Path | None:
    for name in names:
        if (folder / name).is_file():
            return folder / name
    return None


def await_first_reply(process: Process | None, log: Path, stop: Stop) -> None:
    """Waits until the receiver's model answers. One that cannot has taken nothing over."""
    while process and process.alive:
        if said := _presence_below(process):
            if said.answered:
                return
            if said.status == "done" or (said.error and said.status == "idle"):
                raise QQError(one_line(said.error, 400) or "Its model said nothing.")
        stop.sleep(0.05)
    complaint = one_line(log.read_text(errors="replace"), 600)
    raise QQError(f"It exited: {complaint or 'with no message.'}")


def _presence_below(process: Process) -> Presence | None:
    if agent := processes.agents_by_ancestor().get(process.pid):
        return presence.of(agent)
    return None
