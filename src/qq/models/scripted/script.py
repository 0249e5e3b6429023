"""What a script sees and says, in the same words for every wire protocol."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

Call = tuple[str, dict[str, Any]]  # a tool by Pi's name for it, and its arguments
Message = tuple[str, str]  # a role and its text


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    status: int = 200
    delay: float = 0
    headers: dict[str, str] = field(default_factory=dict)
    error: dict[str, Any] = field(default_factory=dict)  # more fields for an error's body
    cut: bool = False  # by the output limit, halfway through each call's arguments

    def stop_reason(self, *, cut: str, calls: str, text: str) -> str:
        """Picks a protocol's word for why this reply ends."""
        if self.cut:
            return cut
        if self.calls:
            return calls
        return text

    def written(self, arguments: dict[str, Any]) -> str:
        """A call's arguments as JSON, as far as the model got with them."""
        whole = json.dumps(arguments)
        return whole[: len(whole) // 2] if self.cut else whole


@dataclass(frozen=True)
class Request:
    body: dict[str, Any]
    headers: dict[str, str]
    arrived: float
    messages: list[Message]

    def texts(self, *roles: str) -> list[str]:
        return [text for role, text in self.messages if role in roles]

    @property
    def last(self) -> str:
        """The latest prompt or tool output."""
        return self.texts("user", "tool")[-1]


Script = Callable[[Request], Reply]


def bash(command: str) -> Reply:
    return Reply(calls=[("bash", {"command": command})])


def envelope(summary: str = "Done.", status: str = "complete", **more: Any) -> Reply:
    return Reply(calls=[("structured_output", {"status": status, "summary": summary, **more})])


def conversation(*steps: Reply | Script) -> Script:
    """The nth reply of each session is the nth step, and the last step repeats."""

    def script(request: Request) -> Reply:
        step = steps[min(len(request.texts("assistant")), len(steps) - 1)]
        return step if isinstance(step, Reply) else step(request)

    return script


def text_of(content: Any) -> str:
    """The text of a message's content, which is a string or a list of parts."""
    if isinstance(content, str):
        return content
    return "".join(part.get("text", "") for part in content or [])


def named_event(kind: str, **fields: Any) -> str:
    """A server-sent event that has its type both as its name and in its data."""
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}"
