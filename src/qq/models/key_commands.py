"""Pi's `!command` values. Each is run once, and again when the provider refuses what it gave."""

import os
import threading
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from qq.core import process, programs
from qq.core.errors import QQError
from qq.models.pi_models import agent_folder

_printed: dict[str, str] = {}
_running = threading.Lock()


@dataclass(frozen=True)
class KeyCommand:
    command: str = field(repr=False)

    def value(self, refused: Collection[str] = ()) -> str:
        """Returns what it printed last, or runs it again if that is among `refused`."""
        known = _printed.get(self.command)
        if known and known not in refused:
            return known
        with _running:
            if _printed.get(self.command) == known:  # else another call has just run it
                _printed[self.command] = self._run()
            return _printed[self.command]

    def _run(self) -> str:
        env = programs.safe_search(os.environ)
        argv = ["/bin/sh", "-c", self.command]
        done = process.run(argv, cwd=Path.home(), env=env, timeout=60, check=False)
        if done.returncode or not done.stdout.strip():
            raise QQError(
                f"A key command in {agent_folder()} gave no key (exit {done.returncode})."
            )
        return done.stdout.decode().strip()
