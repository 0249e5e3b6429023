"""OpenAI's responses protocol, as Codex speaks it."""

import json
from collections.abc import Iterator
from typing import Any

from qq.models.scripted.script import Call, Message, Reply, text_of


def messages(body: dict[str, Any]) -> list[Message]:
    found = [("system", body.get("instructions") or "")]
    for item in body["input"]:
        kind, role, text = item.get("type", ""), item.get("role"), text_of(item.get("content"))
        if kind.endswith("call_output"):
            found.append(("tool", text_of(item["output"])))
        elif kind.endswith("call") or role == "assistant":
            if found[-1][0] != "assistant":  # one reply is several items
                found.append(("assistant", text))
        elif role:  # Codex's own notes travel as the user's words, inside a tag
            found.append(("user" if role == "user" and text[:1] != "<" else "system", text))
    return found


def stream(body: dict[str, Any], reply: Reply, number: int, tokens: int) -> Iterator[str]:
    def event(kind: str, **fields: Any) -> str:
        return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}"

    direct = any(tool.get("name") == "exec_command" for tool in body.get("tools") or [])
    items = [
        _call(call, direct) | {"call_id": f"call_{number}_{i}"}
        for i, call in enumerate([] if reply.cut else reply.calls)
    ]
    if reply.text:
        content = [{"type": "output_text", "text": reply.text}]
        words = {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": content}
        items.insert(0, words)
    output = len(json.dumps(items)) // 4
    usage = {"input_tokens": tokens, "output_tokens": output, "total_tokens": tokens + output}
    yield event("response.created", response={"id": f"resp_{number}"})
    yield from (event("response.output_item.done", item=item) for item in items)
    cut = {"incomplete_details": {"reason": "max_output_tokens"}} if reply.cut else {}
    ending = "response.incomplete" if cut else "response.completed"
    yield event(ending, response={"id": f"resp_{number}", "usage": usage} | cut)


def _call(call: Call, direct: bool) -> dict[str, Any]:
    """Codex gives its newer models one tool, which runs JavaScript that calls the others."""
    name, given = call
    if name == "bash":
        name, given = "exec_command", {"cmd": given["command"], "yield_time_ms": 30_000}
    if direct:
        return {"type": "function_call", "name": name, "arguments": json.dumps(given)}
    code = f"text(await tools.{name}({json.dumps(given)}))"
    return {"type": "custom_tool_call", "name": "exec", "input": code}
