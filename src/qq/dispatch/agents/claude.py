"""Claude Code, run in print mode with none of its own settings files."""

import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from qq.core import files, paths
from qq.core.errors import QQError
from qq.dispatch.agents import envelope_tool
from qq.dispatch.agents.base import Launch, Session
from qq.dispatch.agents.vendor import Vendor
from qq.dispatch.events import Event
from qq.models.credentials import Credential
from qq.observe.spans import now
from qq.observe.usage import Usage
from qq.sandbox.context import ExtraAccess

_ENVELOPE_TOOL = "StructuredOutput"
_TOOLS = {
    "read": "Read",
    "bash": "Bash",
    "edit": "Edit",
    "write": "Write",
    "grep": "Grep",
    "find": "Glob",
    "ls": "Glob",
}
_RETRIES = 3
_EFFORTS = {"off": "low", "minimal": "low"}
# No hooks, MCP servers, skills or settings, from the checkout or elsewhere. The sandbox decides
# what is allowed, so Claude Code asks nothing.
_FLAGS = (
    "--print",
    "--verbose",
    "--output-format=stream-json",
    "--include-partial-messages",
    "--safe-mode",
    "--setting-sources=",
    "--strict-mcp-config",
    "--disable-slash-commands",
    "--permission-mode=bypassPermissions",
    "--system-prompt-snapshot=off",
)
_ENVIRONMENT = {
    "IS_SANDBOX": "1",  # or it will not skip its prompts as root
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK": "1",  # only a streamed call reports its tokens
    "CLAUDE_CODE_RETRY_WATCHDOG": "1",  # or it gives up on a long wait without saying how long
    "CLAUDE_CODE_EAGER_FLUSH": "1",  # qq ends it at its result; the session must be saved by then
    "BASH_DEFAULT_TIMEOUT_MS": "600000",
}


