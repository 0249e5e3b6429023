"""A stand-in for herdr's socket, with real programs on real ptys.

Every request and reply is validated against herdr's own schema, named by HERDR_API_SCHEMA.
The behaviour follows herdr 0.8.2's source.
"""

import functools
import itertools
import json
import os
import pty
import re
import shutil
import socketserver
import subprocess
import tempfile
import termios
import threading
from contextlib import suppress
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from qq.core.process import kill_descendants

SCHEMA = os.environ.get("HERDR_API_SCHEMA")
_ESCAPES = re.compile(r"\x1b\[[0-9;?<>]*[A-Za-z]|\r")


@functools.cache
def _schema():
    return json.loads(Path(SCHEMA).read_text())


def _close(node):
    """herdr overlooks a key it does not know, so a misspelt optional one would pass unseen."""
    if isinstance(node, dict):
        if "properties" in node:
            node.setdefault("additionalProperties", False)
        node = list(node.values())
    for child in node if isinstance(node, list) else ():
        _close(child)


@functools.cache
def _validator(kind):
    _close(_schema()["schemas"][kind].get("$defs"))
    return Draft202012Validator({"$ref": f"#/schemas/{kind}", "schemas": _schema()["schemas"]})


def problems(kind, value):
    return [
        f"{kind} {value}: {error.message[-300:]}" for error in _validator(kind).iter_errors(value)
    ]


class Refusal(Exception):
    pass


class FakePane:
    def __init__(self, id, space, tab, cwd, argv, env, label):
        self.id, self.space, self.tab, self.cwd, self.label = id, space, tab, cwd, label
        self.aliases, self.agent, self.name, self.status, self.shown = (
            {id},
            None,
            None,
            "unknown",
            b"",
        )
        self.keyboard, self.tty = pty.openpty()
        termios.tcsetwinsize(self.tty, (50, 200))
        own_terminal = ["/bin/sh", "-c", 'exec "$@" <>"$0" >&0 2>&0', os.ttyname(self.tty)]
        self.process = subprocess.Popen(
            [*own_terminal, *argv], cwd=cwd, env=env, start_new_session=True
        )
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self):
        with suppress(OSError):
            while chunk := os.read(self.keyboard, 1 << 16):
                self.shown += chunk
        os.close(self.keyboard)

    @property
    def text(self):
        return _ESCAPES.sub("", self.shown.decode(errors="replace"))

    def end(self):
        if self.process.poll() is None:
            kill_descendants(self.process.pid)
            self.process.kill()
        self.process.wait()


