"""The words for a merge order and for Changes that clash, in a terminal and on the board."""

from qq.core.text import listing, one_line
from qq.delivery.batch.conflicts import Conflict


def order(tasks: list[str], checked: bool) -> str:
    if not tasks:
        return "out of date; `qq deliver --ready` finds it again"
    how = "the checks pass on the result" if checked else "git merges them; no check is declared"
    return f"{one_line(', '.join(tasks), 4000)} ({how})"


def conflict(found: Conflict) -> list[str]:
    if found.checks:
        how = f"which together fail {listing((f'`{check}`' for check in found.checks), 3)}"
    else:
        how = f"in {listing(found.files, 3)}"
    return [one_line(f"{' and '.join(found.tasks)}, {how}", 400), f"  {'  '.join(found.where)}"]
