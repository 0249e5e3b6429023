"""Pi, run in JSON mode from a per-turn agent folder that holds one credential."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import msgspec

from qq.core import files, paths
from qq.core.errors import QQError
from qq.dispatch.agents.base import Launch, Session, translated
from qq.dispatch.agents.envelope_tool import NAME as ENVELOPE_TOOL
from qq.dispatch.events import Event
from qq.dispatch.roles import Role
from qq.models import pi_install, pi_models
from qq.observe import usage
from qq.observe.spans import now
from qq.sandbox.context import ExtraAccess, guidance

# These repeat other events, and can be as large as the whole conversation.
_REPEATS = tuple(
    b'{"type":"%s"' % kind
    for kind in (
        b"message_update",
        b"message_start",
        b"tool_execution_update",
        b"turn_end",
        b"agent_end",
    )
)


class Pi:
    name = "pi"
    metered = True

    def __init__(self, role: Role, model: str | None) -> None:
        self.role = role
        self.choice = pi_models.choose(model)
        self.model = self.choice.reference
        self.provider, self.priced = self.choice.provider, self.choice.priced
        if role.service_tier == "priority" and "openai" not in self.choice.api:
            raise QQError(f"{role.manifest}: `service_tier: priority` needs an OpenAI-style model.")
        # Refuses now, before a worktree is made.
        self.secrets = pi_models.access(self.choice, role.timeout).secrets

    def launch(self, session: Session) -> Launch:
        access, warmed = pi_models.access(self.choice, self.role.timeout), pi_install.warmed()
        self.secrets = list(dict.fromkeys([*self.secrets, *access.secrets]))  # a refreshed login
        private, sessions = session.folder / "agent", files.private_dir(session.folder / "sessions")
        files.remove_tree(private)
        for name, content in access.files.items():
            files.write_atomic(private / name, msgspec.json.encode(content))
        files.write_atomic(private / "role.md", session.system_prompt)
        # An untracked or relative symlink does not carry over to another worktree.
        shared = guidance(session.repo)
        if shared and not (session.tree / "AGENTS.md").exists():
            files.write_atomic(private / "AGENTS.md", shared.read_bytes())

        command, installed = pi_install.command()
        argv: list[str | Path] = [
            *command, *pi_install.FLAGS, "--model", self.model,
            "--tools", ",".join([*self.role.tools, ENVELOPE_TOOL]),
            "--session-dir", sessions, "--session-id", session.id,
            "--append-system-prompt", private / "role.md", "--extension", warmed / "envelope.mjs",
            *(part for skill in self.role.skills for part in ("--skill", str(skill))),
        ]  # fmt: skip
        env = pi_install.environment(private, warmed) | access.env
        if self.role.service_tier == "priority":
            env["QQ_SERVICE_TIER"] = "priority"
        read = [*installed, warmed, paths.ENVELOPE_SCHEMA]
        extra = ExtraAccess(read, write=[private, sessions], endpoints=access.endpoints)
        return Launch(argv, env, extra, access.secrets, private, sessions, access.expires)

    def read(self, line: bytes) -> Iterator[Event]:
        if not line.startswith(_REPEATS):
            yield from translated(line, self._translate)

    def _translate(self, event: dict[str, Any]) -> Iterator[Event]:
        kind, model = event["type"], f"{self.choice.provider}/{self.choice.id}"
        if kind == "message_end" and (message := event["message"])["role"] == "assistant":
            failed = message["stopReason"] in ("error", "aborted")
            text = str(message.get("errorMessage")) if failed else _text(message)
            started = datetime.fromtimestamp(message["timestamp"] / 1000, UTC)
            spent = usage.from_pi(message["usage"], self.choice.priced)
            cut = message["stopReason"] == "length"
            yield Event("model", model, text, failed, started=started, usage=spent, cut=cut)
        elif kind == "compaction_end" and (used := (event.get("result") or {}).get("usage")):
            spent = usage.from_pi(used, self.choice.priced)
            yield Event("model", model, "(compacted the session)", started=now(), usage=spent)
        elif kind == "tool_execution_start":
            given = event["args"]
            subject = given.get("command") or given.get("path") or given.get("pattern") or ""
            yield Event("tool_start", str(event["toolName"]), str(subject), data=given)
        elif kind == "tool_execution_end":
            tool, result, failed = str(event["toolName"]), event["result"], bool(event["isError"])
            started = now() - timedelta(milliseconds=event.get("durationMs") or 0)
            yield Event("tool_end", tool, _text(result), failed, started=started)
            if tool == ENVELOPE_TOOL and not failed:
                yield Event("envelope", data=result["details"])
        elif kind == "agent_settled":
            yield Event("settled")


def _text(message: dict[str, Any]) -> str:
    return "".join(str(part["text"]) for part in message["content"] if part["type"] == "text")
