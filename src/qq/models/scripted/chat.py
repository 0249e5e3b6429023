"""OpenAI's chat protocol, as Pi and OpenCode speak it."""

import json
from collections.abc import Iterator
from typing import Any

from qq.models.scripted.script import Message, Reply, text_of


def messages(body: dict[str, Any]) -> list[Message]:
    return [(message["role"], text_of(message.get("content"))) for message in body["messages"]]


def stream(body: dict[str, Any], reply: Reply, number: int, tokens: int) -> Iterator[str]:
    # An MCP server's tools carry its name in front.
    offered = {tool["function"]["name"] for tool in body.get("tools", [])}
    calls = [
        {"index": i, "id": f"call_{number}_{i}", "type": "function",
         "function": {"name": f"qq_{name}" if f"qq_{name}" in offered else name,
                      "arguments": reply.written(arguments)}}
        for i, (name, arguments) in enumerate(reply.calls)
    ]  # fmt: skip
    delta = {"role": "assistant", "content": reply.text, "tool_calls": calls}
    usage = {"prompt_tokens": tokens, "completion_tokens": len(json.dumps(delta)) // 4}
    reason = "length" if reply.cut else "tool_calls" if calls else "stop"
    choice = {"index": 0, "delta": delta, "finish_reason": reason}
    yield f"data: {json.dumps({'id': f'chat_{number}', 'choices': [choice], 'usage': usage})}"
    yield "data: [DONE]"
