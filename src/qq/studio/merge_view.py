"""The words for a merge order and for Changes that clash, in a terminal and on the board."""

from qq.core.text import listing, one_line
from qq.delivery.batch.conflicts import Conflict
from qq.delivery.batch.records import Green

_KNOWN: dict[Green, str] = {
    "after each": "the checks pass after each merge",
    "after all": "the checks pass once all are merged; the steps between were not checked",
    "nowhere": "git merges them; no check is declared",
}


def order(tasks: list[str], green: Green) -> str:
    if not tasks:
        return "out of date; `qq deliver --ready` finds it again"
    return f"{one_line(', '.join(tasks), 4000)} ({_KNOWN[green]})"


def conflict(found: Conflict) -> list[str]:
    """Returns a line on what clashes, and then the places to look."""
    places = ["  ".join(found.where)]
    if found.checks:
        how = f"which together fail {listing((f'`{check}`' for check in found.checks), 3)}"
        places.append(f"log: {found.log}")
    else:
        how = f"in {listing(found.files, 3)}"
    return [one_line(f"{' and '.join(found.tasks)}, {how}", 400), *places]
