"""Anthropic's messages protocol, as Claude Code speaks it."""

from collections.abc import Iterator
from typing import Any

from qq.models.scripted.script import Message, Reply, named_event, text_of

_TOOLS = {"bash": "Bash", "structured_output": "StructuredOutput"}


def messages(body: dict[str, Any]) -> list[Message]:
    found = [("system", text_of(body.get("system")))]
    for message in body["messages"]:
        parts = message["content"]
        if isinstance(parts, str):
            parts = [{"type": "text", "text": parts}]
        said = ""
        for part in parts:
            text = part.get("text", "")
            if part["type"] == "tool_result":
                found.append(("tool", text_of(part.get("content"))))
            elif not text.startswith("<system-reminder>"):  # Claude Code's own notes
                said += text
        if said or message["role"] == "assistant":
            found.append((message["role"], said))
    return found


def stream(body: dict[str, Any], reply: Reply, *, number: int, tokens: int) -> Iterator[str]:
    message = {
        "id": f"msg_{number}",
        "type": "message",
        "role": "assistant",
        "model": body["model"],
        "content": [],
        "usage": {"input_tokens": tokens, "output_tokens": 1},
    }
    yield named_event("message_start", message=message)
    blocks = list(_blocks(reply, number))
    for index, (block, delta) in enumerate(blocks):
        yield named_event("content_block_start", index=index, content_block=block)
        yield named_event("content_block_delta", index=index, delta=delta)
        yield named_event("content_block_stop", index=index)
    reason = reply.stop_reason(cut="max_tokens", calls="tool_use", text="end_turn")
    usage = {"output_tokens": len(str(blocks)) // 4}
    yield named_event("message_delta", delta={"stop_reason": reason}, usage=usage)
    yield named_event("message_stop")


def _blocks(reply: Reply, number: int) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Yields each content block empty, with the delta that fills it."""
    if reply.text:
        yield {"type": "text", "text": ""}, {"type": "text_delta", "text": reply.text}
    for index, (name, arguments) in enumerate(reply.calls):
        tool = _TOOLS.get(name, name)
        block = {"type": "tool_use", "id": f"toolu_{number}_{index}", "name": tool, "input": {}}
        yield block, {"type": "input_json_delta", "partial_json": reply.written(arguments)}
