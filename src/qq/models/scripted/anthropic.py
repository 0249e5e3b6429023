"""Anthropic's messages protocol, as Claude Code speaks it."""

import json
from collections.abc import Iterator
from typing import Any

from qq.models.scripted.script import Message, Reply, text_of

_TOOLS = {"bash": "Bash", "structured_output": "StructuredOutput"}


def messages(body: dict[str, Any]) -> list[Message]:
    found = [("system", text_of(body.get("system")))]
    for message in body["messages"]:
        role, content = message["role"], message["content"]
        parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
        found += [("tool", text_of(p.get("content"))) for p in parts if p["type"] == "tool_result"]
        # Claude Code's own notes travel as the user's words.
        said = text_of([p for p in parts if not p.get("text", "").startswith("<system-reminder>")])
        if said or role == "assistant":
            found.append((role, said))
    return found


def stream(body: dict[str, Any], reply: Reply, number: int, tokens: int) -> Iterator[str]:
    def event(kind: str, **fields: Any) -> str:
        return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}"

    blocks: list[tuple[dict[str, Any], dict[str, Any]]] = [
        ({"type": "tool_use", "id": f"toolu_{number}_{i}", "name": _TOOLS.get(name, name),
          "input": {}}, {"type": "input_json_delta", "partial_json": reply.written(arguments)})
        for i, (name, arguments) in enumerate(reply.calls)
    ]  # fmt: skip
    if reply.text:
        blocks.insert(0, ({"type": "text", "text": ""}, {"type": "text_delta", "text": reply.text}))
    head = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": body["model"]}
    usage = {"input_tokens": tokens, "output_tokens": 1}
    yield event("message_start", message=head | {"content": [], "usage": usage})
    for index, (block, delta) in enumerate(blocks):
        yield event("content_block_start", index=index, content_block=block)
        yield event("content_block_delta", index=index, delta=delta)
        yield event("content_block_stop", index=index)
    ended = {
        "stop_reason": "max_tokens" if reply.cut else "tool_use" if reply.calls else "end_turn"
    }
    yield event("message_delta", delta=ended, usage={"output_tokens": len(str(blocks)) // 4})
    yield event("message_stop")
