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
    """A span's true status, and its outcome if it has one."""
    if facts.exit_status in _SIGNALLED and (status, source) == ("error", "qq-dispatch"):
        state = _state(str(facts.run or ""))
        outcome = state if state in ("complete", "failed", "stopped") else "unresolved"
        return "ok" if outcome == "complete" else "error", outcome
    return status, None if facts.outcome is None else str(facts.outcome)


def _state(run_id: str) -> str | None:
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
