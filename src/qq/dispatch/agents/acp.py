"""Any agent that speaks the Agent Client Protocol, as the operator's config declares it."""

import json
import math
import os
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from qq.core import files, paths, pins, programs
from qq.core.config import OperatorConfig
from qq.core.errors import QQError
from qq.dispatch.agents import briefing, envelope_tool
from qq.dispatch.agents.base import Launch, Session, translated
from qq.dispatch.events import Event
from qq.dispatch.roles import Role
from qq.observe.spans import now
from qq.observe.usage import Usage
from qq.sandbox import choice, visible
from qq.sandbox.context import ExtraAccess

DEFAULT_MODEL = "default"
_DRIVER, _TOOL = Path(__file__).with_name("acp_driver.py"), Path(envelope_tool.__file__)
_KINDS = {"execute": "bash", "read": "read", "edit": "edit", "search": "grep"}


class Acp:
    # The protocol lets an agent report tokens and cost late, or never.
    metered = priced = False

    def __init__(self, name: str, config: OperatorConfig, role: Role, model: str | None) -> None:
        declared = config.agents[name]
        self.name, self.declared, self.role = name, declared, role
        self.model, self.provider = model or DEFAULT_MODEL, name
        if "bash" not in role.tools:
            raise self._unfit("ACP cannot take its shell away, and the role's `tools` lack `bash`")
        if role.service_tier == "priority":
            raise self._unfit("ACP has no `service_tier: priority`")
        if declared.needs_bubblewrap and choice.choose(config.sandbox).name != "bubblewrap":
            raise self._unfit("it starts only under bubblewrap, which is not the sandbox here")
        if (variable := declared.credential) and not os.environ.get(variable):
            raise QQError(f"No credential for {name}. Set {variable}.")
        self.secrets = [os.environ[variable]] if variable else []
        self.program, self.installed = _locate(declared.command[0])
        self._begin_turn()

    def _unfit(self, reason: str) -> QQError:
        return QQError(f"{self.name} cannot be {self.role.name}: {reason}.")

    def _begin_turn(self) -> None:
        self.said, self.asked, self.running = "", now(), dict[str, dict[str, Any]]()

    def launch(self, session: Session) -> Launch:
        declared, python = self.declared, [str(visible.python()), "-I", "-S"]
        # Checked each turn: a reviewer must not run what the implementer planted.
        if found := [path for path in declared.loads if os.path.lexists(session.tree / path)]:
            raise self._unfit(f"it would load {found[0]} from the checkout, and could run it")
        private, sessions = session.folder / "agent", files.private_dir(session.folder / "sessions")
        files.remove_tree(private)
        libraries, submitted = _libraries(), private / "envelope.json"
        plan = {
            "argv": [str(self.program), *map(os.path.expanduser, declared.command[1:])],
            "model": None if self.model == DEFAULT_MODEL else self.model,
            "briefing": briefing.text(self.role, session),
            "tool": [*python, str(_TOOL), str(paths.ENVELOPE_SCHEMA), str(submitted)],
            "envelope": str(submitted),
            "session_file": str(sessions / "id"),
            "totals_file": str(sessions / "totals.json"),
            "sessions": declared.sessions.removeprefix("~/"),
            "kept": str(sessions / "kept"),
            "libraries": list(map(str, libraries)),
        }
        files.write_atomic(private / "plan.json", json.dumps(plan))
        self._begin_turn()
        granted = [Path(path).expanduser() for path in declared.read]
        read = [self.installed, _DRIVER, _TOOL, paths.ENVELOPE_SCHEMA, *libraries, *granted]
        addresses = (endpoint.partition(":") for endpoint in declared.endpoints)
        endpoints = [(host, int(port or 443)) for host, _, port in addresses]
        extra = ExtraAccess(read, [private, sessions], endpoints=endpoints)
        env = declared.env | ({declared.credential: self.secrets[0]} if declared.credential else {})
        argv: list[str | Path] = [*python, _DRIVER, private / "plan.json"]
        return Launch(argv, env, extra, self.secrets, private, sessions)

    def read(self, line: bytes) -> Iterator[Event]:
        return translated(line, self._translate)

    def _translate(self, event: Any) -> Iterator[Event]:
        match event:
            case {"update": {"sessionUpdate": "agent_message_chunk", "content": {"text": text}}}:
                self.said += text
            case {"update": {"sessionUpdate": "tool_call" | "tool_call_update"} as update}:
                yield from self._tool(update)
            case {"envelope": submitted}:
                yield Event("envelope", data=submitted)
            case {"ended": {"spent": spent, "error": error, "reason": reason}}:
                error = error or (reason == "refusal" and "it refused to go on")
                yield self._model_call(_usage(spent), str(error or ""), reason == "max_tokens")
            case {"unfit": str(reason)}:
                raise self._unfit(reason)
            case {"settled": _}:
                yield Event("settled")

    def _model_call(self, usage: Usage | None = None, error: str = "", cut: bool = False) -> Event:
        event = Event("model", self.model, error or self.said, bool(error), usage=usage, cut=cut)
        event.started, self.said = self.asked, ""
        return event

    def _tool(self, update: dict[str, Any]) -> Iterator[Event]:
        """A call comes in pieces, and its input may be missing until it starts."""
        if not self.running and update["sessionUpdate"] == "tool_call":
            yield self._model_call()  # ACP does not mark these, but one has just asked for a tool
        call = self.running.setdefault(update["toolCallId"], {})
        call |= update
        if call.get("status", "pending") == "pending":
            return
        if "started" not in call:
            title, given = str(call.get("title", "")), call.get("rawInput")
            ours = call.get("kind") != "execute" and envelope_tool.NAME in title
            name = envelope_tool.NAME if ours else _KINDS.get(call.get("kind", ""), "tool")
            command = given.get("command") if isinstance(given, dict) else None
            subject = "" if ours else str(command or title)
            call["started"] = Event("tool_start", name, subject, data=given)
            yield call["started"]
        if call["status"] in ("completed", "failed"):
            start = self.running.pop(call["toolCallId"])["started"]
            failed = call["status"] == "failed"
            parts = (part.get("content", {}) for part in call.get("content", []))
            text, self.asked = "".join(str(part.get("text", "")) for part in parts), now()
            yield Event("tool_end", start.name, text, failed, started=start.time)


