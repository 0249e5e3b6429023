"""Claude Code, run in print mode with none of its own settings files."""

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
from qq.models.relay import Relay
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
    "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK": "1",  # only a streamed call is reported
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
        if self.role.mcp_servers:
            raise QQError(
                f"claude cannot be {self.role.name}: the mode that keeps a checkout's settings "
                "from it also turns off the role's MCP servers. Use another agent."
            )

    def begin_turn(self) -> None:
        super().begin_turn()
        self.held: list[Event] = []  # tool calls whose model call has not ended yet

    def launch(self, session: Session) -> Launch:
        relay = Relay(self.credential)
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
        headers = map(": ".join, self.credential.headers.items())
        way_to_model = {
            "ANTHROPIC_BASE_URL": relay.url,
            "ANTHROPIC_CUSTOM_HEADERS": "\n".join(headers),
            _token_variable(relay): relay.placeholder,
        }
        # Or a repository's live tests would find what looks like a key, and run.
        files.write_atomic(private / "commands.sh", f"unset {' '.join(way_to_model)}\n")
        env = _ENVIRONMENT | way_to_model
        env["CLAUDE_CONFIG_DIR"] = str(private)
        env["CLAUDE_ENV_FILE"] = str(private / "commands.sh")
        access = ExtraAccess(read=[self.installed], write=[private, sessions])
        return Launch(argv=argv, env=env, access=access, relay=relay)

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
            case {"type": "system", "subtype": "api_retry"}:
                yield from self._retry(event)
            case {"type": "system", "subtype": "compact_boundary"}:
                self.said = "(compacted the session)"
                yield self.model_call()
            case {"type": "result"}:
                if event["is_error"] and not event["subtype"].startswith("error_max_structured"):
                    yield self.model_call(error=_describe(event))
                yield Event("settled")

    def _streamed(self, event: Any) -> Iterator[Event]:
        match event:
            case {"type": "message_start"}:
                self.said = ""
            case {"type": "message_delta", "delta": delta}:
                yield self.model_call(cut=delta.get("stop_reason") == "max_tokens")
                yield from self._release()

    def _retry(self, event: dict[str, Any]) -> Iterator[Event]:
        status = event["error_status"] or "Connection error:"
        yield self.model_call(error=f"{status} {event['error']}")
        # It would go on for hours, share no pause, and try no fallback model.
        if event["attempt"] > _RETRIES:
            yield Event("settled")

    def _note(self, block: dict[str, Any]) -> None:
        if block["type"] == "text":
            self.said += block["text"]
        elif block["type"] == "tool_use":
            given = block["input"]
            name = str(block["name"])
            subject = given.get("command") or given.get("file_path") or given.get("pattern") or ""
            name = envelope_tool.NAME if name == _ENVELOPE_TOOL else name.lower()
            call = str(block["id"])
            self.held.append(Event("tool_start", name, str(subject), data=given, call=call))
            self.running[block["id"]] = Event("tool_start", name, data=given, call=call)

    def _release(self) -> Iterator[Event]:
        while self.held:
            yield self.held.pop(0)

    def _tool_ended(self, block: dict[str, Any]) -> Iterator[Event]:
        call = self.running.pop(block["tool_use_id"])
        output = block["content"]
        if not isinstance(output, str):
            output = "".join(part.get("text", "") for part in output)
        failed = bool(block.get("is_error"))
        yield Event("tool_end", call.name, output, failed=failed, started=call.time, call=call.call)
        if call.name == envelope_tool.NAME and not failed:
            yield Event("envelope", data=call.data)


def _describe(result: dict[str, Any]) -> str:
    """A failed result's words, after the HTTP status if it gives one."""
    status = result.get("api_error_status") or ""
    said = result.get("result") or " ".join(result["errors"])
    said = said.removeprefix(f"API Error: {status} ")
    return f"{status} {said}".strip()


def _token_variable(relay: Relay) -> str:
    credential = relay.credential
    if credential.is_login or relay.placeholder.startswith("sk-ant-oat"):
        return "CLAUDE_CODE_OAUTH_TOKEN"
    if credential.variable == "ANTHROPIC_AUTH_TOKEN":
        return "ANTHROPIC_AUTH_TOKEN"
    return "ANTHROPIC_API_KEY"
