"""One turn: the agent runs confined on one prompt until it settles."""

from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from qq.core import files, process
from qq.core.errors import Outcome, QQError
from qq.core.text import clip, redact
from qq.dispatch import partial_output, relaying, scrubbing, steering
from qq.dispatch.agents.base import Agent, Launch
from qq.dispatch.ending import Ending
from qq.dispatch.events import Event
from qq.dispatch.journal import Journal
from qq.models import providers
from qq.models.relay import Relay
from qq.sandbox.base import Command
from qq.sandbox.context import ExtraAccess, SandboxContext


def take(
    agent: Agent,
    launch: Launch,
    *,
    prompt: Path,
    context: SandboxContext,
    access: ExtraAccess,
    journal: Journal,
) -> Ending:
    """Runs the agent on one prompt, and returns what its events add up to."""
    run = journal.run
    folder = context.repo.state.run(run.run_id)
    relay = launch.relay
    access = launch.access + access
    if relay:
        access += ExtraAccess(endpoints=[relay.endpoint])
    secrets = [*agent.secrets, *context.secrets]
    env = launch.env | run.progress.trace.environment() | {"QQ_RUN_ID": run.run_id}
    if agent.steerable:
        access += ExtraAccess(read=[files.private_dir(folder.steering)])
        env["QQ_STEERING"] = str(folder.steering)
    listener = _Listener(
        agent=agent,
        relay=relay,
        context=context,
        access=access,
        journal=journal,
        secrets=secrets,
        meter=relaying.Meter(journal),
        unfinished=partial_output.Keeper(folder),
    )
    ending = listener.ending
    try:
        scrubbing.remember(folder, secrets)
        listener.tick()
        with prompt.open("rb") as stdin:
            command = Command(argv=launch.argv, cwd=context.tree, env=env, stdin=stdin)
            with context.start(command, access) as child, relaying.serving(relay, listener.meter):
                for line in process.lines(child, listener.tick):
                    listener.read(line)
                    if ending.over:
                        break  # an agent that lingers is killed, not waited for
    finally:
        scrubbing.clean_up(folder)
        listener.unfinished.save()
    if error := ending.provider_error:
        raise providers.ProviderError(
            error.text,
            prompt_delivered=ending.prompt_delivered,
            answered=ending.answered,
            retry_at=error.retry_at,
        )
    if not ending.over:
        said = listener.other_output.strip() or "it printed nothing"
        raise QQError(f"{agent.name} exited {child.returncode} mid-run: {said}", Outcome.FAILED)
    return ending


@dataclass
class _Listener:
    """Passes what the agent prints to the journal, the meter and the turn's ending."""

    agent: Agent
    relay: Relay | None
    context: SandboxContext
    access: ExtraAccess
    journal: Journal
    secrets: list[str]
    meter: relaying.Meter
    unfinished: partial_output.Keeper
    ending: Ending = field(default_factory=Ending)
    other_output: str = ""  # the lines that were no events

    def tick(self) -> None:
        """Raises if the run must stop. It is called even while the agent is silent."""
        self.context.stop.check()
        self.meter.check()
        self.unfinished.save_if_due()

    def read(self, raw: bytes) -> None:
        line = self.context.with_real_paths(redact(raw, self.secrets))
        if not line.startswith(b"{"):
            text = line[:2000].decode(errors="replace")
            self.other_output = clip(self.other_output + text, 2000)
            return
        for event in self.agent.read(line):
            self.unfinished.see(event)
            if event.kind != "tool_output":
                self._see(event)

    def _see(self, event: Event) -> None:
        model_failed = event.kind == "model" and event.failed
        if model_failed and self.relay and (refusal := self.relay.refusal):
            event.text = refusal.said  # an agent's own account may leave the reset out
            event.retry_at = refusal.retry_at
        self.ending.see(event)
        self._note_briefing()
        if event.kind == "steered":
            steering.take(self.journal, event.name)
            return
        if event.kind == "tool_end" and not (self.agent.steerable or self.ending.tools_running):
            self.ending.interrupted = bool(steering.waiting(self.journal))
        if model_failed:
            event = msgspec.structs.replace(event, text=providers.in_words(event.text))
        self.journal.add(event)
        if event.kind == "tool_end" and event.failed:
            self.context.explain_failure(event.text, self.access)
        self.meter.see(event)

    def _note_briefing(self) -> None:
        """Records that the session holds the work order, so that a resumed run is spared it."""
        progress = self.journal.run.progress
        # An agent that cannot write its session down reports that as the model's error.
        is_stored = self.ending.prompt_delivered and not self.ending.provider_error
        if is_stored and not progress.briefed:
            progress.briefed = True
            self.journal.save()
