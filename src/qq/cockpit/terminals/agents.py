"""The agents in a terminal's panes: their names, messages to them, and who needs the operator."""

from collections import Counter

from msgspec import Struct

from qq.cockpit import terminals
from qq.cockpit.terminals import presence, processes
from qq.cockpit.terminals.base import Pane, Status, Terminal
from qq.cockpit.terminals.presence import Presence
from qq.core.errors import QQError, suggestion
from qq.core.git.worktrees import slug
from qq.core.text import printable

LONGEST_MESSAGE = 100_000


class Agent(Struct):
    name: str
    kind: str
    status: Status
    pane: Pane
    pid: int
    presence: Presence | None


def among(panes: list[Pane]) -> list[Agent]:
    """Returns the agents in these panes, each with a name of its own."""
    by_ancestor = processes.agents_by_ancestor()
    agents = []
    for pane in panes:
        if pane.pid and pane.pid in by_ancestor:
            process = by_ancestor[pane.pid]
            agent = _agent(pane, kind=pane.agent or process.name(), pid=process.pid)
            agent.presence = presence.of(process)
            agent.status = _status(pane, agent.presence)
            agents.append(agent)
        elif pane.agent:
            agents.append(_agent(pane, kind=pane.agent, pid=0))
    uses = Counter(agent.name for agent in agents)
    for agent in agents:
        if uses[agent.name] > 1:
            agent.name += f"-{slug(agent.pane.id)}"
    return agents


def _agent(pane: Pane, *, kind: str, pid: int) -> Agent:
    name = slug(pane.name) or slug(f"{kind} {pane.id}")
    return Agent(name=name, kind=kind, status=pane.status, pane=pane, pid=pid, presence=None)


def _status(pane: Pane, reported: Presence | None) -> Status:
    """Returns the terminal's status or Pi's own, whichever knows more.

    herdr knows what the operator has looked at, and Pi knows when it asks a question.
    """
    terminal_knows = pane.agent and pane.status != "unknown"
    if reported and (reported.status == "blocked" or not terminal_knows):
        return reported.status
    return pane.status


def message(terminal: Terminal, name: str, text: str) -> Agent:
    """Sends a signed message to the agent with that name or pane, and returns the agent."""
    if not text.strip():
        raise QQError("The message is empty.")
    if len(text) > LONGEST_MESSAGE:
        raise QQError(f"The message is over {LONGEST_MESSAGE:,} characters. Send a file's path.")
    agents = among(terminal.panes())
    agent = _named(name, agents)
    # With the sender in front, a leading `/` or `!` is no command to the agent.
    signed = f"Message from {_sender(terminal, agents)}: {printable(text).strip()}"
    if agent.presence:
        presence.send(agent.pid, signed)
    elif agent.status == "blocked":
        raise QQError(f"{agent.name} is asking the operator something, and this would answer it.")
    elif agent.pid and not processes.reads_keys(agent.pid):
        raise QQError(f"{agent.name} is not at an interactive prompt, so it takes no messages.")
    else:
        terminal.submit(agent.pane.id, signed)
    return agent


def _named(name: str, agents: list[Agent]) -> Agent:
    for agent in agents:
        if name.lower() == agent.name or name == agent.pane.id:
            return agent
    names = [agent.name for agent in agents]
    raise QQError(f"No agent is named '{name}'. {suggestion(name, names)}")


def _sender(terminal: Terminal, agents: list[Agent]) -> str:
    caller = terminal.caller()
    for agent in agents:
        if agent.pane.id == caller:
            return f"agent {agent.name}"
    return "the operator's shell"


def attend(terminal: Terminal) -> Agent | None:
    """Pulls in the agent that has waited longest: one with a question before one that is done."""
    panes = terminal.panes()
    here = terminals.current_pane(terminal, panes)
    waiting = []
    for agent in among(panes):
        if agent.pane == here:
            mark_seen(agent)
        elif agent.status in ("blocked", "done"):
            waiting.append(agent)
    if not waiting:
        return None
    agent = min(waiting, key=_place_in_queue)
    if agent.pane.tab == here.tab:
        terminal.focus(agent.pane.id)
    else:
        terminal.focus(terminal.pull(agent.pane.id, here))
    mark_seen(agent)
    return agent


def _place_in_queue(agent: Agent) -> tuple[bool, float]:
    waiting_since = agent.presence.since if agent.presence else 0
    return agent.status == "done", waiting_since


def mark_seen(agent: Agent) -> None:
    """Records that the operator has been shown the agent as it is now."""
    if agent.presence:
        presence.mark_seen(agent.pid, agent.presence)
