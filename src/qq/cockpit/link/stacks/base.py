"""What each toolchain's module provides."""

from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Protocol

from qq.cockpit.link.ci.shell import Command
from qq.cockpit.link.projects import Project
from qq.cockpit.link.tree import Tree


@dataclass
class Environment:
    """One folder's installed dependencies, and what is asked of them."""

    home: Project
    users: set[PurePosixPath] = field(default_factory=set)  # the projects that run with it
    tools: set[str] = field(default_factory=set)
    hints: list[Command] = field(default_factory=list)  # how CI installs it
    places: set[PurePosixPath] = field(default_factory=set)  # the packages whose checks use it


class Toolchain(Protocol):
    def find(self, tree: Tree) -> list[Project]:
        """Returns its projects. The root of each workspace is one of them."""
        ...

    def usual(self, tree: Tree, project: Project, projects: list[Project]) -> list[Command]:
        """Returns the commands that would check a project, for where CI does not say."""
        ...

    def install(self, tree: Tree, wanted: Environment, projects: list[Project]) -> list[str]:
        """Returns the lines of shell that make an environment, in its own folder."""
        ...

    def spelled(self, project: Project, command: Command, is_task: bool) -> str:
        """Returns the line of shell that runs `command` with the project's dependencies."""
        ...
