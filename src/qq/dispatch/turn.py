"""One turn: the agent runs confined on one prompt until it settles."""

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
    ending = Ending()
    meter = relaying.Meter(journal)
    unfinished = partial_output.Keeper(folder)
    other_output = ""

    def tick() -> None:
        context.stop.check()
        meter.check()
        unfinished.save_if_due()

    def see(event: Event) -> None:
        unfinished.see(event)
        if event.kind == "tool_output":
            return
        model_failed = event.kind == "model" and event.failed
        if model_failed and relay and (refusal := relay.refusal):
            event.text = refusal.said  # an agent's own account may leave the reset out
            event.retry_at = refusal.retry_at
        ending.see(event)
        if event.kind == "steered":
            steering.take(journal, event.name)
            return
        if event.kind == "tool_end" and not (agent.steerable or ending.tools_running):
            ending.interrupted = bool(steering.waiting(journal))
        if model_failed:
            event = msgspec.structs.replace(event, text=providers.in_words(event.text))
        journal.add(event)
        if event.kind == "tool_end" and event.failed:
            context.explain_failure(event.text, access)
        meter.see(event)

    try:
        scrubbing.remember(folder, secrets)
        tick()
        with prompt.open("rb") as stdin:
            command = Command(argv=launch.argv, cwd=context.tree, env=env, stdin=stdin)
            with context.start(command, access) as child, relaying.serving(relay, meter):
                for raw in process.lines(child, tick):
                    line = context.with_real_paths(redact(raw, secrets))
                    if not line.startswith(b"{"):
                        text = line[:2000].decode(errors="replace")
                        other_output = clip(other_output + text, 2000)
                        continue
                    for event in agent.read(line):
                        see(event)
                    if ending.over:
                        break  # an agent that lingers is killed, not waited for
    finally:
        scrubbing.clean_up(folder)
        unfinished.save()
    if error := ending.provider_error:
        raise providers.ProviderError(
            error.text,
            prompt_delivered=ending.prompt_delivered,
            answered=ending.answered,
            retry_at=error.retry_at,
        )
    if not ending.over:
        said = other_output.strip() or "it printed nothing"
        raise QQError(f"{agent.name} exited {child.returncode} mid-run: {said}", Outcome.FAILED)
    return ending
