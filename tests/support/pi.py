"""The operator's own Pi, with qq mounted as `qq install` mounts it, driven over RPC."""

import json
import queue
import subprocess
import threading
from contextlib import contextmanager

from qq.core import pins
from qq.models import scripted
from support.supplies import pin
from support.world import ROOT

NODE = pin("node") / pins.PROGRAMS["node"]


def is_delegate(request):
    return any(tool["function"]["name"] == "structured_output" for tool in request.body["tools"])


class Pi:
    """Its model makes the calls given to `use`, and otherwise says "Noted."."""

    def __init__(self, world, process):
        self.world, self.process = world, process
        self.seen, self._events, self._replies = [], queue.SimpleQueue(), []
        self.delegate = world.model.script
        world.model.script = self._reply
        threading.Thread(target=self._listen, daemon=True).start()

    def _reply(self, request):
        if is_delegate(request):
            return self.delegate(request)
        return self._replies.pop() if self._replies else scripted.Reply("Noted.")

    def _listen(self):
        for line in self.process.stdout:
            self._events.put(json.loads(line))
        self._events.put(None)

    def until(self, kind, **fields):
        while event := self._events.get(timeout=120):
            assert event["type"] != "extension_error", event
            self.seen.append(event)
            if (fields | {"type": kind}).items() <= event.items():
                return event
        raise AssertionError("Pi ended")

    def send(self, kind, **fields):
        self.process.stdin.write(json.dumps({"type": kind, **fields}).encode() + b"\n")
        self.process.stdin.flush()

    def ask(self, kind, **fields):
        self.send(kind, **fields)
        response = self.until("response", command=kind)
        assert response["success"], response
        return response.get("data")

    def begin(self, tool, **arguments):
        self._replies.append(scripted.Reply(calls=[(tool, arguments)]))
        self.send("prompt", message="Go on.")

    def use(self, tool, **arguments):
        """Has the model call a tool, and returns what it got: `text`, `details` and `failed`."""
        self.begin(tool, **arguments)
        ended = self.until("tool_execution_end")
        self.until("agent_settled")
        result = ended["result"]
        return result | {"text": result["content"][0]["text"], "failed": ended["isError"]}

    def heard(self):
        """The messages that the accountable agent's model was last sent, but for tool results."""
        return [r for r in self.world.model.requests if not is_delegate(r)][-1].texts("user")

    def quit(self):
        self.process.stdin.close()
        return self.process.wait(120)


@contextmanager
def operator_pi(world, *flags, cwd=None, env=None, extensions=ROOT / "extensions" / "operator"):
    for kind, target in {"extensions": extensions, "skills": ROOT / "skills"}.items():
        if not (link := world.pi / kind / "qq").exists():
            link.parent.mkdir(exist_ok=True)
            link.symlink_to(target)
    (scratch := world.root / "tmp").mkdir(exist_ok=True)
    offline = {"PI_OFFLINE": "1", "PI_SKIP_VERSION_CHECK": "1", "TMPDIR": str(scratch)}
    process = subprocess.Popen(
        [NODE, pin("pi") / pins.PROGRAMS["pi"], "--mode", "rpc", *flags], cwd=cwd or world.repo,
        env=world.env | offline | (env or {}), stdin=subprocess.PIPE, stdout=subprocess.PIPE,
    )  # fmt: skip
    world.started.append(process)
    pi = Pi(world, process)
    try:
        yield pi
    finally:
        pi.quit()


def reloader(world):
    """Flags that add /again, since /reload belongs to Pi's terminal interface."""
    source = (
        'export default (pi) => pi.registerCommand("again", { handler: (_, ctx) => ctx.reload() });'
    )
    return "--extension", world.write(world.root / "again.js", source)
