"""OpenAI's responses protocol, as Codex speaks it."""

import json
from collections.abc import Iterator
from typing import Any

from qq.models.scripted.script import Call, Message, Reply, named_event, text_of


def messages(body: dict[str, Any]) -> list[Message]:
    found = [("system", body.get("instructions") or "")]
    for item in body["input"]:
        kind = item.get("type", "")
        role = item.get("role")
        text = text_of(item.get("content"))
        if kind.endswith("call_output"):
            found.append(("tool", text_of(item["output"])))
        elif kind.endswith("call") or role == "assistant":
            if found[-1][0] != "assistant":  # one reply is several items
                found.append(("assistant", text))
        elif role == "user" and not text.startswith("<"):  # Codex's own notes come inside a tag
            found.append(("user", text))
        elif role:
            found.append(("system", text))
    return found


def stream(body: dict[str, Any], reply: Reply, *, number: int, tokens: int) -> Iterator[str]:
    direct = any(tool.get("name") == "exec_command" for tool in body.get("tools") or [])
    items: list[dict[str, Any]] = []
    if reply.text:
        content = [{"type": "output_text", "text": reply.text}]
        words = {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": content}
        items.append(words)
    if not reply.cut:
        for index, call in enumerate(reply.calls):
            items.append(_call(call, direct) | {"call_id": f"call_{number}_{index}"})
    yield named_event("response.created", response={"id": f"resp_{number}"})
    for item in items:
        yield named_event("response.output_item.done", item=item)
    output = len(json.dumps(items)) // 4
    usage = {"input_tokens": tokens, "output_tokens": output, "total_tokens": tokens + output}
    response: dict[str, Any] = {"id": f"resp_{number}", "usage": usage}
    if reply.cut:
        response["incomplete_details"] = {"reason": "max_output_tokens"}
        yield named_event("response.incomplete", response=response)
    else:
        yield named_event("response.completed", response=response)


def _call(call: Call, direct: bool) -> dict[str, Any]:
    """A tool call, made directly or through the JavaScript tool that Codex gives newer models."""
    name, given = call
    if name == "bash":
        name = "exec_command"
        given = {"cmd": given["command"], "yield_time_ms": 30_000}
    if direct:
        return {"type": "function_call", "name": name, "arguments": json.dumps(given)}
    code = f"text(await tools.{name}({json.dumps(given)}))"
    return {"type": "custom_tool_call", "name": "exec", "input": code}
