"""An ACP agent with no model, for the corners of the protocol that OpenCode does not use."""

import json
import subprocess
import sys
from pathlib import Path

TURNS = Path.home() / ".small" / "turns"


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(kind, /, **fields):
    send(
        method="session/update",
        params={"sessionId": "s", "update": {"sessionUpdate": kind, **fields}},
    )


def prompt(tool):
    with TURNS.open("a") as file:
        file.write(".")
    turns, call = len(TURNS.read_text()), {"toolCallId": "1", "title": "structured_output"}
    options = [
        {"optionId": kind, "name": kind, "kind": kind} for kind in ("reject_once", "allow_once")
    ]
    send(
        id="ask",
        method="session/request_permission",
        params={"sessionId": "s", "toolCall": call, "options": options},
    )
    answer = json.loads(sys.stdin.readline())["result"]["outcome"]["optionId"]
    envelope = {"status": "complete", "summary": answer} if turns > 1 else {"status": "fine"}
    request = json.dumps({"id": 1, "method": "tools/call", "params": {"arguments": envelope}})
    subprocess.run([tool["command"], *tool["args"]], input=request, text=True, capture_output=True)
    update("tool_call", status="completed", **call)
    tokens = {"totalTokens": 110, "inputTokens": 100, "outputTokens": 10, "cachedReadTokens": 40}
    totals = {kind: count * turns for kind, count in tokens.items()}
    update(
        "usage_update",
        used=1,
        size=9,
        cumulativeUsage=totals,
        cost={"amount": 0, "currency": "USD"},
    )
    return {"stopReason": "end_turn"}


while line := sys.stdin.readline():
    request = json.loads(line)
    if request["method"] == "initialize":
        result = {
            "protocolVersion": 1,
            "agentCapabilities": {"loadSession": "forgetful" not in sys.argv},
        }
    elif request["method"] == "session/prompt" and sys.argv[1:2] == ["stop"]:
        result = {"stopReason": sys.argv[2]}
    elif request["method"] == "session/prompt" and sys.argv[1:2] == ["fail"]:
        send(id=request["id"], error={"code": -32603, "message": f"Internal error: {sys.argv[2]}"})
        continue
    elif request["method"] == "session/prompt":
        result = prompt(tool)  # noqa: F821
    else:
        if request["method"] == "session/load":
            update(
                "tool_call", toolCallId="0", title="replayed", kind="execute", status="completed"
            )
        [tool], result = request["params"]["mcpServers"], {"sessionId": "s"}
    send(id=request["id"], result=result)
