"""Arranging checks into a gate: which package each belongs to, and what is installed where."""

import shlex
from collections import Counter
from dataclasses import replace
from pathlib import PurePosixPath

from qq.cockpit.link.ci.findings import Check
from qq.cockpit.link.ci.pre_commit import Hook
from qq.cockpit.link.ci.shell import Command
from qq.cockpit.link.projects import Project, Stack, in_dependency_order, within
from qq.cockpit.link.stacks import node, python
from qq.cockpit.link.stacks.base import Environment
from qq.cockpit.link.stacks.known import TOOLCHAINS
from qq.cockpit.link.tree import ROOT, Tree
from qq.core.config import Gate, Package

_HOOKS_VENV = ".venv-hooks"  # apart from the project's, since pre-commit pins its own versions


class Assembly:
    """Builds one gate. Until the end, the repository's root is one more package."""

    def __init__(self, tree: Tree, projects: list[Project]) -> None:
        self._tree = tree
        self._projects = in_dependency_order(projects)
        self._by_place = {(project.stack, project.folder): project for project in projects}
        self._environments: dict[tuple[Stack, PurePosixPath], Environment] = {}
        self._packages = {ROOT: Package(".")}
        for project in self._projects:
            self._packages[project.folder] = Package(str(project.folder))

    def gate(self, checks: list[Check], installs: list[Command]) -> Gate:
        for check in checks:
            if not (check.hook or _is_node_build(check)):
                place = self._place_of(check.command.folder)
                self._packages[place].checks.append(self._line(check, place))
        self._add_builds(list(filter(_is_node_build, checks)))
        self._add_installs(installs)
        self._add_hooks(checks)
        root = self._packages.pop(ROOT)
        packages = self._named_packages()
        if not (root.checks or packages):
            root = Package(".", install=root.install, checks=root.setup)
        return Gate(install=root.install, setup=root.setup, checks=root.checks, packages=packages)

    def _place_of(self, folder: PurePosixPath) -> PurePosixPath:
        """Returns the folder of the package that `folder` is in."""
        return next(filter(self._packages.__contains__, (folder, *folder.parents)))

    def _project_at(self, stack: Stack, folder: PurePosixPath) -> Project:
        """Returns a toolchain's nearest project, which is made up if no manifest declares one."""
        for parent in (folder, *folder.parents):
            if project := self._by_place.get((stack, parent)):
                return project
        manager = {"python": "pip", "node": "npm"}.get(stack, "")
        self._by_place[stack, ROOT] = Project(stack, ROOT, "./", home=ROOT, manager=manager)
        return self._by_place[stack, ROOT]

    def _use(self, project: Project, place: PurePosixPath) -> Environment:
        """Notes that the package at `place` runs something with a project's dependencies."""
        key = (project.stack, project.home)
        environment = self._environments.setdefault(key, Environment(self._by_place[key]))
        environment.users.add(project.folder)
        environment.places.add(place)
        return environment

    def _line(self, check: Check, place: PurePosixPath) -> str:
        """Returns a check as a line of shell for the package at `place`, and notes what it uses."""
        command = check.command
        used = []
        for use in sorted(check.uses, key=str):
            used.append(self._project_at(use.stack, use.folder))
            self._use(used[-1], place).tools.add(use.tool)
        if not check.uses:  # a task that qq cannot see into
            used = [project for project in self._projects if project.folder == command.folder]
            for project in used:
                self._use(project, place)
        if "test" in check.kinds and any(project.stack == "node" for project in used):
            command = replace(command, env=("CI=true", *command.env))  # or it may stay to watch
        around = [project for project in used if command.folder.is_relative_to(project.folder)]
        around.sort(key=lambda project: project.stack != "python")  # only it has to be activated
        line = command.text
        if around:
            line = TOOLCHAINS[around[0].stack].spelled(around[0], command, check.is_task)
        return within(command.folder.relative_to(place), line)

    def _add_builds(self, in_ci: list[Check]) -> None:
        """Has JavaScript built before its checks: as CI does, or else whatever they import."""
        builds = {(check.command.folder, check.name): check for check in in_ci}
        built = {self._project_at("node", check.command.folder).home for check in in_ci}
        for (stack, home), environment in self._environments.items():
            if stack == "node" and home not in built:
                for folder in sorted(environment.users):
                    user = self._by_place[stack, folder]
                    for call in node.builds(self._tree, user, self._projects):
                        builds[call.folder, "build"] = Check.of_build(call)
        order = {folder: number for number, folder in enumerate(self._packages)}
        for check in sorted(builds.values(), key=lambda one: order.get(one.command.folder, 0)):
            place = self._place_of(check.command.folder)
            home = self._project_at("node", check.command.folder).home
            checked = self._environments.get(("node", home))
            if checked and ROOT in checked.places and self._packages[ROOT].checks:
                place = ROOT  # its checks run whichever packages are affected
            self._packages[place].setup.append(self._line(check, place))

    def _add_installs(self, hints: list[Command]) -> None:
        for hint in hints:
            stack: Stack = "node" if hint.args[0] in ("npm", "pnpm") else "python"
            home = self._project_at(stack, hint.folder).home
            if environment := self._environments.get((stack, home)):
                environment.hints.append(hint)
        for (stack, home), environment in self._environments.items():
            lines = TOOLCHAINS[stack].install(self._tree, environment, self._projects)
            if environment.places == {home}:
                self._packages[home].install += lines
            else:
                self._packages[ROOT].install += [within(home, line) for line in lines]

    def _add_hooks(self, checks: list[Check]) -> None:
        """Adds the pre-commit hooks whose tools no other check runs."""
        tools = {f"hook {use.tool}" for check in checks for use in check.uses}
        hooks = [check.hook for check in checks if check.hook and check.name not in tools]
        if not hooks:
            return
        root = self._packages[ROOT]
        wanted = shlex.join(dict.fromkeys(name for hook in hooks for name in hook.requirements))
        if any(project.manager == "uv" for project in self._projects):
            root.install.append(f"uv venv -q {_HOOKS_VENV}")
            root.install.append(f"uv pip install -q --python {_HOOKS_VENV} {wanted}")
        else:
            root.install.append(python.new_venv(_HOOKS_VENV))
            root.install.append(f"{_HOOKS_VENV}/bin/python -m pip install -q {wanted}")
        root.checks[:0] = map(_hook_line, hooks)

    def _named_packages(self) -> dict[str, Package]:
        """Returns the packages that have checks, and those that they depend on, directly or not."""
        uses = Counter(folder.name for folder in self._packages)
        names = {}
        for folder in self._packages:
            names[folder] = folder.name if uses[folder.name] == 1 else str(folder)
        folders = {(project.stack, project.name): project.folder for project in self._projects}
        for project in self._projects:
            needed = {folders.get((project.stack, name), ROOT) for name in project.needs}
            if project.folder != ROOT:
                others = sorted(needed - {ROOT, project.folder})
                self._packages[project.folder].depends_on += [names[other] for other in others]
        packages = {names[folder]: package for folder, package in self._packages.items()}

        kept = _with_dependencies(packages)
        for name, package in packages.items():
            if package.setup and name not in kept:  # no check needs its build, so that is its check
                package.checks = package.setup
                package.setup = []
        kept = _with_dependencies(packages)
        return {name: package for name, package in packages.items() if name in kept}


def _is_node_build(check: Check) -> bool:
    return check.kinds == {"build"} and {use.stack for use in check.uses} == {"node"}


def _hook_line(hook: Hook) -> str:
    line = f"{_HOOKS_VENV}/bin/{hook.command.text}"
    if not hook.pathspecs:
        return line
    return f"git ls-files -z {shlex.join(hook.pathspecs)} | xargs -0 {line}"


def _with_dependencies(packages: dict[str, Package]) -> set[str]:
    """Returns the names of the packages that have checks, and of all that those depend on."""
    kept = set()
    pending = [name for name, package in packages.items() if package.checks]
    while pending:
        name = pending.pop()
        if name not in kept:
            kept.add(name)
            pending += packages[name].depends_on
    return kept
