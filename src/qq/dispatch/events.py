"""What happens in a run, in words that are the same for every agent."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct, field

from qq.observe.spans import now
from qq.observe.usage import Usage

Kind = Literal[
    "step",  # qq moved on: `text` says to what
    "model",  # the model answered: `name` is the model, `text` its words or its error
    "call",  # the relay saw a model call end: `name` is the model, and `usage` what it used
    "tool_start",  # `name` is the tool, `text` its command or path, `data` its arguments
    "tool_output",  # `text` is its output so far; the log does not keep these
    "tool_end",  # `text` is its output
    "envelope",  # `data` is what the delegate submitted
    "steered",  # the agent has taken the operator's message of that `name`
    "settled",  # the agent will do no more
    "check",  # a setup or check command ended
    "denied",  # `name` was kept from the delegate, and the setting in `text` would allow it
]


class Event(Struct, omit_defaults=True):
    kind: Kind
    name: str = ""
    text: str = ""
    failed: bool = False
    time: datetime = field(default_factory=now)
    started: datetime | None = None
    usage: Usage | None = None
    data: Any = None
    cut: bool = False  # the model's reply ran into its output limit
    retry_at: float | None = None  # for a failed call, the epoch second that the provider named
    call: str = ""  # the same on a tool's start, output and end
    diff: str = ""  # what a tool is about to change in a file
    turn: int = 0  # on the step that starts it, and on each of its checks
    commit: str = ""  # of a check

    def words(self) -> str:
        """Returns what it says. Of an envelope, that is the values without their keys."""
        if self.kind != "envelope":
            return f"{self.text}\n{self.diff}" if self.diff else self.text
        return "\n".join(_strings(self.data))


def _strings(value: Any) -> list[str]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return [text for item in value for text in _strings(item)]
    return [value] if isinstance(value, str) else []