class FakeHerdr(socketserver.UnixStreamServer):
    """Starts with one workspace, `work`, whose one pane is a shell in the repository."""

    def __init__(self, world):
        self.folder = Path(tempfile.mkdtemp(prefix="qq-herdr-"))
        self.path = self.folder / "herdr" / "herdr.sock"
        self.path.parent.mkdir()
        super().__init__(str(self.path), _Handler)
        world.env |= {"PI_OFFLINE": "1", "PI_SKIP_VERSION_CHECK": "1", "TERM": "xterm-256color"}
        self.world, self.numbers = world, itertools.count(1)
        self.spaces, self.made, self.zoomed, self.requests, self.problems = {}, [], set(), [], []
        self.first = self.focused = self.add(self._new_space("work"), world.repo)
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def env(self, pane=None):
        return {"HERDR_SOCKET_PATH": str(self.path), "HERDR_PANE_ID": pane or self.first.id}

    def add(self, space, cwd, argv=("/bin/sh",), label=None):
        """A new tab."""
        id, tab = (f"{space}:{kind}{next(self.numbers)}" for kind in "pt")
        self.made.append(
            FakePane(id, space, tab, str(cwd), argv, self.world.env | self.env(id), label)
        )
        return self.made[-1]

    @property
    def panes(self):
        return [pane for pane in self.made if pane.process.poll() is None]

    def pane(self, id):
        if found := next((pane for pane in self.panes if id in pane.aliases), None):
            return found
        raise Refusal("pane_not_found", f"pane {id} not found")

    def asked(self, method):
        return [request["params"] for request in self.requests if request["method"] == method]

    def close(self):
        self.shutdown()
        self.server_close()
        for pane in self.made:
            pane.end()
            os.close(pane.tty)
        shutil.rmtree(self.folder)

    def _new_space(self, label):
        id = f"w{next(self.numbers)}"
        self.spaces[id] = {"label": label}
        return id

    def _pane(self, pane):
        extra = {"label": pane.label, "agent": pane.agent}
        return {
            "pane_id": pane.id, "terminal_id": f"term_{pane.process.pid}", "tab_id": pane.tab,
            "workspace_id": pane.space, "focused": pane is self.focused, "cwd": pane.cwd,
            "agent_status": pane.status, "revision": 0, **{k: v for k, v in extra.items() if v},
        }  # fmt: skip

    def _agent(self, pane):
        return {k: v for k, v in self._pane(pane).items() if k != "label"} | {"name": pane.name}

    def _space(self, id):
        own = [pane for pane in self.made if pane.space == id]
        return self.spaces[id] | {
            "workspace_id": id, "number": 1, "focused": self.focused.space == id, "pane_count": len(own),
            "tab_count": len(own), "active_tab_id": f"{id}:t1", "agent_status": "unknown",
        }  # fmt: skip

    def _layout(self, pane):
        area = {"x": 0, "y": 0, "width": 200, "height": 50}
        place = {"workspace_id": pane.space, "tab_id": pane.tab, "focused_pane_id": pane.id}
        return place | {"zoomed": pane.tab in self.zoomed, "area": area, "panes": [], "splits": []}

    def ping(self):
        return {"type": "pong", "version": "0.8.2", "protocol": 20}

    def session_snapshot(self):
        panes = self.panes
        return {"type": "session_snapshot", "snapshot": {
            "version": "0.8.2", "protocol": 20, "focused_pane_id": self.focused.id, "tabs": [], "layouts": [],
            "workspaces": list(map(self._space, self.spaces)), "panes": list(map(self._pane, panes)),
            "agents": [self._agent(pane) for pane in panes if pane.agent],
        }}  # fmt: skip

    def workspace_create(self, cwd, label, focus):
        pane = self.add(self._new_space(label), cwd)
        self.focused = pane if focus else self.focused
        tab = {"tab_id": pane.tab, "workspace_id": pane.space, "number": 1, "label": "1"}
        tab |= {"focused": focus, "pane_count": 1, "agent_status": "unknown"}
        return {
            "type": "workspace_created",
            "workspace": self._space(pane.space),
            "tab": tab,
            "root_pane": self._pane(pane),
        }

    def workspace_report_metadata(self, workspace_id, source, tokens):
        self.spaces[workspace_id]["tokens"] = tokens
        return {"type": "ok"}

    def workspace_focus(self, workspace_id):
        self.focused = next(pane for pane in self.panes if pane.space == workspace_id)
        return {"type": "workspace_info", "workspace": self._space(workspace_id)}

    def layout_apply(self, workspace_id, tab_label, root, focus):
        pane = self.add(workspace_id, root["cwd"], root["command"], root["label"])
        self.focused = pane if focus else self.focused
        place = {"workspace_id": pane.space, "tab_id": pane.tab, "focused_pane_id": pane.id}
        return {
            "type": "layout_apply",
            "layout": place | {"zoomed": False, "root": root | {"pane_id": pane.id}},
        }

    def pane_current(self, caller_pane_id):
        return {"type": "pane_current", "pane": self._pane(self.pane(caller_pane_id))}

    def pane_process_info(self, pane_id):
        found = {"pane_id": pane_id, "shell_pid": self.pane(pane_id).process.pid}
        return {"type": "pane_process_info", "process_info": found}

    def pane_move(self, pane_id, destination, focus):
        pane, target = self.pane(pane_id), self.pane(destination["target_pane_id"])
        result = {
            "previous_pane_id": pane.id,
            "previous_workspace_id": pane.space,
            "previous_tab_id": pane.tab,
        }
        if pane.tab == target.tab or self.zoomed & {pane.tab, target.tab}:
            result |= {
                "changed": False,
                "reason": "same_tab" if pane.tab == target.tab else "zoomed_tab",
            }
        else:
            if pane.space != target.space:
                pane.id = f"{target.space}:p{next(self.numbers)}"
                pane.aliases.add(pane.id)
            pane.space, pane.tab, result["changed"] = target.space, destination["tab_id"], True
            self.focused = pane if focus else self.focused
        result |= {
            "pane": self._pane(pane),
            "target_layout": self._layout(target),
            "focused_pane_id": target.id,
        }
        return {"type": "pane_move", "move_result": result}

    def pane_zoom(self, pane_id, mode):
        pane = self.pane(pane_id)
        changed, moved, self.focused = pane.tab in self.zoomed, self.focused is not pane, pane
        self.zoomed.discard(pane.tab)
        flags = {
            "changed": changed or moved,
            "zoom_changed": changed,
            "focus_changed": moved,
            "zoomed": False,
        }
        return {
            "type": "pane_zoom",
            "zoom": flags
            | {"pane_id": pane.id, "focused_pane_id": pane.id, "layout": self._layout(pane)},
        }

    def pane_focus(self, pane_id):
        self.focused = self.pane(pane_id)
        return {"type": "pane_info", "pane": self._pane(self.focused)}

    def pane_read(self, pane_id, source, lines):
        pane = self.pane(pane_id)
        place = {
            "pane_id": pane.id,
            "workspace_id": pane.space,
            "tab_id": pane.tab,
            "source": source,
        }
        return {
            "type": "pane_read",
            "read": place
            | {"format": "text", "text": pane.text, "revision": 0, "truncated": False},
        }

    def pane_close(self, pane_id):
        self.pane(pane_id).end()
        return {"type": "ok"}

    def agent_prompt(self, target, text):
        if not (pane := self.pane(target)).agent:
            raise Refusal("agent_not_found", f"agent target {target} not found")
        return {"type": "agent_prompted", "agent": self._agent(pane)}

    def notification_show(self, title, body):
        return {"type": "notification_show", "shown": True, "reason": "shown"}


class _Handler(socketserver.StreamRequestHandler):
    def handle(self):
        request, herdr = json.loads(self.rfile.readline()), self.server
        herdr.requests.append(request)
        herdr.problems += problems("request", request)
        try:
            answer = getattr(herdr, request["method"].replace(".", "_"))
            kind, reply = "success_response", {"result": answer(**request["params"])}
        except Refusal as refusal:
            kind, reply = (
                "error_response",
                {"error": dict(zip(("code", "message"), refusal.args, strict=True))},
            )
        reply["id"] = request["id"]
        herdr.problems += problems(kind, reply)
        self.wfile.write(json.dumps(reply).encode() + b"\n")


@pytest.fixture
def herdr(inside, monkeypatch):
    """The stand-in, with this process moved into its first pane."""
    if not SCHEMA:
        pytest.skip("HERDR_API_SCHEMA does not name herdr's API schema")
    fake = FakeHerdr(inside)
    for name, value in (inside.env | fake.env()).items():
        monkeypatch.setenv(name, value)
    yield fake
    fake.close()
    assert not fake.problems
