"""Which checks a change calls for: those of the packages it touches, and of their dependents."""

from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import NamedTuple

from qq.core.config import Gate


class Check(NamedTuple):
    command: str
    package: str | None = None
    folder: str = "."

    @property
    def title(self) -> str:
        return f"{self.package}: {self.command}" if self.package else self.command


def affected(gate: Gate, changed: Iterable[str]) -> list[str]:
    """The packages that `changed` touches, and their dependents, in the order declared.

    A change outside every package, or none at all, affects them all.
    """
    found: set[str] = set()
    for path in changed:
        found |= _owners(gate, PurePosixPath(path)) or set(gate.packages)
    if not found:
        return list(gate.packages)
    while more := _dependents(gate, found) - found:
        found |= more
    return [name for name in gate.packages if name in found]


def _owners(gate: Gate, path: PurePosixPath) -> set[str]:
    return {name for name, package in gate.packages.items() if path.is_relative_to(package.path)}


def _dependents(gate: Gate, names: set[str]) -> set[str]:
    return {name for name, package in gate.packages.items() if names & set(package.depends_on)}


def checks(gate: Gate, changed: Iterable[str] = ()) -> list[Check]:
    """The repository's own checks, and then those of each affected package."""
    wanted = list(map(Check, gate.checks))
    for name in affected(gate, changed):
        package = gate.packages[name]
        for command in package.checks:
            wanted.append(Check(command, name, package.path))
    return wanted
