"""Proposing a qq.yaml from the packages and test commands that a repository has."""

import re
from collections import Counter
from itertools import chain
from pathlib import PurePosixPath
from typing import Any

from qq.cockpit.link import cargo, go, node, python
from qq.cockpit.link.projects import ROOT, Project, Tree
from qq.core.config import Gate, Package
from qq.core.git import Git

HEADER = (
    "# What green means here. Each command runs confined, in a fresh checkout: try `qq check`.\n"
)
_NOTHING_FOUND = """\
# No test command was found. Until there is one, every result says "unchecked". For example:
#   setup: ["make deps"]
#   checks: ["make test"]
checks: []
"""
_FINDERS = (python.find, node.find, cargo.find, go.find)


def propose(checkout: Git) -> Gate:
    """Returns a gate for a checkout, from its tracked files, since checks see nothing else."""
    tree = _tree(checkout)
    toolchains = [find(tree) for find in _FINDERS]
    names = _package_names(toolchains)
    gate = Gate()
    for folder, name in names.items():
        gate.packages[name] = Package(str(folder))
    for projects in toolchains:
        _add_projects(gate, projects, names)
    gate.setup = list(dict.fromkeys(gate.setup))
    gate.packages = _packages_that_matter(gate.packages)
    if gate.checks or gate.packages:
        return gate
    if re.search(r"(?m)^test *:", tree.text(ROOT / "Makefile")):
        return Gate(checks=["make test"])
    return Gate()


def _tree(checkout: Git) -> Tree:
    """Returns the tracked files or, before the first `git add`, those that are not ignored."""
    assert checkout.tree
    listed = checkout.fields("ls-files", "-z")
    if not listed:
        listed = checkout.fields("ls-files", "-z", "--others", "--exclude-standard")
    return Tree(checkout.tree, frozenset(map(PurePosixPath, listed)))


def _package_names(toolchains: list[list[Project]]) -> dict[PurePosixPath, str]:
    """Names each project's folder by its last part, or by its path if two would share a name."""
    folders = {project.folder for project in chain.from_iterable(toolchains)} - {ROOT}
    uses = Counter(folder.name for folder in folders)
    names = {}
    for folder in sorted(folders):
        names[folder] = folder.name if uses[folder.name] == 1 else str(folder)
    return names


def _add_projects(gate: Gate, projects: list[Project], names: dict[PurePosixPath, str]) -> None:
    """Adds one toolchain's projects to the gate."""
    for project in projects:
        gate.setup += project.setup
        if project.folder == ROOT:
            gate.checks += project.checks
            continue
        package = gate.packages[names[project.folder]]
        package.checks += project.checks
        needed = {other.folder for other in projects if other.name in project.needs}
        for folder in sorted(needed - {ROOT, project.folder}):
            package.depends_on.append(names[folder])


def _packages_that_matter(packages: dict[str, Package]) -> dict[str, Package]:
    """Returns the packages that have checks, and those that they depend on, directly or not."""
    kept = set()
    pending = [name for name, package in packages.items() if package.checks]
    while pending:
        name = pending.pop()
        if name not in kept:
            kept.add(name)
            pending += packages[name].depends_on
    return {name: package for name, package in packages.items() if name in kept}


def render(gate: Gate) -> str:
    """Returns the text of a qq.yaml, to follow `HEADER`."""
    import msgspec
    import yaml

    content = _without_empty_values(msgspec.to_builtins(gate))
    if not content:
        return _NOTHING_FOUND
    return yaml.safe_dump(content, sort_keys=False, width=1000, allow_unicode=True)


def _without_empty_values(mapping: dict[str, Any]) -> dict[str, Any]:
    kept = {}
    for key, value in mapping.items():
        if value and isinstance(value, dict):
            kept[key] = _without_empty_values(value)
        elif value:
            kept[key] = value
    return kept
