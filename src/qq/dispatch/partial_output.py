"""What the commands that have not ended have printed so far. It outlasts a run that is stopped."""

import time

from qq.core import files
from qq.core.layout import RunFolder
from qq.core.text import clip
from qq.dispatch.events import Event

_LONGEST = 16_000
_PAUSE = 0.5  # seconds between writes


class _Stored(files.Record):
    by_call: dict[str, tuple[str, str]] = {}  # each command, and its output


class Keeper:
    """Follows one turn's events. Output that is replaced so often has no place in the log."""

    def __init__(self, folder: RunFolder) -> None:
        self._path = folder.partial_output
        self._commands: dict[str, str] = {}
        self._stored = _Stored()
        self._is_saved = not self._path.exists()
        self._saved_at = 0.0

    def see(self, event: Event) -> None:
        if event.kind == "tool_start":
            self._commands[event.call] = event.text
        elif event.kind == "tool_output" and event.text:
            command = self._commands.get(event.call, "")
            self._stored.by_call[event.call] = (command, clip(event.text, _LONGEST))
            self._is_saved = False
        elif event.kind == "tool_end" and event.call in self._stored.by_call:
            del self._stored.by_call[event.call]
            self._is_saved = False

    def save_if_due(self) -> None:
        if time.monotonic() > self._saved_at + _PAUSE:
            self.save()

    def save(self) -> None:
        if self._is_saved:
            return
        files.save(self._path, self._stored)
        self._is_saved = True
        self._saved_at = time.monotonic()


def read(folder: RunFolder) -> list[tuple[str, str]]:
    """Returns each unfinished command, with its output so far."""
    if not folder.partial_output.exists():
        return []
    return list(files.load(folder.partial_output, _Stored).by_call.values())
