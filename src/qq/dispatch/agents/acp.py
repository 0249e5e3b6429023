"""Any agent that speaks the Agent Client Protocol, as the operator's config declares it."""

import json
import math
import os
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from qq.core import files, paths
from qq.core.config import OperatorConfig
from qq.core.errors import QQError
from qq.core.text import digest_of
from qq.dispatch.agents import briefing, envelope_tool, executables, mcp_servers
from qq.dispatch.agents.base import Launch, Session, translated
from qq.dispatch.events import Event
from qq.dispatch.roles import Role
from qq.models import credentials, pi_models
from qq.models.envelope_receipt import RECEIVED
from qq.models.relay import Relay
from qq.observe.spans import now
from qq.observe.usage import Usage
from qq.sandbox import choice, visible
from qq.sandbox.context import ExtraAccess

DEFAULT_MODEL = "default"
_DRIVER = Path(__file__).with_name("acp_driver.py")
_SHIELD = Path(__file__).with_name("acp_command.py")
_TOOL = Path(envelope_tool.__file__)
_PROGRAMS = (_DRIVER, _SHIELD, _TOOL)
_KINDS = {"execute": "bash", "read": "read", "edit": "edit", "search": "grep"}
_RELAY_URL = "${QQ_RELAY_URL}"


class Acp:
    steerable = False

    def __init__(self, name: str, config: OperatorConfig, *, role: Role, model: str | None) -> None:
        declared = config.agents[name]
        self.name = name
        self.provider = name
        self.declared = declared
        self.role = role
        self.model = model or DEFAULT_MODEL
        if "bash" not in role.tools:
            raise self._unfit("ACP cannot take its shell away, and the role's `tools` lack `bash`")
        if role.service_tier == "priority":
            raise self._unfit("ACP has no `service_tier: priority`")
        if declared.needs_bubblewrap and choice.choose(config.sandbox).name != "bubblewrap":
            raise self._unfit("it starts only under bubblewrap, which is not the sandbox here")
        self.secrets: list[str] = []
        self.credential: credentials.Credential | None = None
        # The protocol lets an agent report tokens and cost late, or never.
        self.metered = declared.relay is not None
        self.priced = False
        if declared.relay:
            self._use_relay(declared.relay)
        else:
            self._use_own_key()
        program, self.installed = executables.locate(declared.command[0], "the agent command")
        self.program = paths.real(program)
        self._begin_turn()

    def _use_relay(self, model: str) -> None:
        declared = self.declared
        if not declared.credential or _RELAY_URL not in " ".join(declared.env.values()):
            raise QQError(
                f"config.yaml: with `relay`, {self.name} needs a `credential` variable for the "
                f"placeholder, and {_RELAY_URL} in `env` as its base address."
            )
        self.credential = credentials.resolve(pi_models.choose(model))
        self.provider = self.credential.choice.provider
        self.priced = self.credential.choice.priced
        self.account = self.credential.account

    def _use_own_key(self) -> None:
        if not self.declared.endpoints:
            raise QQError(f"config.yaml: {self.name} needs a `relay`, or else `endpoints`.")
        if variable := self.declared.credential:
            if not os.environ.get(variable):
                raise QQError(f"No credential for {self.name}. Set {variable}.")
            self.secrets.append(os.environ[variable])
        self.account = digest_of(self.name, self.secrets)

    def _unfit(self, reason: str) -> QQError:
        return QQError(f"{self.name} cannot be {self.role.name}: {reason}.")

    def _begin_turn(self) -> None:
        self.said = ""  # by the model, in the call under way
        self.asked = now()  # when that call began
        self.running: dict[str, dict[str, Any]] = {}  # tool calls, by id

    def launch(self, session: Session) -> Launch:
        declared = self.declared
        # Checked each turn: a reviewer must not run what the implementer planted.
        for path in declared.loads:
            if os.path.lexists(session.tree / path):
                raise self._unfit(f"it would load {path} from the checkout, and could run it")
        private, sessions = session.fresh_folders()
        python = [str(visible.python()), "-I", "-S"]
        libraries = _libraries()
        submitted = private / "envelope.json"
        withheld = [declared.credential] if declared.credential else []
        scripts = mcp_servers.write_scripts(self.role, session.folders, withheld)
        servers = {name: [mcp_servers.SHELL, script] for name, script in scripts.items()}
        servers["qq"] = [*python, str(_TOOL), str(paths.ENVELOPE_SCHEMA), str(submitted), RECEIVED]
        plan = {
            "argv": [str(self.program), *map(os.path.expanduser, declared.command[1:])],
            "model": None if self.model == DEFAULT_MODEL else self.model,
            "briefing": briefing.text(self.role, session),
            "servers": servers,
            "envelope": str(submitted),
            "session_file": str(sessions / "id"),
            "totals_file": str(sessions / "totals.json"),
            "sessions": declared.sessions.removeprefix("~/"),
            "kept": str(sessions / "kept"),
            "credential": declared.credential,
            "shield": [*python, str(_SHIELD)] if self.secrets else None,
            "libraries": list(map(str, libraries)),
        }
        files.write_atomic(private / "plan.json", json.dumps(plan))
        self._begin_turn()
        granted = [Path(path).expanduser() for path in declared.read]
        access = ExtraAccess(
            read=[self.installed, *_PROGRAMS, paths.ENVELOPE_SCHEMA, *libraries, *granted],
            write=[private, sessions],
            endpoints=list(map(_address, declared.endpoints)),
        )
        argv: list[str | Path] = [*python, _DRIVER, private / "plan.json"]
        relay = Relay(self.credential) if self.credential else None
        return Launch(argv=argv, env=self._environment(relay), access=access, relay=relay)

    def _environment(self, relay: Relay | None) -> dict[str, str]:
        env = dict(self.declared.env)
        if relay:
            env = {name: value.replace(_RELAY_URL, relay.url) for name, value in env.items()}
        if variable := self.declared.credential:
            env[variable] = relay.placeholder if relay else os.environ[variable]
        return env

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
                if not error and reason == "refusal":
                    error = "it refused to go on"
                # JSON-RPC's name for any failure, which would make each look like an outage.
                said = str(error or "").replace("Internal error", f"{self.name} failed", 1)
                yield self._model_call(_usage(spent), said, reason == "max_tokens")
            case {"unfit": str(reason)}:
                raise self._unfit(reason)
            case {"settled": _}:
                yield Event("settled")

    def _model_call(self, usage: Usage | None = None, error: str = "", cut: bool = False) -> Event:
        text = error or self.said
        self.said = ""
        event = Event("model", self.model, text, failed=bool(error), cut=cut)
        if not self.metered:  # or the relay has timed and counted it
            event.started = self.asked
            event.usage = usage
        return event

    def _tool(self, update: dict[str, Any]) -> Iterator[Event]:
        """Follows a tool call. It comes in pieces, and its input may be missing until it starts."""
        if not self.running and update["sessionUpdate"] == "tool_call":
            yield self._model_call()  # ACP does not mark these, but one has just asked for a tool
        call = self.running.setdefault(update["toolCallId"], {})
        call |= update
        if call.get("status", "pending") == "pending":
            return
        if "started" not in call:
            call["started"] = _tool_start(call)
            call["started"].call = str(call["toolCallId"])
            yield call["started"]
        if call["status"] in ("completed", "failed"):
            start = self.running.pop(call["toolCallId"])["started"]
            output = ""
            for part in call.get("content", []):
                output += str(part.get("content", {}).get("text", ""))
            self.asked = now()
            failed = call["status"] == "failed"
            yield Event(
                "tool_end", start.name, output, failed=failed, started=start.time, call=start.call
            )


