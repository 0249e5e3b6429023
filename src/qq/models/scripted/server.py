"""The scripted model's HTTP server. The path of a request picks its wire protocol."""

import json
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self

from qq.core import files
from qq.models.envelope_receipt import RECEIVED
from qq.models.scripted import anthropic, chat, responses
from qq.models.scripted.script import Message, Reply, Request, Script

MODEL = "scripted/model"
_WIRES = {"messages": anthropic, "responses": responses}
# Some agents call the model once more after the envelope. Scripts never see that exchange.
_SIGN_OFF = "That is all."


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
        path = self.path.partition("?")[0]
        wire = _WIRES.get(path.rpartition("/")[2], chat)
        body = json.loads(raw)
        reply = self._ask(body, wire.messages(body), arrived)
        time.sleep(reply.delay)
        if reply.status == 200:
            events = wire.stream(
                body, reply, number=len(self.server.requests), tokens=len(raw) // 4
            )
            kind = "text/event-stream"
            answer = "".join(f"{event}\n\n" for event in events)
        else:
            error = {"error": {"message": reply.text, **reply.error}}
            kind = "application/json"
            answer = json.dumps(error)
        with suppress(ConnectionError):
            self.send_response(reply.status)
            for name, value in ({"Content-Type": kind} | reply.headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(answer.encode())

    def _ask(self, body: dict[str, Any], messages: list[Message], arrived: float) -> Reply:
        if _follows_an_envelope(messages):
            return Reply(_SIGN_OFF)
        request = Request(
            body=body,
            headers={name.lower(): value for name, value in self.headers.items()},
            arrived=arrived,
            messages=[message for message in messages if message != ("assistant", _SIGN_OFF)],
        )
        self.server.requests.append(request)
        return self.server.script(request)

    def log_message(self, format: str, *args: Any) -> None:
        pass


def _follows_an_envelope(messages: list[Message]) -> bool:
    for role, text in reversed(messages):
        if role != "system":
            return role == "tool" and RECEIVED in text
    return False
