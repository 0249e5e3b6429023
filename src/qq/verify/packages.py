"""Which checks a change calls for: those of the packages it touches, and of their dependents."""

from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import NamedTuple

from qq.core.config import Gate


class Check(NamedTuple):
    command: str
    package: str | None = None
    folder: str = "."


def affected(gate: Gate, changed: Iterable[str]) -> list[str]:
    """In the order declared. A change outside every package, or none at all, affects them all."""
    folders = {name: PurePosixPath(package.path) for name, package in gate.packages.items()}
    found: set[str] = set()
    for path in map(PurePosixPath, changed):
        owners = {name for name, folder in folders.items() if path.is_relative_to(folder)}
        found |= owners or set(folders)
    while more := {n for n, p in gate.packages.items() if found & set(p.depends_on)} - found:
        found |= more
    return [name for name in gate.packages if name in found or not found]


def checks(gate: Gate, changed: Iterable[str] = ()) -> list[Check]:
    own = [
        Check(command, name, gate.packages[name].path)
        for name in affected(gate, changed)
        for command in gate.packages[name].checks
    ]
    return [*map(Check, gate.checks), *own]
