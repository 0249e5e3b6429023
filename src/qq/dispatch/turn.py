"""One turn: the agent runs confined on one prompt until it settles."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

import msgspec

from qq.core import files, process
from qq.core.errors import Outcome, QQError
from qq.core.layout import RunFolder, Scratch
from qq.core.text import clip, one_line, redact
from qq.dispatch import partial_output, relaying, sqlite_log, steering
from qq.dispatch.agents.base import Agent, Launch
from qq.dispatch.agents.envelope_tool import NAME as ENVELOPE_TOOL
from qq.dispatch.events import Event
from qq.dispatch.journal import Journal
from qq.models import providers
from qq.sandbox.base import Command
from qq.sandbox.context import ExtraAccess, SandboxContext

MOST_REPEATS = 20
_A_WAIT = timedelta(seconds=5)  # a call this slow may be polling for something
_SPILLS = ("pi-bash-*.log", "claude-*/*/*/tasks/*.output")  # commands' output, in its /tmp


@dataclass
class Ending:
    """What the events add up to. The agent's exit code is no evidence of anything."""

    submitted: Event | None = None
    voided_by: str | None = None
    provider_error: Event | None = None
    settled: bool = False
    prompt_delivered: bool = False  # the agent's session holds the prompt
    answered: bool = False  # a model call went through
    cut: bool = False  # the last reply ran into the output limit
    interrupted: bool = False  # by qq, to give it the operator's message
    tools_running: int = 0
    last_tool: Event | None = None
    _repeats: int = 0
    _seen: Counter[int] = field(default_factory=Counter)

    @property
    def stuck(self) -> bool:
        """True once the agent only goes round calls that it has made before."""
        return self._repeats >= MOST_REPEATS

    @property
    def over(self) -> bool:
        """True once the agent has settled, is looping or interrupted, or was given a retry time."""
        if self.settled or self.stuck or self.interrupted:
            return True
        error = self.provider_error
        return error is not None and providers.says_to_wait(error.text, error.retry_at)

    def why_no_envelope(self) -> str:
        why = "the turn ended without an accepted call to `structured_output`."
        if self.stuck:
            why = f"{MOST_REPEATS} tool calls in a row only repeated earlier ones."
        if self.cut:
            return f"{why} The last reply was cut off at the model's output limit."
        tool = self.last_tool
        if tool and (self.stuck or tool.name == ENVELOPE_TOOL):
            return f"{why} The last `{tool.name}` gave: {one_line(tool.text, 300) or 'nothing'}"
        return why

    def see(self, event: Event) -> None:
        if event.kind in ("tool_end", "settled"):
            self.prompt_delivered = True
        if event.kind == "envelope":
            self.submitted = event
            self.voided_by = None
        elif event.kind == "model":
            self.provider_error = event if event.failed and event.text else None
            self.answered |= not event.failed
            self.cut = event.cut
        elif event.kind == "steered":  # what it submitted before does not answer the message
            self.submitted = None
        elif event.kind in ("tool_start", "tool_end"):
            change = 1 if event.kind == "tool_start" else -1
            self.tools_running = max(0, self.tools_running + change)
            self._count_repeats(event)
        elif event.kind == "settled":
            self.settled = True
        if event.failed and self.submitted:
            self.submitted = None
            self.voided_by = f"{event.name}: {one_line(event.text, 300)}"

    def _count_repeats(self, event: Event) -> None:
        """Counts the tool calls in a row that only repeat earlier ones."""
        mark = hash((event.kind, event.name, event.text, repr(event.data)))
        duration = event.time - (event.started or event.time)
        # A second time is honest: after a compaction, a model reads its files again.
        if self._seen[mark] < 2 or duration > _A_WAIT:
            self._repeats = 0
        elif event.kind == "tool_end":
            self._repeats += 1
        self._seen[mark] += 1
        if event.kind == "tool_end":
            self.last_tool = event


class _Secrets(files.Record):
    """What a turn's session files must not keep."""

    values: list[str]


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
        if secrets:
            files.save(folder.secrets, _Secrets(secrets))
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
        clean_up(folder)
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


def clean_up(folder: RunFolder) -> None:
    """Masks the last turn's secrets in its session files, and deletes each copy of them."""
    scratch = Scratch(folder.work)
    try:
        files.remove_tree(scratch.agent)
        if folder.secrets.exists():
            scrub(scratch.sessions, files.load(folder.secrets, _Secrets).values)
    finally:
        folder.secrets.unlink(missing_ok=True)


def scrub(transcripts: Path, secrets: list[str]) -> None:
    """A delegate can print a granted variable, and the agent's session files would keep it."""
    spilled = (path for name in _SPILLS for path in transcripts.with_name("tmp").glob(name))
    for path in filter(files.is_plain, (*transcripts.rglob("*"), *spilled)):
        path.chmod(path.stat().st_mode | 0o600)  # git's objects, in a snapshot, are read-only
        with path.open("r+b") as file:
            sqlite_log.mask(file, secrets)
            file.seek(0)
            if path.suffix == ".jsonl":
                file.readline(files.MB)  # the header, by whose id and folder it is found again
            while line := file.readline(8 * files.MB):
                if (clean := redact(line, secrets)) != line:
                    file.seek(-len(line), 1)
                    file.write(clean)