def _usage(spent: dict[str, float]) -> Usage:
    """A whole turn's. Agents write a cost of zero for a model with no price."""
    kinds = ("input", "output", "cached_read", "cached_write")
    given, output, read, written = (int(spent.get(f"{kind}_tokens", 0)) for kind in kinds)
    cost = float(spent.get("usd", 0))
    priced = 0 < cost < math.inf
    fresh = max(given - read - written, 0)
    return Usage(fresh, output, read, written, cost if priced else None, int(not priced))


def _locate(command: str) -> tuple[Path, Path]:
    """The program, and what must be readable for it to start."""
    if command[0] not in "/~":
        if "/" in command:  # it would name a program in whichever checkout qq stands in
            raise QQError(f"config.yaml: the agent command {command} is a relative path.")
        program = programs.require(command)
    elif not os.access(program := Path(command).expanduser(), os.X_OK):
        raise QQError(f"config.yaml: the agent command {command} is not an executable file.")
    pinned = command in pins.PROGRAMS and not programs.override(command)
    return paths.real(program), pins.folder(command) if pinned else paths.real(program)


def _libraries() -> list[Path]:
    """The folders that the ACP package loads from. Importing it here would take a second."""
    found = (find_spec(name) for name in ("acp", "pydantic", "pydantic_core"))
    return sorted({paths.real(spec.origin).parents[1] for spec in found if spec and spec.origin})