class Claude(Vendor):
    name = "claude"
    apis = ("anthropic-messages",)
    subscription = "anthropic"
    example = "anthropic/claude-opus-5-5"

    def refuse_unfit_role(self) -> None:
        if self.role.service_tier == "priority":
            raise QQError(f"claude cannot be {self.role.name}: it has no `service_tier: priority`.")

    def begin_turn(self) -> None:
        super().begin_turn()
        self.tokens: dict[str, Any] = {}
        self.held: list[Event] = []  # tool calls whose model call has not ended yet
        self.reset: float | None = None  # when the limit that it has met ends

    def launch(self, session: Session) -> Launch:
        credential = self.credential()
        private, sessions = self.folders(session, "projects")
        note = f"\n\n`{envelope_tool.NAME}` is the tool named {_ENVELOPE_TOOL}."
        files.append_lines(private / "role.md", note.encode())
        conversation = str(uuid.uuid5(uuid.NAMESPACE_OID, session.id))
        begun = any(sessions.glob(f"*/{conversation}.jsonl"))
        schema = envelope_tool.definition(paths.ENVELOPE_SCHEMA)["inputSchema"]
        tools = dict.fromkeys(_TOOLS[tool] for tool in self.role.tools)
        argv: list[str | Path] = [self.program, *_FLAGS, f"--model={self.choice.id}"]
        argv += [f"--tools={','.join(tools)}"]
        argv += ["--resume" if begun else "--session-id", conversation]
        argv += ["--append-system-prompt-file", private / "role.md"]
        argv += ["--json-schema", msgspec.json.encode(schema).decode()]
        if level := self.choice.thinking:
            argv.append(f"--effort={_EFFORTS.get(level, level)}")
        env = _ENVIRONMENT | {
            "CLAUDE_CONFIG_DIR": str(private),
            "ANTHROPIC_BASE_URL": self.choice.url,
            "ANTHROPIC_CUSTOM_HEADERS": "\n".join(map(": ".join, credential.headers.items())),
            _token_variable(credential): credential.token,
        }
        access = ExtraAccess(
            read=[self.installed], write=[private, sessions], endpoints=credential.endpoints
        )
        return Launch(
            argv=argv,
            env=env,
            access=access,
            secrets=credential.secrets,
            expires=credential.expires,
        )

    def translate(self, event: Any) -> Iterator[Event]:
        match event:
            case {"type": "stream_event", "event": streamed}:
                yield from self._streamed(streamed)
            case {"type": "assistant", "message": {"content": blocks}} if "error" not in event:
                for block in blocks:
                    self._note(block)
            case {"type": "user", "message": {"content": [*blocks]}}:
                yield from self._release()
                for block in blocks:
                    if block["type"] == "tool_result":
                        yield from self._tool_ended(block)
            case {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected"} as limit}:
                self.reset = float(limit["resetsAt"])
            case {"type": "system", "subtype": "api_retry"}:
                yield from self._retry(event)
            case {"type": "system", "subtype": "compact_boundary"}:
                self.said = "(compacted the session)"  # a call whose tokens it does not report
                yield self.model_call(Usage(unpriced_calls=1))
            case {"type": "result"}:
                if event["is_error"] and not event["subtype"].startswith("error_max_structured"):
                    yield self.model_call(error=_describe(event), retry_at=self.reset)
                yield Event("settled")

    def _streamed(self, event: Any) -> Iterator[Event]:
        match event:
            case {"type": "message_start", "message": message}:
                self.said = ""
                self.reset = None
                self.tokens = message["usage"]
            case {"type": "message_delta", "usage": usage, "delta": delta}:
                self.tokens |= {kind: count for kind, count in usage.items() if count is not None}
                yield self.model_call(self._usage(), cut=delta.get("stop_reason") == "max_tokens")
                yield from self._release()

    def _retry(self, event: dict[str, Any]) -> Iterator[Event]:
        attempt = event["attempt"]
        wait = event["retry_delay_ms"] / 1000
        retry_at = self.reset
        # Its own back-off stays under this, so a longer wait is one that the provider stated.
        if not retry_at and wait > 0.32 * 2**attempt:
            retry_at = time.time() + wait
        status = event["error_status"] or "Connection error:"
        yield self.model_call(error=f"{status} {event['error']}", retry_at=retry_at)
        if attempt > _RETRIES:  # it would go on for hours, and no fallback model would be tried
            yield Event("settled")

    def _usage(self) -> Usage:
        cached = self.tokens.get("cache_creation") or {}
        return self.spent(
            fresh=int(self.tokens.get("input_tokens") or 0),
            output=int(self.tokens.get("output_tokens") or 0),
            read=int(self.tokens.get("cache_read_input_tokens") or 0),
            written=int(self.tokens.get("cache_creation_input_tokens") or 0),
            kept_long=int(cached.get("ephemeral_1h_input_tokens") or 0),
        )

    def _note(self, block: dict[str, Any]) -> None:
        if block["type"] == "text":
            self.said += block["text"]
        elif block["type"] == "tool_use":
            given = block["input"]
            name = str(block["name"])
            subject = given.get("command") or given.get("file_path") or given.get("pattern") or ""
            name = envelope_tool.NAME if name == _ENVELOPE_TOOL else name.lower()
            self.held.append(Event("tool_start", name, str(subject), data=given))
            self.running[block["id"]] = Event("tool_start", name, data=given)

    def _release(self) -> Iterator[Event]:
        while self.held:
            yield self.held.pop(0)

    def _tool_ended(self, block: dict[str, Any]) -> Iterator[Event]:
        call = self.running.pop(block["tool_use_id"])
        output = block["content"]
        if not isinstance(output, str):
            output = "".join(part.get("text", "") for part in output)
        failed = bool(block.get("is_error"))
        self.asked = now()
        yield Event("tool_end", call.name, output, failed=failed, started=call.time)
        if call.name == envelope_tool.NAME and not failed:
            yield Event("envelope", data=call.data)


def _describe(result: dict[str, Any]) -> str:
    """A failed result's words, after the HTTP status if it gives one."""
    status = result.get("api_error_status") or ""
    said = result.get("result") or " ".join(result["errors"])
    said = said.removeprefix(f"API Error: {status} ")
    return f"{status} {said}".strip()


def _token_variable(credential: Credential) -> str:
    if credential.login or credential.token.startswith("sk-ant-oat"):
        return "CLAUDE_CODE_OAUTH_TOKEN"
    if credential.variable == "ANTHROPIC_AUTH_TOKEN":
        return "ANTHROPIC_AUTH_TOKEN"
    return "ANTHROPIC_API_KEY"
