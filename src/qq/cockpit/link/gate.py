"""Proposing a qq.yaml from the packages and test commands that a repository has."""

import re
from collections import Counter
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any

from qq.cockpit.link import node, python
from qq.cockpit.link.projects import ROOT, Project, Tree, is_member, strings, table, within
from qq.core.config import Gate, Package
from qq.core.git import Git

_HEADER = (
    "# What green means here. Each command runs confined, in a fresh checkout: try `qq check`.\n"
)
NOTHING_FOUND = """\
# No test command was found. Until there is one, every result says "unchecked". For example:
#   setup: ["make deps"]
#   checks: ["make test"]
checks: []
"""


def _cargo(tree: Tree) -> list[Project]:
    manifests = {at: tree.table(at / "Cargo.toml") for at in tree.folders_with("Cargo.toml")}
    projects = []
    for folder, manifest in manifests.items():
        if not (name := table(manifest, "package").get("name")) or folder.name == "fuzz":
            continue
        members = (
            (at, table(manifests.get(at), "workspace").get("members")) for at in folder.parents
        )
        home = next((at for at, globs in members if is_member(folder, at, strings(globs))), folder)
        listed = (table(manifest, key) for key in manifest if key.endswith("dependencies"))
        needs = {
            str(table(spec).get("package", key)) for each in listed for key, spec in each.items()
        }
        projects.append(Project(folder, name, needs, [within(home, "cargo fetch")], ["cargo test"]))
    return projects


def _go(tree: Tree) -> list[Project]:
    projects = []
    for folder in tree.folders_with("go.mod"):
        text = tree.text(folder / "go.mod")
        if module := re.search(r'(?m)^module\s+"?([^\s"]+)', text):
            needs = set(re.findall(r"(\S+)\s+v\d", text))
            setup = [within(folder, "go mod download")]
            projects.append(Project(folder, module[1], needs, setup, ["go test ./..."]))
    return projects


_FINDERS: list[Callable[[Tree], list[Project]]] = [python.find, node.find, _cargo, _go]


def propose(checkout: Git) -> Gate:
    """From tracked files, since checks see nothing else."""
    assert checkout.tree
    listed = checkout.fields("ls-files", "-z")
    listed = listed or checkout.fields("ls-files", "-z", "--others", "--exclude-standard")
    tree = Tree(checkout.tree, frozenset(map(PurePosixPath, listed)))
    found = [finder(tree) for finder in _FINDERS]
    folders = {project.folder for projects in found for project in projects} - {ROOT}
    uses = Counter(folder.name for folder in folders)
    names = {at: at.name if uses[at.name] == 1 else str(at) for at in sorted(folders)}
    gate = Gate(packages={name: Package(str(folder)) for folder, name in names.items()})
    for projects in found:
        for project in projects:
            gate.setup += [command for command in project.setup if command not in gate.setup]
            if project.folder == ROOT:
                gate.checks += project.checks
                continue
            package = gate.packages[names[project.folder]]
            package.checks += project.checks
            wanted = {other.folder for other in projects if other.name in project.needs}
            package.depends_on += [names[at] for at in sorted(wanted - {ROOT, project.folder})]
    # One with no checks matters only as a step on the way to those that have some.
    kept = {name for name, package in gate.packages.items() if package.checks}
    while more := {name for user in kept for name in gate.packages[user].depends_on} - kept:
        kept |= more
    gate.packages = {name: package for name, package in gate.packages.items() if name in kept}
    if not (gate.checks or gate.packages):
        return Gate(
            checks=["make test"] * bool(re.search(r"(?m)^test *:", tree.text(ROOT / "Makefile")))
        )
    return gate


def render(gate: Gate) -> str:
    import msgspec
    import yaml

    def filled(value: dict[str, Any]) -> dict[str, Any]:
        return {k: filled(v) if isinstance(v, dict) else v for k, v in value.items() if v}

    content = filled(msgspec.to_builtins(gate))
    text = yaml.safe_dump(content, sort_keys=False, width=1000, allow_unicode=True)
    return _HEADER + (text if content else NOTHING_FOUND)
