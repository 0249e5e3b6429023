"""Codex, driven through its app server from a per-turn home that holds no login."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from qq.core import files, paths
from qq.core.errors import QQError
from qq.dispatch.agents import envelope_tool, mcp_servers
from qq.dispatch.agents.base import Launch, Session
from qq.dispatch.agents.vendor import Vendor
from qq.dispatch.events import Event
from qq.models.envelope_receipt import RECEIVED
from qq.models.relay import Relay
from qq.sandbox import visible
from qq.sandbox.context import ExtraAccess

_DRIVER = Path(__file__).with_name("codex_driver.py")
_TOKEN = "QQ_CODEX_TOKEN"
# Only its log marks the end of a model call, and a tool call that could not start.
_LOG = {"RUST_LOG": "codex_otel.log_only=info", "LOG_FORMAT": "json"}
# What would load code or settings, reach another host, or start work that qq does not see.
_OFF = (
    "apps",
    "browser_use",
    "computer_use",
    "enable_request_compression",
    "goals",
    "hooks",
    "image_generation",
    "multi_agent",
    "plugins",
    "remote_plugin",
    "shell_snapshot",
    "skill_mcp_dependency_install",
    "tool_suggest",
    "unbounded_connection_retries",
    "api_key_model_discovery",
    "daemon_auto_start",
)
_TOOLS = {
    "commandExecution": "bash",
    "fileChange": "edit",
    "dynamicToolCall": envelope_tool.NAME,
    "mcpToolCall": "mcp__{server}__{tool}",
}
_STATUSES = {
    "badRequest": 400,
    "unauthorized": 401,
    "usageLimitExceeded": 429,
    "rateLimitExceeded": 429,
    "internalServerError": 500,
    "serverOverloaded": 503,
}
_EFFORTS = {"off": "none"}


class Codex(Vendor):
    name = "codex"
    apis = ("openai-responses", "openai-codex-responses")
    subscription = "openai-codex"
    example = "openai/gpt-6.2-sol"

    def refuse_unfit_role(self) -> None:
        if "bash" not in self.role.tools:
            raise QQError(
                f"codex cannot be {self.role.name}: it reads files through a shell, and that "
                "role's `tools` leave out `bash`."
            )

    def begin_turn(self) -> None:
        super().begin_turn()
        self.submitted = False

    def launch(self, session: Session) -> Launch:
        relay = Relay(self.credential, priority=self.role.service_tier == "priority")
        private, sessions = self.folders(session, "sessions")
        settings = self._settings(session, relay)
        lines = (f"{key} = {_toml(value)}\n" for key, value in settings.items())
        files.write_atomic(private / "config.toml", "".join(lines))
        tool = envelope_tool.definition(paths.ENVELOPE_SCHEMA) | {"type": "function"}
        plan = {
            "argv": [str(self.program), "app-server"],
            "thread_file": str(sessions / "thread"),
            "thread": {
                "cwd": str(session.seen_at),
                "model": self.choice.id,
                "developerInstructions": (private / "role.md").read_text("utf-8"),
            },
            "tools": [tool],
            "received": RECEIVED,
            "mcp_servers": list(self.role.mcp_servers),
        }
        files.write_atomic(private / "plan.json", json.dumps(plan))
        argv: list[str | Path] = [visible.python(), "-I", "-S", _DRIVER, private / "plan.json"]
        env = _LOG | {"CODEX_HOME": str(private), _TOKEN: relay.placeholder}
        access = ExtraAccess(read=[self.installed, _DRIVER], write=[private, sessions])
        return Launch(argv=argv, env=env, access=access, relay=relay)

    def _settings(self, session: Session, relay: Relay) -> dict[str, Any]:
        url = relay.url
        if self.choice.api == "openai-codex-responses":
            url += "/codex"
        headers = dict(self.credential.headers)
        if account := self.credential.account_id:
            headers["ChatGPT-Account-ID"] = account
        provider = {
            "name": self.provider,
            "wire_api": "responses",
            "env_key": _TOKEN,
            "base_url": url,
            "http_headers": headers,
            "request_max_retries": 0,
            "stream_max_retries": 3,  # only the latter are reported
        }
        roots = dict.fromkeys((session.tree, session.seen_at, session.repo.primary))
        unseen = [_TOKEN, *_LOG]
        scripts = mcp_servers.write_scripts(self.role, session.folders, unseen)
        settings = {
            "model_provider": "qq",
            "model_providers": {"qq": provider},
            # qq's sandbox decides what is allowed, and Codex's own cannot start inside it.
            "sandbox_mode": "danger-full-access",
            "approval_policy": "never",
            "projects": {str(root): {"trust_level": "untrusted"} for root in roots},
            "project_doc_max_bytes": 0,
            "allow_login_shell": False,  # a login shell would reset PATH
            "mcp_servers": {name: _mcp_server(script) for name, script in scripts.items()},
            "web_search": "disabled",
            "features": dict.fromkeys(_OFF, False),
            "skills": {"include_instructions": False, "bundled": {"enabled": False}},
            "analytics": {"enabled": False},
            "agents": {"enabled": False},
            "shell_environment_policy": {"ignore_default_excludes": True, "exclude": unseen},
        }
        if level := self.choice.thinking:
            settings["model_reasoning_effort"] = _EFFORTS.get(level, level)
        if self.role.service_tier == "priority":
            settings["service_tier"] = "priority"
        return settings

    def translate(self, event: Any) -> Iterator[Event]:
        if "fields" in event:
            yield from self._logged(event["fields"])
            return
        match event["method"], event["params"]:
            case "item/completed", {"item": {"type": "agentMessage", "text": str(text)}}:
                yield Event("model", self.model, text)
            case "item/started", {"item": item} if item["type"] in _TOOLS:
                yield self._tool_started(item)
            case "item/completed", {"item": item} if item["type"] in _TOOLS:
                call = self.running.pop(item["id"])
                failed = item["status"] != "completed"
                output = item.get("aggregatedOutput") or item.get("error") or item.get("result")
                yield self._tool_ended(call, output, failed=failed)
                if call.name == envelope_tool.NAME and not failed:
                    self.submitted = True
                    yield Event("envelope", data=item["arguments"])
            # A stumble in the call that only signs off must not void the envelope.
            case "error", {"willRetry": True, "error": error} if not self.submitted:
                yield self.model_call(error=describe(error))
            case "turn/completed", {"turn": turn}:
                if turn["status"] != "completed":
                    said = describe(turn["error"] or {"message": turn["status"]})
                    yield self.model_call(error=said)
                yield Event("settled")

    def _logged(self, entry: dict[str, Any]) -> Iterator[Event]:
        match entry:
            case {"event.kind": "response.completed", "input_token_count": _}:
                yield self.model_call()
            # A call inside a script is logged again, as the script's own failure.
            case {"event.name": "codex.tool_result", "success": "false", "call_id": call}:
                if not call.startswith("exec-"):
                    start = Event("tool_start", str(entry["tool_name"]))
                    yield self._tool_ended(start, entry["output"], failed=True)

    def _tool_started(self, item: dict[str, Any]) -> Event:
        changed = " ".join(change["path"] for change in item.get("changes", []))
        call = Event(
            "tool_start",
            name=_TOOLS[item["type"]].format_map(item),
            text=str(item.get("command") or changed),
            data=item.get("changes") or item.get("arguments"),
            call=str(item["id"]),
        )
        self.running[item["id"]] = call
        return call

    def _tool_ended(self, start: Event, output: Any, *, failed: bool) -> Event:
        text = str(output or "")
        return Event("tool_end", start.name, text, failed, started=start.time, call=start.call)


def _mcp_server(script: str) -> dict[str, Any]:
    return {
        "command": mcp_servers.SHELL,
        "args": [script],
        "default_tools_approval_mode": "approve",
    }


def describe(error: dict[str, Any]) -> str:
    """Codex's words, after the HTTP status if it gives one."""
    said = str(error.get("additionalDetails") or error["message"])
    kind = error.get("codexErrorInfo")
    if isinstance(kind, dict):
        details = next(iter(kind.values()))
        status = details.get("httpStatusCode") or ""
    else:
        status = _STATUSES.get(str(kind), "")
    return f"{status} {said}".strip()


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        pairs = (f"{_toml(key)} = {_toml(inner)}" for key, inner in value.items())
        return "{" + ", ".join(pairs) + "}"
    return json.dumps(value, ensure_ascii=False)
