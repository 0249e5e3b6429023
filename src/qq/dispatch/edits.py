"""What a tool call that edits or writes a file changes, as a diff for the transcript."""

import difflib
from typing import Any

# Each agent's names for the text before and after.
_PAIRS = (("oldText", "newText"), ("old_string", "new_string"), ("oldString", "newString"))
_MOST_COMPARED = 400  # lines; past that, comparing them could take long


def as_diff(arguments: Any) -> str:
    """Returns the diff that a call's arguments describe. Empty for any other call."""
    if isinstance(arguments, list):
        return "\n".join(filter(None, map(as_diff, arguments)))
    if not isinstance(arguments, dict):
        return ""
    for old, new in _PAIRS:
        if old in arguments:
            return _between(str(arguments[old]), str(arguments.get(new, "")))
    if isinstance(arguments.get("content"), str):
        return _between("", arguments["content"])
    if isinstance(arguments.get("diff"), str):
        return str(arguments["diff"])
    return as_diff(arguments.get("edits"))


def _between(old: str, new: str) -> str:
    before = old.splitlines()
    after = new.splitlines()
    if not before or len(before) + len(after) > _MOST_COMPARED:
        return "\n".join([*(f"-{line}" for line in before), *(f"+{line}" for line in after)])
    lines = list(difflib.unified_diff(before, after, n=_MOST_COMPARED, lineterm=""))
    return "\n".join(lines[3:])  # without the names of the two files, and the one hunk's header
