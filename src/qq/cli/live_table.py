"""A table on stderr that rich redraws in place. Import this only to draw one: rich loads slowly."""

import io
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from qq.core.text import one_line

_SPARE_LINES = 4  # the header, the footer and the prompt


class _Stderr(io.StringIO):
    """Writes to stderr and ignores errors, since a terminal that has gone must not end the work."""

    def write(self, text: str) -> int:
        with suppress(OSError):
            print(text, end="", file=sys.stderr, flush=True)
        return len(text)


@contextmanager
def shown(
    header: Sequence[str],
    rows: Callable[[int], Sequence[Sequence[str]]],
    footer: Callable[[], str],
) -> Iterator[None]:
    """Keeps the table on the screen, then erases it. `rows` is told how many there is room for."""
    console = Console(file=_Stderr(), force_terminal=True, color_system=None)

    def draw() -> Group:
        table = Table.grid(padding=(0, 2), expand=True)
        for _ in header[:-1]:
            table.add_column(no_wrap=True)
        table.add_column(no_wrap=True, ratio=1)
        room = max(console.height - _SPARE_LINES, 1)
        for row in (header, *rows(room)):
            table.add_row(*map(_literal, row))
        return Group(table, _literal(footer()))

    with Live(
        console=console,
        get_renderable=draw,
        refresh_per_second=5,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    ):
        console.show_cursor()  # or a qq that is killed would leave it hidden
        yield


def _literal(text: str) -> Text:
    """Returns one line that rich neither reads as markup nor wraps."""
    return Text(one_line(text, 200), no_wrap=True, overflow="ellipsis")