def _tool_start(call: dict[str, Any]) -> Event:
    kind = call.get("kind", "")
    subject = str(call.get("title", ""))
    given = call.get("rawInput")
    if kind != "execute" and envelope_tool.NAME in subject:
        return Event("tool_start", envelope_tool.NAME, data=given)
    if isinstance(given, dict) and given.get("command"):
        subject = str(given["command"])
    return Event("tool_start", _KINDS.get(kind, "tool"), subject, data=given)


def _address(endpoint: str) -> tuple[str, int]:
    host, _, port = endpoint.partition(":")
    return host, int(port or 443)


def _usage(spent: dict[str, float]) -> Usage:
    """A whole turn's usage. Agents write a cost of zero for a model with no price."""
    read = int(spent.get("cached_read_tokens", 0))
    written = int(spent.get("cached_write_tokens", 0))
    fresh = max(int(spent.get("input_tokens", 0)) - read - written, 0)
    tokens = (fresh, int(spent.get("output_tokens", 0)), read, written)
    cost = float(spent.get("usd", 0))
    if 0 < cost < math.inf:
        return Usage(*tokens, cost_usd=cost)
    return Usage(*tokens, cost_usd=None, unpriced_calls=1)


def _libraries() -> list[Path]:
    """The folders that the ACP package loads from. Importing it here would take a second."""
    found = map(find_spec, ("acp", "pydantic", "pydantic_core"))
    return sorted({paths.real(spec.origin).parents[1] for spec in found if spec and spec.origin})
