"""What a Pi session file says about time and money. Its prompts and output are never kept."""

import hashlib
import json
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from msgspec import Struct

from qq.core.errors import QQError
from qq.observe import reading, usage

_MALFORMED = (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError)


class Call(Struct):
    id: str  # the same in every copy of the entry
    name: str
    start: datetime
    end: datetime
    failed: bool
    attributes: dict[str, Any]


class Session(Struct):
    id: str
    started: datetime
    forked: bool
    moments: list[datetime] = []  # when each entry was written
    calls: list[Call] = []
    skipped: int = 0  # bad lines


def read(path: Path) -> Session:
    if not path.is_file():
        raise QQError(f"{path} is not a file. Pi keeps its sessions under ~/.pi/agent/sessions.")
    blocks = reading.blocks(path, 0, path.stat().st_size)
    lines = (line for block in blocks for line in block.split(b"\n") if line.strip())
    session = _header(next(lines, b""), path)
    model, asked = None, session.started
    for line in lines:
        try:
            # Not msgspec: it refuses the half surrogate pairs that JavaScript strings can hold.
            entry = json.loads(line)
            moment = _moment(entry["timestamp"])
            message = entry["message"] if entry["type"] == "message" else entry
            if entry["type"] == "model_change":
                model = f"{entry['provider']}/{entry['modelId']}"
            elif message.get("model"):
                model = "/".join(filter(None, [message.get("provider"), message["model"]]))
            if message.get("role") == "assistant":
                asked = moment
            key = f"{entry.get('id')} {moment.isoformat()}"
            session.calls += _calls(key, message, moment, model, asked)
            session.moments.append(moment)
        except _MALFORMED:
            session.skipped += 1
    return session


def _header(line: bytes, path: Path) -> Session:
    try:
        header = json.loads(line)
        if header["type"] == "session":
            forked = bool(header.get("parentSession"))
            return Session(_text(header["id"]), _moment(header["timestamp"]), forked)
    except _MALFORMED:
        pass
    raise QQError(f"{path} is not a Pi session: its first line is not a session header.")


def _moment(text: str) -> datetime:
    return datetime.fromisoformat(text).astimezone(UTC)


def _text(value: object) -> str:
    return str(value).encode(errors="replace").decode()


def _id(key: str) -> str:
    return hashlib.sha256(ascii(key).encode()).hexdigest()[:16]


def _calls(
    key: str, message: dict[str, Any], end: datetime, model: str | None, asked: datetime
) -> list[Call]:
    """`asked` is when the latest model call ended, and so asked for its tools."""
    found, role = [], message.get("role")
    stamp = message.get("timestamp")
    inner = min(end, datetime.fromtimestamp(stamp / 1000, UTC)) if isinstance(stamp, int) else end
    if role == "toolResult":
        took = message.get("durationMs")
        # Tools that ran side by side are all written when the last one ends.
        start = min(asked, inner) if took is None else inner - timedelta(milliseconds=max(0, took))
        tool = {"gen_ai.tool.name": _text(message["toolName"])}
        found.append(
            Call(
                _id(f"{key} tool"), "execute_tool", start, inner, bool(message.get("isError")), tool
            )
        )
    # Compactions, branch summaries, cache warming and tools that call a model have usage too.
    if role == "assistant" or message.get("usage"):
        spent = usage.from_pi(message.get("usage") or {}, priced=False).attributes()
        failed = message.get("stopReason") in ("error", "aborted")
        named = {"gen_ai.request.model": model and _text(model)}
        start, end = (inner, end if role == "assistant" else inner)
        found.append(Call(_id(key), "chat", start, end, failed, named | spent))
    return found
