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
    found, below = [], processes.agents_by_ancestor()
    for pane in panes:
        process = below.get(pane.pid) if pane.pid else None
        if kind := pane.agent or (process and process.name()):
            said = presence.of(process) if process else None
            # herdr knows what the operator has looked at, and Pi knows when it asks a question.
            known = pane.agent and pane.status != "unknown"
            own = said and (said.status == "blocked" or not known)
            status = said.status if said and own else pane.status
            name = slug(pane.name) or slug(f"{kind} {pane.id}")
            found.append(Agent(name, kind, status, pane, process.pid if process else 0, said))
    uses = Counter(agent.name for agent in found)
    for agent in found:
        if uses[agent.name] > 1:
            agent.name += f"-{slug(agent.pane.id)}"
    return found


def message(terminal: Terminal, name: str, text: str) -> Agent:
    if not text.strip():
        raise QQError("The message is empty.")
    if len(text) > LONGEST_MESSAGE:
        raise QQError(f"The message is over {LONGEST_MESSAGE:,} characters. Send a file's path.")
    agents, caller = among(terminal.panes()), terminal.caller()
    agent = next((a for a in agents if name.lower() == a.name or name == a.pane.id), None)
    if not agent:
        raise QQError(f"No agent is named '{name}'. {suggestion(name, (a.name for a in agents))}")
    sender = next(
        (f"agent {a.name}" for a in agents if a.pane.id == caller), "the operator's shell"
    )
    # With the sender in front, a leading `/` or `!` is no command to the agent.
    signed = f"Message from {sender}: {printable(text).strip()}"
    if agent.presence:
        presence.send(agent.pid, signed)
    elif agent.status == "blocked":
        raise QQError(f"{agent.name} is asking the operator something, and this would answer it.")
    elif agent.pid and not processes.reads_keys(agent.pid):
        raise QQError(f"{agent.name} is not at an interactive prompt, so it takes no messages.")
    else:
        terminal.submit(agent.pane.id, signed)
    return agent


def attend(terminal: Terminal) -> Agent | None:
    """Pulls in the agent that has waited longest: one with a question before one that is done."""
    panes = terminal.panes()
    here, agents = terminals.here(terminal, panes), among(panes)
    for agent in agents:
        if agent.pane == here:
            seen(agent)
    waiting = [a for a in agents if a.status in ("blocked", "done") and a.pane != here]
    if not waiting:
        return None
    agent = min(waiting, key=lambda a: (a.status == "done", a.presence.since if a.presence else 0))
    pane = agent.pane
    terminal.focus(pane.id if pane.tab == here.tab else terminal.pull(pane.id, here))
    seen(agent)
    return agent


def seen(agent: Agent) -> None:
    if agent.presence:
        presence.mark_seen(agent.pid, agent.presence)
