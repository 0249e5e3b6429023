"""What a Pi session file says about time and money. Its prompts and output are never kept."""

import hashlib
import json
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from msgspec import Struct

from qq.core.errors import QQError
from qq.observe import reading, usage

_MALFORMED = (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError)


class Call(Struct):
    id: str  # the same in every copy of the entry
    version_1_id: str  # its id before Pi, on opening an old session, gave each entry one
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
    """Reads a session file. Its bad lines are counted and skipped."""
    if not path.is_file():
        raise QQError(f"{path} is not a file. Pi keeps its sessions under ~/.pi/agent/sessions.")
    lines = _lines(path)
    session = _header(next(lines, b""), path)
    model = None
    asked = session.started  # when the latest model call ended, and so asked for its tools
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
            key = entry.get("id")
            calls = []
            if message.get("role") == "toolResult":
                calls.append(_tool_call(key, message, written=moment, asked=asked))
            # Compactions, branch summaries, cache warming and tools that call a model have usage.
            if message.get("role") == "assistant" or message.get("usage"):
                calls.append(_model_call(key, message, written=moment, model=model))
            session.calls += calls
            session.moments.append(moment)
        except _MALFORMED:
            session.skipped += 1
    return session


def _lines(path: Path) -> Iterator[bytes]:
    """Yields the lines that are not blank."""
    for block in reading.blocks(path, 0, path.stat().st_size):
        yield from filter(bytes.strip, block.split(b"\n"))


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
    """Returns `value` as text that UTF-8 can hold."""
    return str(value).encode(errors="replace").decode()


def _id(entry_id: object, written: datetime, suffix: str = "") -> str:
    key = f"{entry_id} {written.isoformat()}{suffix}"
    return hashlib.sha256(ascii(key).encode()).hexdigest()[:16]


def _own_time(message: dict[str, Any], written: datetime) -> datetime:
    """Returns the time that a message carries itself: a reply's start, or a tool's end."""
    stamp = message.get("timestamp")
    if not isinstance(stamp, int):
        return written
    return min(written, datetime.fromtimestamp(stamp / 1000, UTC))


def _tool_call(key: object, message: dict[str, Any], *, written: datetime, asked: datetime) -> Call:
    # Tools that ran side by side are all written when the last one ends.
    end = _own_time(message, written)
    start = min(asked, end)
    if message.get("durationMs") is not None:
        start = end - timedelta(milliseconds=max(0, message["durationMs"]))
    return Call(
        id=_id(key, written, " tool"),
        version_1_id=_id(None, written, " tool"),
        name="execute_tool",
        start=start,
        end=end,
        failed=bool(message.get("isError")),
        attributes={"gen_ai.tool.name": _text(message["toolName"])},
    )


def _model_call(
    key: object, message: dict[str, Any], *, written: datetime, model: str | None
) -> Call:
    start = _own_time(message, written)
    spent = usage.from_pi(message.get("usage") or {}, failed=message.get("stopReason") == "error")
    return Call(
        id=_id(key, written),
        version_1_id=_id(None, written),
        name="chat",
        start=start,
        end=written if message.get("role") == "assistant" else start,
        failed=message.get("stopReason") in ("error", "aborted"),
        attributes={"gen_ai.request.model": model and _text(model)} | spent.attributes(),
    )
