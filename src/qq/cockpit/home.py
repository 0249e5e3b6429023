"""A repository's project home: a space with a shell and the accountable Pi in it."""

import itertools
import os
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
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
_PASSED_TO_PANES = re.compile(
    r"PATH|XDG_(CONFIG|DATA|STATE|CACHE)_HOME|QQ_(HOME|\w+_BIN)"
    r"|PI_(CODING_AGENT_DIR|CODING_AGENT_SESSION_DIR|OFFLINE|SKIP_VERSION_CHECK)"
)
_LOG_ERRORS = 'exec "$@" 2>>"$0"'
_HOLD_ON_ERROR = '"$@" || { printf "\\nPi failed. Enter closes this tab. "; read -r _; }'


class Opened(Struct):
    """A home, and what opening it took."""

    name: str
    space: str
    created: bool = False
    started: str | None = None  # the pane of a Pi that was started


def find(repo: Repository, panes: list[Pane]) -> Pane | None:
    """Returns a pane of the repository's home, if it is open."""
    for pane in panes:
        if pane.home == repo.id:
            return pane
    # A space restored after a restart has lost its tag, but not its name.
    name = re.compile(rf"{_name(repo)}(-\d+)?")
    for pane in panes:
        if not pane.home and name.fullmatch(pane.space_name) and _is_inside(pane, repo):
            return pane
    return None


def _name(repo: Repository) -> str:
    return slug(repo.name, 24) or "home"


def _is_inside(pane: Pane, repo: Repository) -> bool:
    return any(map(Path(pane.folder).is_relative_to, repo.checkout_roots()))


def free_name(wanted: str, taken: Collection[str]) -> str:
    """Returns `wanted`, with a number after it if it is taken."""
    name = wanted
    number = 1
    while name in taken:
        number += 1
        name = f"{wanted}-{number}"
    return name


def pi_command(
    arguments: Iterable[str | Path] = (), variables: Mapping[str, str] = {}, log: Path | None = None
) -> list[str]:
    """Returns the argv of the pinned Pi, for a pane. Its errors go to `log`, or stay on screen."""
    from qq.models import pi_install

    settings = _pane_environment() | dict(variables)
    assignments = [f"{name}={value}" for name, value in settings.items()]
    if log:
        shell = ["/bin/sh", "-c", _LOG_ERRORS, str(log)]
    else:
        shell = ["/bin/sh", "-c", _HOLD_ON_ERROR, "sh"]
    pi = [*pi_install.command()[0], "--extension", presence.EXTENSION, *arguments]
    return ["/usr/bin/env", *assignments, *shell, *map(str, pi)]


def _pane_environment() -> dict[str, str]:
    from qq.models import pi_models

    env = {}
    for name, value in programs.safe_search(os.environ).items():
        if _PASSED_TO_PANES.fullmatch(name):
            env[name] = value
    env["XDG_STATE_HOME"] = str(paths.state_dir().parent)
    env["PI_CODING_AGENT_DIR"] = str(pi_models.agent_folder().absolute())
    return env


def open_home(terminal: Terminal, repo: Repository) -> Opened:
    """Opens the home and starts its Pi, where either is missing, and focuses it."""
    repo.register()
    with files.lock(repo.state.lock("home")):
        panes = terminal.panes()
        if found := find(repo, panes):
            opened = Opened(found.space_name, found.space)
            if not _has_pi(repo, found.space, panes):
                opened.started = terminal.open_tab(
                    found.space, name=_name(repo), folder=repo.primary, argv=pi_command()
                )
        else:
            pi = pi_command()  # first, so that a Pi that cannot be installed leaves no space
            name = free_name(_name(repo), {pane.space_name for pane in panes})
            space = terminal.open_space(name, repo.primary, repo.id)
            started = terminal.open_tab(space, name=_name(repo), folder=repo.primary, argv=pi)
            opened = Opened(name, space, created=True, started=started)
    if opened.started:
        terminal.focus(opened.started)
    else:
        terminal.focus_space(opened.space)
    return opened


def _has_pi(repo: Repository, space: str, panes: list[Pane]) -> bool:
    for pane in panes:
        # A Pi that is still starting shows only as a pane with the home's name.
        if pane.space == space and pane.name == _name(repo):
            return True
    return bool(accountable(repo, panes))


def accountable(repo: Repository, panes: list[Pane]) -> list[agents.Agent]:
    """Returns the repository's Pis, newest first: after a handoff, the receiver leads."""
    inside = [pane for pane in panes if _is_inside(pane, repo)]
    pis = [agent for agent in agents.among(inside) if agent.kind == "pi"]
    return sorted(pis, key=_start_time, reverse=True)


def _start_time(agent: agents.Agent) -> float:
    if process := Process.of(agent.pid):
        return process.born
    return 0


def jump(terminal: Terminal, repo: Repository) -> agents.Agent | None:
    """Focuses the accountable agent, and returns it. From one of several, it goes to the next."""
    panes = terminal.panes()
    pis = accountable(repo, panes)
    if not pis:
        return None
    here = terminals.current_pane(terminal, panes)
    target = pis[0]
    for agent, following in itertools.pairwise(pis):
        if agent.pane == here:
            target = following
    terminal.focus(target.pane.id)
    agents.mark_seen(target)
    return target


def repository_here(terminal: Terminal) -> Repository:
    """Returns the current pane's repository, else its home's: a key binding has no folder."""
    pane = terminals.current_pane(terminal, terminal.panes())
    with suppress(QQError, OSError):
        return repository.locate(Path(pane.folder))[0]
    for repo in repository.known():
        if repo.id == pane.home:
            return repo
    raise QQError(f"{pane.folder} is not in a git repository.")


def focused_worktree() -> Path | None:
    """Returns the checkout that the focused pane is in, if any."""
    with suppress(QQError, OSError):
        for pane in terminals.connect().panes():
            if pane.focused and pane.folder:
                return repository.locate(Path(pane.folder))[1].tree
    return None
