"""A scripted model on loopback, for the demo and the tests. It speaks OpenAI's chat protocol."""

import json
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self

from qq.core import files

MODEL = "scripted/model"


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: list[tuple[str, dict[str, Any]]] = field(default_factory=list)
    status: int = 200
    delay: float = 0


@dataclass(frozen=True)
class Request:
    body: dict[str, Any]
    headers: dict[str, str]
    arrived: float

    def texts(self, *roles: str) -> list[str]:
        contents = [m.get("content") or "" for m in self.body["messages"] if m["role"] in roles]
        return [
            c if isinstance(c, str) else "".join(p.get("text", "") for p in c) for c in contents
        ]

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


class ScriptedModel(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, script: Script) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = script
        self.requests: list[Request] = []

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}/v1"

    def configure(self, pi_folder: Path, key: str = "dummy") -> None:
        """Makes this the default model of the Pi whose agent folder is `pi_folder`."""
        provider, name = MODEL.split("/")
        price = {"input": 1, "output": 5, "cacheRead": 0.1, "cacheWrite": 0}
        models = [{"id": name, "cost": price, "contextWindow": 4_000_000}]
        entry = {"baseUrl": self.url, "api": "openai-completions", "apiKey": key, "models": models}
        settings = {"defaultProvider": provider, "defaultModel": name, "retry": {"baseDelayMs": 10}}
        files.write_atomic(pi_folder / "models.json", json.dumps({"providers": {provider: entry}}))
        files.write_atomic(pi_folder / "settings.json", json.dumps(settings))


class _Handler(BaseHTTPRequestHandler):
    server: ScriptedModel

    def do_POST(self) -> None:
        arrived = time.monotonic()
        raw = self.rfile.read(int(self.headers["Content-Length"]))
        request = Request(json.loads(raw), {k.lower(): v for k, v in self.headers.items()}, arrived)
        self.server.requests.append(request)
        reply = self.server.script(request)
        time.sleep(reply.delay)
        if reply.status == 200:
            kind, body = "text/event-stream", _stream(reply, len(self.server.requests), len(raw))
        else:
            kind, body = "application/json", json.dumps({"error": {"message": reply.text}})
        with suppress(ConnectionError):
            self.send_response(reply.status)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(body.encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass


def _stream(reply: Reply, number: int, size: int) -> str:
    calls = [
        {"index": i, "id": f"call_{number}_{i}", "type": "function",
         "function": {"name": name, "arguments": json.dumps(arguments)}}
        for i, (name, arguments) in enumerate(reply.calls)
    ]  # fmt: skip
    delta = {"role": "assistant", "content": reply.text, "tool_calls": calls}
    usage = {"prompt_tokens": size // 4, "completion_tokens": len(json.dumps(delta)) // 4}
    choice = {"index": 0, "delta": delta, "finish_reason": "tool_calls" if calls else "stop"}
    chunk = {"id": f"chat_{number}", "choices": [choice], "usage": usage}
    return f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"
