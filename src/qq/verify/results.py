"""How a setup or check command ended, and what several add up to."""

import os
from datetime import datetime
from pathlib import Path
from typing import Literal

from msgspec import Struct

from qq.core.text import clip, elapsed, printable
from qq.sandbox.records import OverCap

Kind = Literal["checkout", "install", "setup", "check"]
Verdict = Literal["green", "red", "unchecked"]
EXCERPT = 6000
TIMED_OUT = 124  # as timeout(1) has it
OVER_CAP = 137  # as a shell reports a kill


class Result(Struct):
    kind: Kind
    command: str
    commit: str
    exit_code: int
    started: datetime
    ended: datetime
    log: str
    package: str | None = None
    timed_out: bool = False
    over_cap: OverCap | None = None
    remembered: bool = False  # from an earlier run on the same inputs

    @property
    def title(self) -> str:
        return f"{self.package}: {self.command}" if self.package else self.command

    @property
    def passed(self) -> bool:
        return self.exit_code == 0

    @property
    def ending(self) -> str:
        if self.over_cap:
            return self.over_cap.reason
        if self.timed_out:
            return f"hung and was stopped after {elapsed(self.started, self.ended)}"
        return f"exited {self.exit_code}"

    @property
    def report(self) -> Path:
        """Where its tests are listed, if it has reported any."""
        return Path(self.log).with_suffix(".tests")

    def excerpt(self, limit: int = EXCERPT) -> str:
        """The start and end of the log, without reading the rest."""
        with open(self.log, "rb") as log:
            text = log.read(limit * 2)
            size = log.seek(0, os.SEEK_END)
            if size > len(text):
                log.seek(max(len(text), size - limit * 2))
                text += log.read()
        return clip(printable(text.decode(errors="replace")), limit).strip()

    def failure(self) -> str:
        """One sentence on how it ended."""
        where = f"a fresh checkout of {self.commit[:12]}"
        return f"`{self.title}` {self.ending} on {where}."

    def output(self) -> str:
        """Where its log is, and an excerpt."""
        return f"Full log: {self.log}\n\n{self.excerpt()}"


def verdict(results: list[Result]) -> Verdict:
    if not all(result.passed for result in results):
        return "red"
    if any(result.kind == "check" for result in results):
        return "green"
    return "unchecked"
