"""An issue's id as a Task. It is not `#12`, which a shell would take for a comment."""

import re

PREFIX = "issue"
_ID = re.compile(rf"(?:#|{PREFIX}-)([0-9]{{1,9}})", re.IGNORECASE)


def of(number: int) -> str:
    return f"{PREFIX}-{number}"


def number(id: str) -> int | None:
    """Returns the number in `issue-12` or `#12`."""
    found = _ID.fullmatch(id.strip())
    return int(found[1]) if found else None
