"""Codex, driven through its app server from a per-turn home that holds no login."""

import json
import re
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from qq.core import files, paths
from qq.core.errors import QQError
from qq.dispatch.agents import envelope_tool
from qq.dispatch.agents.base import Launch, Session
from qq.dispatch.agents.vendor import Vendor
from qq.dispatch.events import Event
from qq.models.credentials import Credential
from qq.models.envelope_receipt import RECEIVED
from qq.observe.spans import now
from qq.observe.usage import Usage
from qq.sandbox import visible
from qq.sandbox.context import ExtraAccess

_DRIVER = Path(__file__).with_name("codex_driver.py")
_TOKEN = "QQ_CODEX_TOKEN"
# Only its log gives a Retry-After, a call that could not start, and a resumed thread's tokens.
_LOG = {
    "RUST_LOG": "codex_otel.log_only=info,codex_core::responses_retry=warn",
    "LOG_FORMAT": "json",
}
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
_TOOLS = {"commandExecution": "bash", "fileChange": "edit", "dynamicToolCall": envelope_tool.NAME}
_STATUSES = {
    "badRequest": 400,
    "unauthorized": 401,
    "usageLimitExceeded": 429,
    "rateLimitExceeded": 429,
    "internalServerError": 500,
    "serverOverloaded": 503,
}
_RESET = re.compile(r"(?i)try again at (?:(\w{3} \d+)\w\w, (\d{4}) )?(\d+:\d\d [AP]M)")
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
        self.retry_at: float | None = None  # from the provider's last Retry-After

    def launch(self, session: Session) -> Launch:
        credential = self.credential()
        private, sessions = self.folders(session, "sessions")
        settings = self._settings(session, credential)
        lines = (f"{key} = {_toml(value)}\n" for key, value in settings.items())
        files.write_atomic(private / "config.toml", "".join(lines))
        tool = envelope_tool.definition(paths.ENVELOPE_SCHEMA) | {"type": "function"}
        plan = {
            "argv": [str(self.program), "app-server"],
            "thread_file": str(sessions / "thread"),
            "thread": {
                "cwd": str(session.tree),
                "model": self.choice.id,
                "developerInstructions": (private / "role.md").read_text("utf-8"),
            },
            "tools": [tool],
            "received": RECEIVED,
        }
        files.write_atomic(private / "plan.json", json.dumps(plan))
        argv: list[str | Path] = [visible.python(), "-I", "-S", _DRIVER, private / "plan.json"]
        env = _LOG | {"CODEX_HOME": str(private), _TOKEN: credential.token}
        access = ExtraAccess(
            read=[self.installed, _DRIVER],
            write=[private, sessions],
            endpoints=credential.endpoints,
        )
        return Launch(
            argv=argv,
            env=env,
            access=access,
            secrets=credential.secrets,
            expires=credential.expires,
        )

    def _settings(self, session: Session, credential: Credential) -> dict[str, Any]:
        url = self.choice.url.rstrip("/")
        if self.choice.api == "openai-codex-responses":
            url += "/codex"
        headers = dict(credential.headers)
        if account := credential.login.get("accountId"):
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
        roots = dict.fromkeys((session.tree, session.repo.primary))
        unseen = [_TOKEN, *_LOG]
        settings = {
            "model_provider": "qq",
            "model_providers": {"qq": provider},
            # qq's sandbox decides what is allowed, and Codex's own cannot start inside it.
            "sandbox_mode": "danger-full-access",
            "approval_policy": "never",
            "projects": {str(root): {"trust_level": "untrusted"} for root in roots},
            "project_doc_max_bytes": 0,
            "allow_login_shell": False,  # a login shell would reset PATH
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
                output = item.get("aggregatedOutput")
                yield self._tool_ended(call.name, output, failed=failed, started=call.time)
                if call.name == envelope_tool.NAME and not failed:
                    self.submitted = True
                    yield Event("envelope", data=item["arguments"])
            # A stumble in the call that only signs off must not void the envelope.
            case "error", {"willRetry": True, "error": error} if not self.submitted:
                said = describe(error)
                yield self.model_call(error=said, retry_at=self.retry_at or reset_time(said))
            case "turn/completed", {"turn": turn}:
                if turn["status"] != "completed":
                    said = describe(turn["error"] or {"message": turn["status"]})
                    usage = None
                    if "Incomplete response" in said:  # paid for, but it logs no tokens
                        usage = Usage(unpriced_calls=1)
                    yield self.model_call(usage, error=said, retry_at=reset_time(said))
                yield Event("settled")

    def _logged(self, entry: dict[str, Any]) -> Iterator[Event]:
        match entry:
            case {"event.kind": "response.completed", "input_token_count": size}:
                output = int(entry.get("output_token_count", 0))
                read = int(entry.get("cached_token_count", 0))
                written = int(entry.get("cache_write_token_count", 0))
                fresh = int(size) - read - written
                usage = self.spent(fresh=fresh, output=output, read=read, written=written)
                yield self.model_call(usage)
            # A call inside a script is logged again, as the script's own failure.
            case {"event.name": "codex.tool_result", "success": "false", "call_id": call}:
                if not call.startswith("exec-"):
                    name = str(entry["tool_name"])
                    yield self._tool_ended(name, entry["output"], failed=True, started=now())
            case {"retries": _, "delay": str(delay)}:
                self.retry_at = None
                # Its own back-off stays under a second, and so is given in "ms".
                if seconds := re.fullmatch(r"([\d.]+)s", delay):
                    self.retry_at = time.time() + float(seconds[1])

    def _tool_started(self, item: dict[str, Any]) -> Event:
        changed = " ".join(change["path"] for change in item.get("changes", []))
        call = Event(
            "tool_start",
            name=_TOOLS[item["type"]],
            text=str(item.get("command") or changed),
            data=item.get("changes") or item.get("arguments"),
        )
        self.running[item["id"]] = call
        return call

    def _tool_ended(self, name: str, output: Any, *, failed: bool, started: datetime) -> Event:
        self.asked = now()
        return Event("tool_end", name, str(output or ""), failed=failed, started=started)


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


def reset_time(said: str) -> float | None:
    """The epoch second that Codex's "try again at" means. It is local time, cut to the minute."""
    reset = _RESET.search(said)
    if not reset:
        return None
    day, year, clock = reset.groups()
    date = f"{day} {year}" if day else f"{datetime.now():%b %d %Y}"
    try:
        return datetime.strptime(f"{date} {clock}", "%b %d %Y %I:%M %p").timestamp() + 60
    except ValueError:
        return None


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        pairs = (f"{_toml(key)} = {_toml(inner)}" for key, inner in value.items())
        return "{" + ", ".join(pairs) + "}"
    return json.dumps(value, ensure_ascii=False)
