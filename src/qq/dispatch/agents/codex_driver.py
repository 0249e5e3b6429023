"""Takes one turn with Codex's app server, and prints what it says. Runs inside the sandbox.

`codex exec` reports tokens only at the end, and cannot be given a tool.
Usage: codex_driver.py PLAN.json < PROMPT
"""

import json
import os
import select
import sys
from collections.abc import Iterator
from pathlib import Path
from subprocess import PIPE, Popen
from typing import Any

_WANTED = ("item/started", "item/completed", "error", "turn/completed")


def say(line: bytes) -> None:
    sys.stdout.buffer.write(line + b"\n")
    sys.stdout.flush()


class Server:
    def __init__(self, argv: list[str], received: str) -> None:
        self.received = received
        self.child = Popen(argv, stdin=PIPE, stdout=PIPE, stderr=PIPE)
        self.lines = self._lines()

    def _lines(self) -> Iterator[bytes]:
        """Yields Codex's messages. What it logged before each is passed on first."""
        out = self.child.stdout
        log = self.child.stderr
        said = logged = b""  # the unfinished last line of each
        assert out and log
        for pipe in (out, log):
            os.set_blocking(pipe.fileno(), False)
        while select.select([out, log], [], []):
            more = out.read()
            *entries, logged = (logged + (log.read() or b"")).split(b"\n")
            for entry in entries:
                say(entry)
            if more == b"":
                sys.exit(self.child.wait() or 1)
            *messages, said = (said + (more or b"")).split(b"\n")
            yield from messages

    def send(self, **message: Any) -> None:
        assert self.child.stdin
        self.child.stdin.write(json.dumps(message).encode() + b"\n")
        self.child.stdin.flush()

    def receive(self) -> Any:
        message = json.loads(next(self.lines))
        if message.get("method") == "item/tool/call":
            content = [{"type": "inputText", "text": self.received}]
            self.send(id=message["id"], result={"contentItems": content, "success": True})
        elif "method" in message and "id" in message:
            self.send(id=message["id"], error={"code": -32601, "message": "Nobody can answer."})
        return message

    def call(self, method: str, **params: Any) -> Any:
        self.send(id=method, method=method, params=params)
        while (message := self.receive()).get("id") != method:
            pass
        if "error" in message:
            sys.exit(f"{method}: {message['error']['message']}")
        return message["result"]


def main(plan: dict[str, Any]) -> None:
    argv = plan["argv"]
    for name in plan["mcp_servers"]:  # Codex would keep the proxy and the toolchains from them
        argv += ["-c", f"mcp_servers.{name}.env_vars={json.dumps(list(os.environ))}"]
    server = Server(argv, plan["received"])
    remembered = Path(plan["thread_file"])
    capabilities = {"experimentalApi": True}
    server.call("initialize", clientInfo={"name": "qq", "version": "1"}, capabilities=capabilities)
    server.send(method="initialized")
    if remembered.exists():
        thread = remembered.read_text()
        server.call("thread/resume", threadId=thread, excludeTurns=True, **plan["thread"])
    else:
        started = server.call("thread/start", dynamicTools=plan["tools"], **plan["thread"])
        thread = started["thread"]["id"]
    prompt = [{"type": "text", "text": sys.stdin.buffer.read().decode()}]
    server.send(id="turn", method="turn/start", params={"threadId": thread, "input": prompt})
    begun = False
    while "error" not in (message := server.receive()):
        method = message.get("method", "")
        if method == "item/completed" and not begun:  # Codex saves a thread with its first item
            remembered.write_text(thread)
            begun = True
        if method in _WANTED:
            say(json.dumps(message).encode())
    sys.exit(f"turn/start: {message['error']['message']}")


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_bytes()))
