"""The `structured_output` tool as an MCP server, for an agent that takes tools no other way.

It runs inside the sandbox, on the standard library alone, since the agent waits for it to start.
Usage: envelope_tool.py SCHEMA TARGET RECEIPT
"""

import json
import sys
from pathlib import Path
from typing import Any

NAME = "structured_output"


def definition(schema_file: Path) -> dict[str, Any]:
    schema = json.loads(schema_file.read_bytes())
    del schema["$schema"], schema["title"]
    return {"name": NAME, "description": schema.pop("description"), "inputSchema": schema}


def serve(schema_file: Path, target: Path, receipt: str) -> None:
    """Answers requests on stdin. A call writes its envelope to `target`, and is told `receipt`."""
    for line in sys.stdin.buffer:
        request = json.loads(line)
        answer: dict[str, Any] = {}
        match request.get("method"):
            case "initialize":
                answer["result"] = {
                    "protocolVersion": "2025-06-18",
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": "qq", "version": "1"},
                }
            case "tools/list":
                answer["result"] = {"tools": [definition(schema_file)]}
            case "tools/call":
                target.write_text(json.dumps(request["params"].get("arguments")))
                answer["result"] = {"content": [{"type": "text", "text": receipt}]}
            case "ping":
                answer["result"] = {}
            case _:
                answer["error"] = {"code": -32601, "message": "Method not found"}
        if "id" in request:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)


if __name__ == "__main__":
    serve(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])
