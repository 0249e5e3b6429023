"""One turn: the agent runs confined on one prompt until it settles."""

from dataclasses import dataclass
from pathlib import Path

from qq.core import files, process
from qq.core.errors import Outcome, QQError
from qq.core.text import clip, one_line, redact
from qq.dispatch.agents.base import Agent, Launch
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

    def see(self, event: Event) -> None:
        if event.kind == "envelope":
            self.submitted, self.voided_by = event, None
        elif event.kind == "model":
            self.provider_error = event.text if event.failed else None
        elif event.kind == "settled":
            self.settled = True
        if event.failed and self.submitted:
            self.submitted, self.voided_by = None, f"{event.name}: {one_line(event.text, 300)}"


def take(
    agent: Agent, launch: Launch, prompt: Path, cell: Cell, git: Extra, log: Journal
) -> Ending:
    ending, chatter = Ending(), ""
    extra, secrets = launch.extra + git, [*launch.secrets, *cell.secrets]
    env = launch.env | log.run.trace.environment() | {"QQ_RUN_ID": log.run.run_id}
    try:
        with (
            prompt.open("rb") as stdin,
            cell.start(Command(launch.argv, cell.tree, env, stdin), extra) as child,
        ):
            for raw in process.lines(child, cell.stop.check):
                line = redact(raw, secrets)
                if not line.startswith(b"{"):
                    chatter = clip(chatter + line[:2000].decode(errors="replace"), 2000)
                    continue
                for event in agent.read(line):
                    ending.see(event)
                    log.add(event)
                    if event.kind == "tool_end" and event.failed:
                        cell.explain_failure(event.text, extra)
                if ending.settled:
                    break  # an agent that lingers is killed, not waited for
    finally:
        files.remove_tree(launch.private)
        for transcript in launch.transcripts.rglob("*"):
            _scrub(transcript, secrets)
    if ending.provider_error:
        raise QQError(f"The model failed: {one_line(ending.provider_error, 400)}", Outcome.FAILED)
    if not ending.settled:
        said = chatter.strip() or "it printed nothing"
        raise QQError(f"{agent.name} exited {child.returncode} mid-run: {said}", Outcome.FAILED)
    return ending


def _scrub(transcript: Path, secrets: list[str]) -> None:
    """A delegate can print its credential, and the agent's session file would keep it."""
    if transcript.resolve() != transcript or not transcript.is_file():
        return
    with transcript.open("r+b") as file:
        file.readline(files.MB)  # the header, by whose id and folder the session is found again
        while line := file.readline(8 * files.MB):
            if (clean := redact(line, secrets)) != line:
                file.seek(-len(line), 1)
                file.write(clean)
