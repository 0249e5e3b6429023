"""What a scan finds."""

from collections.abc import Callable
from dataclasses import dataclass, field

from qq.delivery.trash.storage import Item


@dataclass(kw_only=True)
class Nomination:
    """Something that could go."""

    kind: str
    name: str
    evidence: str
    state: str  # apply acts only while this is what it was at the scan
    item: Callable[[], Item] | None = None  # what goes to the trash
    delete: Callable[[], None] | None = None  # for what does not: caches, and the trash itself
    branch: str | None = None  # nominations that share one go or stay together


@dataclass
class Remark:
    """What happened to one thing, or why nothing did."""

    kind: str
    name: str
    reason: str = ""


class Unexamined(Remark):
    """Something that is held back only because looking at it failed."""


@dataclass
class Findings:
    nominations: list[Nomination] = field(default_factory=list)
    held: list[Remark] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # the scan judged by less than it wanted
    errors: list[str] = field(default_factory=list)  # a part of the scan did not happen
    judged_by: str = ""

    @property
    def problems(self) -> list[str]:
        return [*self.errors, *self.warnings]

    def hold(self, kind: str, name: str, reason: str) -> None:
        self.held.append(Remark(kind, name, reason))


def unrecordable(name: str) -> str | None:
    """Returns why the trash cannot record `name`: git and files allow more than UTF-8."""
    if name.encode(errors="replace").decode() != name:
        return "its name is not UTF-8"
    return None
