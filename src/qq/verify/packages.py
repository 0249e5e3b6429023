"""What a change calls for: the checks of the packages it affects, and what prepares those."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import NamedTuple

from qq.core.config import Gate
from qq.verify.results import Kind

_WILDCARDS = {"**/": "(.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


class Check(NamedTuple):
    command: str
    package: str | None = None
    folder: str = "."
    only: tuple[str, ...] = ()  # the files whose tests are wanted; with none, all are

    @property
    def title(self) -> str:
        return f"{self.package}: {self.command}" if self.package else self.command


class Step(NamedTuple):
    kind: Kind
    check: Check


def affected(gate: Gate, changed: Iterable[str]) -> list[str]:
    """The packages that `changed` touches, and their dependents, in the order declared.

    A change outside every package, or none at all, affects them all. An ignored path affects none.
    """
    paths = list(changed)
    if not paths:
        return list(gate.packages)
    ignored = list(map(_matcher, gate.ignore))
    found: set[str] = set()
    for path in paths:
        if not any(pattern.fullmatch(path) for pattern in ignored):
            found |= _owners(gate, PurePosixPath(path)) or set(gate.packages)
    while more := _dependents(gate, found) - found:
        found |= more
    return [name for name in gate.packages if name in found]


def _matcher(glob: str) -> re.Pattern[str]:
    """Matches the paths that `glob` names, and all that lies under them."""
    parts = re.split(r"(\*\*/|\*\*|\*|\?)", glob.removeprefix("./").rstrip("/"))
    pattern = "".join(_WILDCARDS.get(part) or re.escape(part) for part in parts)
    return re.compile(f"{pattern}(/.*)?", re.DOTALL)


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


def needed(gate: Gate, wanted: list[Check]) -> list[str]:
    """The packages that `wanted` checks. One with no checks is left to the repository's own."""
    names = {check.package for check in wanted}
    found = []
    for name, package in gate.packages.items():
        if name in names or (None in names and not package.checks):
            found.append(name)
    return found


def not_called_for(gate: Gate, order: str) -> list[str]:
    """The packages whose install and setup a work order can do without.

    An order calls for the packages whose paths it gives, and for all that checking those takes.
    One that gives no package's path may be about any.
    """
    named = []
    for package in gate.packages.values():
        # A top-level folder's name may be an ordinary word, so it counts only with its slash.
        end = r"(?![\w-])" if "/" in package.path else "/"
        if package.path != "." and re.search(rf"(?<![\w-]){re.escape(package.path)}{end}", order):
            named.append(package.path)
    checked = [*affected(gate, named), *needed(gate, checks(gate, named))]
    called_for = _with_dependencies(gate, checked)
    found = []
    for name, package in gate.packages.items():
        if name not in called_for and (package.install or package.setup):
            found.append(name)
    return found


def _with_dependencies(gate: Gate, names: Iterable[str]) -> list[str]:
    """`names` and all that they depend on. Outside a circle, dependencies come first."""
    ordered: list[str] = []
    seen = set()
    waiting = [(name, False) for name in reversed(list(names))]
    while waiting:
        name, dependencies_done = waiting.pop()
        if dependencies_done:
            ordered.append(name)
        elif name in gate.packages and name not in seen:
            seen.add(name)
            waiting.append((name, True))
            waiting += [(other, False) for other in reversed(gate.packages[name].depends_on)]
    return ordered


def preparation(gate: Gate, names: Iterable[str]) -> list[Step]:
    """Every `install` and then every `setup` of the repository, `names` and their dependencies."""
    installs = [Step("install", Check(command)) for command in gate.install]
    setups = [Step("setup", Check(command)) for command in gate.setup]
    for name in _with_dependencies(gate, names):
        package = gate.packages[name]
        for command in package.install:
            installs.append(Step("install", Check(command, name, package.path)))
        for command in package.setup:
            setups.append(Step("setup", Check(command, name, package.path)))
    return installs + setups


def independent_groups(gate: Gate, wanted: list[Check]) -> list[list[Check]]:
    """The packages' checks, in groups of which none depends on a package of another."""
    names = dict.fromkeys(check.package for check in wanted if check.package)
    groups: list[set[str]] = []
    for name in names:
        joined = {name} | (set(_with_dependencies(gate, [name])) & set(names))
        for group in [group for group in groups if group & joined]:
            joined |= group
            groups.remove(group)
        groups.append(joined)
    found = []
    for group in groups:
        found.append([check for check in wanted if check.package in group])
    return found
