"""Go modules."""

import re

from qq.cockpit.link.ci.shell import Command, command_of
from qq.cockpit.link.projects import Project
from qq.cockpit.link.stacks.base import Environment
from qq.cockpit.link.tree import Tree

_MODULE = re.compile(r'(?m)^module\s+"?([^\s"]+)')
_REQUIREMENT = re.compile(r"(\S+)\s+v\d")
# Else each check compiles the standard library and every dependency. It runs no code.
_FILL_THE_BUILD_CACHE = "go list -e -export -test ./... >/dev/null"


def find(tree: Tree) -> list[Project]:
    projects = []
    for folder in tree.folders_with("go.mod"):
        text = tree.text(folder / "go.mod")
        if module := _MODULE.search(text):
            needs = set(_REQUIREMENT.findall(text))
            projects.append(Project("go", folder, module[1], home=folder, needs=needs))
    return projects


def usual(tree: Tree, project: Project, projects: list[Project]) -> list[Command]:
    return [command_of(project.folder, "go", "test", "./...")]


def install(tree: Tree, wanted: Environment, projects: list[Project]) -> list[str]:
    return ["go mod download", _FILL_THE_BUILD_CACHE]


def spelled(project: Project, command: Command, is_task: bool) -> str:
    return command.text
