"""One turn: the agent runs confined on one prompt until it settles."""

import time
from dataclasses import dataclass
from pathlib import Path

from qq.core import files, process
from qq.core.errors import Outcome, QQError
from qq.core.text import clip, one_line, redact
from qq.dispatch import providers
from qq.dispatch.agents.base import Agent, Launch
from qq.dispatch.budget import Budget
from qq.dispatch.cell import Cell, Extra
from qq.dispatch.events import Event
from qq.dispatch.journal import Journal
from qq.dispatch.sandbox.base import Command


@dataclass
class Ending:
    """What the events add up to. The agent's exit code is no evidence of anything."""

    submitted: Event | None = None
    voided_by: str | None = None
    provider_error: str | None = None
    settled: bool = False
    heard: bool = False  # the agent's session holds the prompt

    @property
    def over(self) -> bool:
        """The agent's own retries would only knock on a door that has said when it opens."""
        return self.settled or providers.stated_reset(self.provider_error or "") is not None

    def see(self, event: Event) -> None:
        self.heard |= event.kind in ("tool_end", "settled")
        if event.kind == "envelope":
            self.submitted, self.voided_by = event, None
        elif event.kind == "model":
            self.provider_error = event.text if event.failed else None
        elif event.kind == "settled":
            self.settled = True
        if event.failed and self.submitted:
            self.submitted, self.voided_by = None, f"{event.name}: {one_line(event.text, 300)}"


class _Meter:
    """Ends a turn that is over budget, but lets an envelope that has been paid for arrive."""

    def __init__(self, budgets: tuple[Budget, ...]) -> None:
        self.budgets, self.spare_until = budgets, 0.0

    def see(self, event: Event) -> None:
        if event.kind == "model" and not event.failed:
            self.spare_until = time.monotonic() + 2
        elif event.failed or (
            event.kind == "tool_start" and "structured" not in event.name.lower()
        ):
            self.spare_until = 0
            self.check()

    def check(self) -> None:
        for budget in self.budgets if time.monotonic() > self.spare_until else ():
            budget.check()


def take(
    agent: Agent, launch: Launch, prompt: Path, cell: Cell, git: Extra, log: Journal
) -> Ending:
    ending, chatter, meter = Ending(), "", _Meter(log.budgets)

    def tick() -> None:
        cell.stop.check()
        meter.check()

    extra, secrets = launch.extra + git, [*launch.secrets, *cell.secrets]
    env = launch.env | log.run.trace.environment() | {"QQ_RUN_ID": log.run.run_id}
    try:
        tick()
        with (
            prompt.open("rb") as stdin,
            cell.start(Command(launch.argv, cell.tree, env, stdin), extra) as child,
        ):
            for raw in process.lines(child, tick):
                line = redact(raw, secrets)
                if not line.startswith(b"{"):
                    chatter = clip(chatter + line[:2000].decode(errors="replace"), 2000)
                    continue
                for event in agent.read(line):
                    ending.see(event)
                    log.add(event)
                    if event.kind == "tool_end" and event.failed:
                        cell.explain_failure(event.text, extra)
                    meter.see(event)
                if ending.over:
                    break  # an agent that lingers is killed, not waited for
    finally:
        files.remove_tree(launch.private)
        scrub(launch.transcripts, secrets)
    if ending.provider_error:
        raise providers.ProviderError(ending.provider_error, ending.heard, launch.expires)
    if not ending.settled:
        said = chatter.strip() or "it printed nothing"
        raise QQError(f"{agent.name} exited {child.returncode} mid-run: {said}", Outcome.FAILED)
    return ending


def scrub(transcripts: Path, secrets: list[str]) -> None:
    """A delegate can print its credential, and the agent's session files would keep it."""
    for path in transcripts.rglob("*"):
        if path.resolve() != path or not path.is_file():
            continue
        with path.open("r+b") as file:
            file.readline(files.MB)  # the header, by whose id and folder a session is found again
            while line := file.readline(8 * files.MB):
                if (clean := redact(line, secrets)) != line:
                    file.seek(-len(line), 1)
                    file.write(clean)
