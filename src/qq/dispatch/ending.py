"""How a turn ended, worked out from its events. An agent's exit code is no evidence of anything."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import timedelta

from qq.core.text import one_line
from qq.dispatch.agents.envelope_tool import NAME as ENVELOPE_TOOL
from qq.dispatch.events import Event
from qq.models import providers

MOST_REPEATS = 20
_A_WAIT = timedelta(seconds=5)  # a call this slow may be polling for something


@dataclass
class Ending:
    """What a turn's events add up to so far."""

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
