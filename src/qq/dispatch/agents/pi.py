"""Pi, run in JSON mode from a per-turn agent folder that holds no credential."""

import json
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

from qq.core import files, paths
from qq.core.errors import QQError
from qq.dispatch.agents import briefing, mcp_servers
from qq.dispatch.agents.base import Launch, Session, translated
from qq.dispatch.agents.envelope_tool import NAME as ENVELOPE_TOOL
from qq.dispatch.events import Event
from qq.dispatch.roles import Role
from qq.models import credentials, pi_folder, pi_install, pi_models
from qq.models.relay import Relay
from qq.observe.spans import now
from qq.sandbox.context import ExtraAccess

# These repeat other events, and can be as large as the whole conversation.
_REPEATS = (
    b'{"type":"message_update"',
    b'{"type":"message_start"',
    b'{"type":"turn_end"',
    b'{"type":"agent_end"',
)


class Pi:
    name = "pi"
    metered = True
    steerable = True

    def __init__(self, role: Role, model: str | None) -> None:
        self.role = role
        self.choice = pi_models.choose(model)
        self.model = self.choice.reference
        self.provider = self.choice.provider
        self.priced = self.choice.priced
        if role.service_tier == "priority" and "openai" not in self.choice.api:
            raise QQError(f"{role.manifest}: `service_tier: priority` needs an OpenAI-style model.")
        self.credential = credentials.resolve(self.choice)  # refuses before a worktree is made
        self.account = self.credential.account
        self.secrets: list[str] = []

    def launch(self, session: Session) -> Launch:
        priority = self.role.service_tier == "priority"
        relay = Relay(self.credential, priority=priority)
        private, sessions = session.fresh_folders()
        relay_variables = pi_folder.point_at(relay, private)
        files.write_atomic(private / "role.md", briefing.with_guidance(session))

        warmed = pi_install.warmed()
        command, installed = pi_install.command()
        argv: list[str | Path] = [*command, *pi_install.FLAGS, "--model", self.model]
        tools = [*self.role.tools, ENVELOPE_TOOL]
        if scripts := mcp_servers.write_scripts(self.role, session.folders, relay_variables):
            files.write_atomic(private / "mcp.json", _mcp_settings(scripts))
            argv += ["--extension", "builtin:mcp"]  # `--no-approve` keeps the checkout's file out
            tools.append("mcp__*")
        argv += ["--tools", ",".join(tools)]
        argv += ["--session-dir", sessions, "--session-id", session.id]
        # In place of Pi's own, which is mostly about Pi and names programs that may be missing.
        argv += ["--system-prompt", private / "role.md", "--no-context-files"]
        argv += ["--extension", warmed / "envelope.mjs"]
        for skill in self.role.skills:
            argv += ["--skill", skill]
        env = pi_install.environment(private, warmed) | relay_variables
        if priority:
            env["QQ_SERVICE_TIER"] = "priority"
        access = ExtraAccess(
            read=[*installed, warmed, paths.ENVELOPE_SCHEMA], write=[private, sessions]
        )
        return Launch(argv=argv, env=env, access=access, relay=relay)

    def read(self, line: bytes) -> Iterator[Event]:
        if not line.startswith(_REPEATS):
            yield from translated(line, self._translate)

    def _translate(self, event: Any) -> Iterator[Event]:
        match event:
            case {"type": "message_end", "message": {"role": "assistant"} as message}:
                yield self._model_call(message)
            case {"type": "message_end", "message": {"customType": "qq-steering"} as message}:
                yield Event("steered", str(message["details"]["name"]))
            case {"type": "compaction_end", "result": result} if result:
                yield Event("model", self._model_name, "(compacted the session)")
            case {"type": "tool_execution_start", "toolName": tool, "args": given}:
                subject = given.get("command") or given.get("path") or given.get("pattern") or ""
                yield Event("tool_start", str(tool), str(subject), data=given, call=_call(event))
            case {"type": "tool_execution_update", "partialResult": result}:
                yield Event("tool_output", text=_text(result), call=_call(event))
            case {"type": "tool_execution_end", "toolName": tool, "result": result}:
                failed = bool(event["isError"])
                started = now() - timedelta(milliseconds=event.get("durationMs") or 0)
                yield Event(
                    "tool_end",
                    str(tool),
                    _text(result),
                    failed=failed,
                    started=started,
                    call=_call(event),
                )
                if tool == ENVELOPE_TOOL and not failed:
                    yield Event("envelope", data=result["details"])
            case {"type": "agent_settled"}:
                yield Event("settled")

    @property
    def _model_name(self) -> str:
        return f"{self.provider}/{self.choice.id}"

    def _model_call(self, message: dict[str, Any]) -> Event:
        failed = message["stopReason"] in ("error", "aborted")
        return Event(
            "model",
            name=self._model_name,
            text=str(message.get("errorMessage")) if failed else _text(message),
            failed=failed,
            cut=message["stopReason"] == "length",
        )


def _mcp_settings(scripts: dict[str, str]) -> str:
    servers = {
        name: {"command": mcp_servers.SHELL, "args": [script], "exposure": "direct"}
        for name, script in scripts.items()
    }
    return json.dumps({"mcpServers": servers, "autoEnableCodemode": False})


def _call(event: dict[str, Any]) -> str:
    return str(event.get("toolCallId", ""))


def _text(message: dict[str, Any]) -> str:
    return "".join(str(part["text"]) for part in message["content"] if part["type"] == "text")
