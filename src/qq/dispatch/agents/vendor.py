"""What Codex and Claude Code share: a model, its credential and its price, from Pi's settings."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from qq.core import files, pins, programs
from qq.core.errors import QQError
from qq.dispatch.agents import briefing
from qq.dispatch.agents.base import Session, translated
from qq.dispatch.events import Event
from qq.dispatch.roles import Role
from qq.models import pi_models
from qq.observe.spans import now
from qq.observe.usage import Usage


class Vendor:
    name: str
    metered = True
    apis: tuple[str, ...]  # the protocols it speaks, by Pi's names for them
    subscription: str  # the one provider whose login it can use
    example: str

    def __init__(self, role: Role, model: str | None) -> None:
        self.role, self.secrets = role, list[str]()
        try:
            self.choice = pi_models.choose(model or pi_models.default(self.apis, self.example))
        except QQError as error:
            raise QQError(f"{error} {self.name} needs a model such as {self.example}.") from None
        self.model, self.provider = self.choice.reference, self.choice.provider
        self.priced = self.choice.priced
        if self.choice.api not in self.apis:
            raise QQError(
                f"{self.name} cannot use {self.model}, which speaks {self.choice.api}. "
                f"Give it a model that speaks {self.apis[0]}, such as {self.example}."
            )
        self.refuse_unfit_role()
        self.access()
        # Installs it, before the run's clock starts.
        self.program = programs.require(self.name)
        self.installed = self.program if programs.override(self.name) else pins.folder(self.name)
        self.begin_turn()

    def refuse_unfit_role(self) -> None:
        raise NotImplementedError

    def translate(self, event: Any) -> Iterator[Event]:
        raise NotImplementedError

    def begin_turn(self) -> None:
        self.said, self.asked, self.running = "", now(), dict[str, Event]()

    def access(self) -> pi_models.Access:
        access = pi_models.access(self.choice, self.role.timeout)
        if access.login and self.provider != self.subscription:
            raise QQError(f"{self.name} cannot use the {self.provider} login. Use the pi agent.")
        self.secrets = list(dict.fromkeys([*self.secrets, *access.secrets]))
        return access

    def folders(self, session: Session, link: str) -> tuple[Path, Path]:
        """A config folder for this turn alone, in which `link` leads to the lasting sessions."""
        private, sessions = session.folder / "agent", files.private_dir(session.folder / "sessions")
        files.remove_tree(private)
        files.write_atomic(private / "role.md", briefing.text(self.role, session))
        (private / link).symlink_to(sessions)
        self.begin_turn()
        return private, sessions

    def read(self, line: bytes) -> Iterator[Event]:
        return translated(line, self.translate)

    def called(self, usage: Usage | None, error: str = "", cut: bool = False) -> Event:
        """The event for a model call that has just ended."""
        name, text, started = f"{self.provider}/{self.choice.id}", error or self.said, self.asked
        self.said, self.asked = "", now()
        return Event("model", name, text, bool(error), started=started, usage=usage, cut=cut)

    def spent(self, fresh: int, output: int, read: int, written: int, kept_long: int = 0) -> Usage:
        """`kept_long` of the written tokens are cached for an hour, at twice the input price."""
        if not self.priced:
            return Usage(fresh, output, read, written, None, 1)
        rates, size = self.choice.price, fresh + read + written
        for tier in sorted(rates.get("tiers", []), key=lambda tier: tier["inputTokensAbove"]):
            rates = tier if size > tier["inputTokensAbove"] else rates
        counts = {
            "input": fresh + 2 * kept_long, "output": output,
            "cacheRead": read, "cacheWrite": written - kept_long,
        }  # fmt: skip
        cost = sum(rates.get(kind, 0) * count for kind, count in counts.items()) / 1e6
        return Usage(fresh, output, read, written, cost)
