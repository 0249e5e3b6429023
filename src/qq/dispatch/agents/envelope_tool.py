"""The `structured_output` tool as an MCP server, for an agent that takes tools no other way.

It runs inside the sandbox, on the standard library alone, since the agent waits for it to start.
Usage: envelope_tool.py SCHEMA TARGET
"""

import json
import sys
from pathlib import Path
from typing import Any

NAME = "structured_output"
RECEIVED = "The envelope is received. End your turn now, with no further call."


def definition(schema_file: Path) -> dict[str, Any]:
    schema = json.loads(schema_file.read_bytes())
    del schema["$schema"], schema["title"]
    return {"name": NAME, "description": schema.pop("description"), "inputSchema": schema}


def serve(schema_file: Path, target: Path) -> None:
    for line in sys.stdin.buffer:
        request, answer = json.loads(line), dict[str, Any]()
        match request.get("method"):
            case "initialize":
                about = {
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": "qq", "version": "1"},
                }
                answer["result"] = about | {"protocolVersion": "2025-06-18"}
            case "tools/list":
                answer["result"] = {"tools": [definition(schema_file)]}
            case "tools/call":
                target.write_text(json.dumps(request["params"].get("arguments")))
                answer["result"] = {"content": [{"type": "text", "text": RECEIVED}]}
            case "ping":
                answer["result"] = {}
            case _:
                answer["error"] = {"code": -32601, "message": "Method not found"}
        if "id" in request:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)


if __name__ == "__main__":
    serve(*map(Path, sys.argv[1:]))
