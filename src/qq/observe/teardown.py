"""Telling a teardown signal from a failure, in spans of pi-subagents-based dispatchers.

Those end a finished child with a signal, and record its exit status as an error.
"""

import os
import re
from pathlib import Path

import msgspec

from qq.core import files
from qq.core.errors import QQError
from qq.observe.reading import Facts

_SIGNALLED = (143, 130, 129, "143", "130", "129")


class _Status(msgspec.Struct):
    state: str


def resolve(status: str, source: str, facts: Facts) -> tuple[str, str | None]:
    """Returns a span's true status, and its outcome if it has one."""
    if facts.exit_status in _SIGNALLED and status == "error" and source == "qq-dispatch":
        state = _state(str(facts.run or ""))
        if state == "complete":
            return "ok", state
        if state in ("failed", "stopped"):
            return "error", state
        return "error", "unresolved"
    if facts.outcome is None:
        return status, None
    return status, str(facts.outcome)


def _state(run_id: str) -> str | None:
    """Returns the state that pi-subagents recorded for a run, if it can be read."""
    if not re.fullmatch(r"\w[\w.:-]*", run_id):
        return None
    default = Path(os.environ.get("TMPDIR") or "/tmp", f"pi-subagents-uid-{os.getuid()}")
    root = Path(os.environ.get("QQ_DISPATCH_RUNTIME_ROOT") or default)
    path = root / "async-subagent-runs" / run_id / "status.json"
    try:
        if not path.is_file():  # opening a FIFO would hang
            return None
        return msgspec.json.decode(files.read_text(path, 16 * files.MB), type=_Status).state
    except (OSError, QQError, msgspec.DecodeError, RecursionError):
        return None
