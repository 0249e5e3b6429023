"""What Codex and Claude Code share: a model and its credential, from Pi's settings."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from qq.core import files, pins, programs
from qq.core.errors import QQError
from qq.dispatch.agents import briefing
from qq.dispatch.agents.base import Session, translated
from qq.dispatch.events import Event
from qq.dispatch.roles import Role
from qq.models import credentials, pi_models


class Vendor:
    name: str
    metered = True
    steerable = False
    apis: tuple[str, ...]  # the protocols it speaks, by Pi's names for them
    subscription: str  # the one provider whose login it can use
    example: str

    def __init__(self, role: Role, model: str | None) -> None:
        self.role = role
        self.secrets: list[str] = []
        try:
            self.choice = pi_models.choose(model or pi_models.default(self.apis, self.example))
        except QQError as error:
            raise QQError(f"{error} {self.name} needs a model such as {self.example}.") from None
        self.model = self.choice.reference
        self.provider = self.choice.provider
        self.priced = self.choice.priced
        if self.choice.api not in self.apis:
            raise QQError(
                f"{self.name} cannot use {self.model}, which speaks {self.choice.api}. "
                f"Give it a model that speaks {self.apis[0]}, such as {self.example}."
            )
        self.refuse_unfit_role()
        self.credential = credentials.resolve(self.choice)
        self.account = self.credential.account
        if self.credential.is_login and self.provider != self.subscription:
            raise QQError(f"{self.name} cannot use the {self.provider} login. Use the pi agent.")
        # Installs it, before the run's clock starts.
        self.program = programs.require(self.name)
        self.installed = self.program if programs.override(self.name) else pins.folder(self.name)
        self.begin_turn()

    def refuse_unfit_role(self) -> None:
        raise NotImplementedError

    def translate(self, event: Any) -> Iterator[Event]:
        raise NotImplementedError

    def begin_turn(self) -> None:
        self.said = ""  # by the model, in the call under way
        self.running: dict[str, Event] = {}  # tool calls, by id

    def folders(self, session: Session, link: str) -> tuple[Path, Path]:
        """A config folder for this turn alone, in which `link` leads to the lasting sessions."""
        private, sessions = session.fresh_folders()
        files.write_atomic(private / "role.md", briefing.text(self.role, session))
        (private / link).symlink_to(sessions)
        self.begin_turn()
        return private, sessions

    def read(self, line: bytes) -> Iterator[Event]:
        return translated(line, self.translate)

    def model_call(self, *, error: str = "", cut: bool = False) -> Event:
        """The event for a model call that has just ended."""
        text = error or self.said
        self.said = ""
        return Event(
            "model", f"{self.provider}/{self.choice.id}", text, failed=bool(error), cut=cut
        )
