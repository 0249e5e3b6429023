"""Text that a command takes as an argument, or for `-` from the standard input."""

import os
import sys

from qq.core import files


def read(argument: str, what: str, limit: int = files.MB) -> str:
    """Returns the text, or refuses more than `limit` bytes of it. `what` names it in errors."""
    content = sys.stdin.buffer.read(limit + 1) if argument == "-" else os.fsencode(argument)
    return files.decode_text(content, what, limit)
