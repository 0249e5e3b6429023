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

    def written(self, arguments: dict[str, Any]) -> str:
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
    """Each protocol gives a message's content as a string or as a list of parts."""
    return (
        content if isinstance(content, str) else "".join(p.get("text", "") for p in content or [])
    )
