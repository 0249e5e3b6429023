"""OpenAI's chat protocol, as Pi and OpenCode speak it."""

import json
from collections.abc import Iterator
from typing import Any

from qq.models.scripted.script import Message, Reply, text_of


def messages(body: dict[str, Any]) -> list[Message]:
    return [(message["role"], text_of(message.get("content"))) for message in body["messages"]]


def stream(body: dict[str, Any], reply: Reply, *, number: int, tokens: int) -> Iterator[str]:
    offered = {tool["function"]["name"] for tool in body.get("tools", [])}
    calls = []
    for index, (name, arguments) in enumerate(reply.calls):
        if f"qq_{name}" in offered:  # an MCP server's tools carry its name in front
            name = f"qq_{name}"
        function = {"name": name, "arguments": reply.written(arguments)}
        call_id = f"call_{number}_{index}"
        calls.append({"index": index, "id": call_id, "type": "function", "function": function})
    delta = {"role": "assistant", "content": reply.text, "tool_calls": calls}
    usage = {"prompt_tokens": tokens, "completion_tokens": len(json.dumps(delta)) // 4}
    reason = reply.stop_reason(cut="length", calls="tool_calls", text="stop")
    choice = {"index": 0, "delta": delta, "finish_reason": reason}
    yield f"data: {json.dumps({'id': f'chat_{number}', 'choices': [choice], 'usage': usage})}"
    yield "data: [DONE]"
