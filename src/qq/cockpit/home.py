"""A repository's project home: a space with a shell and the accountable Pi in it."""

import itertools
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from msgspec import Struct

from qq.cockpit import terminals
from qq.cockpit.terminals import agents, presence
from qq.cockpit.terminals.base import Pane, Terminal
from qq.cockpit.terminals.processes import Process
from qq.core import files, paths, programs
from qq.core.errors import QQError
from qq.core.git import repository
from qq.core.git.repository import Repository
from qq.core.git.worktrees import slug

# A pane inherits from the terminal's server. These follow the caller, and none is a secret.
_CARRIED = re.compile(
    r"PATH|XDG_(CONFIG|DATA|STATE|CACHE)_HOME|QQ_(HOME|\w+_BIN)"
    r"|PI_(CODING_AGENT_DIR|CODING_AGENT_SESSION_DIR|OFFLINE|SKIP_VERSION_CHECK)"
)
_LOG_ERRORS = 'exec "$@" 2>>"$0"'
_HOLD_ON_ERROR = '"$@" || { printf "\\nPi failed. Enter closes this tab. "; read -r _; }'


class Opened(Struct):
    name: str
    space: str
    created: bool
    started: str | None  # the pane of a Pi that was started


def find(repo: Repository, panes: list[Pane]) -> Pane | None:
    """A pane of the home. A space restored after a restart has lost its tag, but not its name."""
    tagged = (pane for pane in panes if pane.home == repo.id)
    name = re.compile(rf"{_name(repo)}(-\d+)?")
    named = (p for p in panes if not p.home and name.fullmatch(p.space_name) and _within(repo, p))
    return next(itertools.chain(tagged, named), None)


def _name(repo: Repository) -> str:
    return slug(repo.name, 24) or "home"


def _within(repo: Repository, pane: Pane) -> bool:
    return any(Path(pane.folder).is_relative_to(root) for root in repo.checkout_roots())


def free_name(wanted: str, taken: Iterable[str]) -> str:
    used, numbered = set(taken), (f"{wanted}-{number}" for number in itertools.count(2))
    return next(name for name in itertools.chain([wanted], numbered) if name not in used)


def pi_command(
    arguments: Iterable[str | Path] = (), variables: Mapping[str, str] = {}, log: Path | None = None
) -> list[str]:
    """The pinned Pi, for a pane. Its errors go to `log`, or else keep the pane open."""
    from qq.models import pi_install, pi_models

    carried = {k: v for k, v in programs.safe_search(os.environ).items() if _CARRIED.fullmatch(k)}
    carried["XDG_STATE_HOME"] = str(paths.state_dir().parent)
    carried["PI_CODING_AGENT_DIR"] = str(pi_models.agent_folder().absolute())
    shell = ["/bin/sh", "-c", _LOG_ERRORS if log else _HOLD_ON_ERROR, str(log or "sh")]
    settings = [f"{name}={value}" for name, value in (carried | dict(variables)).items()]
    pi = [*pi_install.command()[0], "--extension", presence.EXTENSION, *arguments]
    return ["/usr/bin/env", *settings, *shell, *map(str, pi)]


def open_home(terminal: Terminal, repo: Repository) -> Opened:
    """Makes whatever is missing, and focuses the home."""
    repo.register()
    with files.lock(repo.state.lock("home")):
        panes = terminal.panes()
        found = find(repo, panes)
        name = found.space_name if found else free_name(_name(repo), (p.space_name for p in panes))
        # A Pi that is still starting shows only as a pane with the home's name.
        staffed = found and any((p.name, p.space) == (_name(repo), found.space) for p in panes)
        argv = None if found and (staffed or accountable(repo, panes)) else pi_command()
        space = found.space if found else terminal.open_space(name, repo.primary, repo.id)
        started = terminal.open_tab(space, _name(repo), repo.primary, argv) if argv else None
    if started:
        terminal.focus(started)
    else:
        terminal.focus_space(space)
    return Opened(name, space, not found, started)


def accountable(repo: Repository, panes: list[Pane]) -> list[agents.Agent]:
    """The repository's Pis, newest first: after a handoff, the receiver leads."""
    own = agents.among([pane for pane in panes if _within(repo, pane)])
    born = {agent.name: (Process.of(agent.pid) or Process(0, 0)).born for agent in own}
    return sorted((a for a in own if a.kind == "pi"), key=lambda a: born[a.name], reverse=True)


def jump(terminal: Terminal, repo: Repository) -> agents.Agent | None:
    """Focuses the accountable agent; from one of several, the next."""
    panes = terminal.panes()
    if not (ring := accountable(repo, panes)):
        return None
    here = terminals.here(terminal, panes)
    after = next((at + 1 for at, agent in enumerate(ring) if agent.pane == here), 0)
    agent = ring[after % len(ring)]
    terminal.focus(agent.pane.id)
    agents.seen(agent)
    return agent


def repository_here(terminal: Terminal) -> Repository:
    """For a key binding, whose own folder says nothing: the pane's repository, else its home's."""
    pane = terminals.here(terminal, terminal.panes())
    try:
        return repository.locate(Path(pane.folder))[0]
    except (QQError, OSError):
        if known := [repo for repo in repository.known() if repo.id == pane.home]:
            return known[0]
        raise QQError(f"{pane.folder} is not in a git repository.") from None


def focused_worktree() -> Path | None:
    try:
        terminal = terminals.connect()
        folder = next((pane.folder for pane in terminal.panes() if pane.focused), None)
        return repository.locate(Path(folder))[1].tree if folder else None
    except (QQError, OSError):
        return None
