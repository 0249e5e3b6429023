"""Reading one command: the checks that it amounts to, however many runners they are inside."""

import re
from dataclasses import dataclass, field, replace
from itertools import chain

from qq.cockpit.link.ci import launchers, nox, pre_commit, runners, scripts, tools, tox
from qq.cockpit.link.ci.expressions import UNKNOWN
from qq.cockpit.link.ci.findings import Check, Finding, Install, LeftOut, Use
from qq.cockpit.link.ci.runners import Task
from qq.cockpit.link.ci.shell import Command, command_of
from qq.cockpit.link.projects import Project
from qq.cockpit.link.tree import ROOT, Tree, is_ours, joined
from qq.core.text import listing

_DEEPEST = 12


@dataclass
class Reader:
    tree: Tree
    projects: list[Project]
    _known: dict[Command, list[Finding]] = field(default_factory=dict)
    _depth: int = 0

    def read(self, command: Command) -> list[Finding]:
        """Returns what a command checks, installs, or needs and cannot have."""
        if UNKNOWN in str(command.folder):
            return self._in_each_project(command)
        is_here = self.tree.has_folder(command.folder) and is_ours(command.folder)
        if not (command.words and is_here) or self._depth > _DEEPEST:
            return []
        if command not in self._known:
            self._known[command] = []  # a task may call itself
            self._depth += 1
            self._known[command] = self._read(tools.for_any_machine(command))
            self._depth -= 1
        return self._known[command]

    def _read_all(self, commands: list[Command]) -> list[Finding]:
        return list(chain.from_iterable(map(self.read, commands)))

    def _read(self, command: Command) -> list[Finding]:
        if split := launchers.split(command):
            launcher, launched = split
            found = self.read(launched)
            if command.args[0] in ("uv", "uvx") and not _has_lifted(found):
                return [Install(launcher), *found]
            return found
        if tools.installs(command):
            return [Install(command)]
        if need := tools.need_of(command):
            is_check = bool(re.search(r"\b(test|hatch|clippy|cargo (build|check))\b", command.line))
            return [LeftOut(command, need, is_check)]
        if re.match(r"(python\S* -I?m )?tox\b", command.line):
            return self._environments(tox.environments(self.tree, command))
        if re.match(r"(python\S* -I?m )?nox\b", command.line):
            return self._environments(nox.sessions(self.tree, command))
        if re.match(r"(python\S* -I?m )?(pre.commit|prek)( run| -a| --all-files|$)", command.line):
            return _lifted(self._hooks(command))
        if calls := scripts.across_members(self.tree, command, self.projects):
            return _lifted(self._read_all(calls))
        if calls := scripts.in_sequence(self.tree, command):
            return self._read_all(calls)
        if script := scripts.task(self.tree, command):
            return self._task(script)
        if tool := tools.identify(command):
            use = Use(tool.stack, command.folder, tool.kind, tool.name)
            name = " ".join([tool.name, *self._targets(command, tool)])
            return [Check(command, name, frozenset([tool.kind]), frozenset([use]))]
        if command.args[0] in scripts.MANAGERS:  # which also run a dependency's program
            return self.read(command.after(2 if command.args[1:2] == ["run"] else 1))
        if re.search(r"\bgofmt (-s )?-[ld]\b", command.line):
            return self.read(Command(command.folder, ("test", "-z", '"$(gofmt -l .)"')))
        return list(chain.from_iterable(map(self._task, runners.tasks(self.tree, command))))

    def _environments(self, environments: list[list[Command]]) -> list[Finding]:
        """Returns the checks in tox's or nox's environments, with what is installed for them."""
        found = []
        for commands in environments:
            inner = self._read_all(commands)
            if not any(isinstance(one, Check) and one.uses for one in inner):
                inner = [one for one in inner if not isinstance(one, Install)]
            found += inner
        return _lifted(found)

    def _in_each_project(self, command: Command) -> list[Finding]:
        """Reads a command whose folder CI computes, in each project that it could be meant for."""
        pattern = re.escape(str(command.folder)).replace(re.escape(UNKNOWN), ".+")
        found = []
        for project in self.projects:
            if project.folder != ROOT and re.fullmatch(pattern, str(project.folder)):
                inner = self.read(replace(command, folder=project.folder))
                found += [one for one in inner if _suits(one, project)]
        return found

    def _targets(self, command: Command, tool: tools.Tool) -> list[str]:
        """Returns the files, packages and tests that a tool is aimed at."""
        found = command.values("--package", "--project", "--manifest-path")
        found += [variable for variable in command.env if variable.startswith("GOOS=")]
        found += [name for name in command.values("-k", "-m", "-run") if name not in tool.name]
        if command.args[0] in ("cargo", "tsc"):
            found += command.values("-p", "--features")
            found += [word for word in command.args if word.endswith("-features")]
        for operand in command.operands():
            path = joined(command.folder, operand)
            if path != command.folder and (self.tree.has_file(path) or self.tree.has_folder(path)):
                found.append(str(path))
        return sorted(set(found))

    def _task(self, task: Task) -> list[Finding]:
        """Returns a task as one check where it can run whole, and else as its parts."""
        by_part = list(map(self.read, task.parts))
        inner = list(chain.from_iterable(by_part))
        checks = [found for found in inner if isinstance(found, Check)]
        obstacles = [found for found in inner if isinstance(found, LeftOut)]
        is_script = task.call.args[0] in scripts.MANAGERS
        kind = tools.kind_by_name(task.name)
        if kind == "build" and not (is_script or checks):
            kind = None  # most likely of documents, an image or a release
        # A script's unknown part may prepare for the rest, so it is not taken apart.
        if _has_lifted(inner) and (all(by_part) or not is_script):
            return inner
        if obstacles:
            is_check = bool(kind or checks) or any(found.is_check for found in obstacles)
            return [LeftOut(task.call, obstacles[0].need, is_check)]
        installs = [found for found in inner if isinstance(found, Install)]
        if not (kind or checks) or re.search("fix|watch|update", task.name):
            return list(installs)
        kinds = {kind} if kind else set()
        uses: set[Use] = set()
        for check in checks:
            uses |= check.uses
            if kind != "build":
                kinds |= check.kinds
        if is_script:
            uses.add(Use("node", task.call.folder, kind or min(kinds)))
        name = f"script {task.name}" if is_script else f"{task.call.args[0]} {task.name}"
        name = " ".join([name, *task.call.values("-C", "--filter")])
        check = Check(task.call, name, frozenset(kinds), frozenset(uses), is_task=True)
        return [*installs, check]

    def _hooks(self, call: Command) -> list[Finding]:
        found: list[Finding] = []
        unread = []
        for hook in pre_commit.hooks(self.tree):
            match hook:
                case pre_commit.Hook() if tool := tools.identify(hook.command):
                    kinds = frozenset([tool.kind])
                    name = f"hook {tool.name}"
                    found.append(Check(hook.command, name, kinds, frozenset(), hook=hook))
                case Command():
                    found += self.read(hook)
                case str():
                    unread.append(hook)
        if unread:
            need = f"its own environments for {listing(unread, 4)}"
            found.append(LeftOut(command_of(call.folder, "pre-commit"), need))
        return found


def _suits(found: Finding, project: Project) -> bool:
    if not isinstance(found, Check):
        return True
    if project.stack == "python" and "test" in found.kinds and not project.has_tests:
        return False
    return all(use.stack == project.stack for use in found.uses)


def _has_lifted(findings: list[Finding]) -> bool:
    return any(isinstance(found, Check) and found.lifted for found in findings)


def _lifted(findings: list[Finding]) -> list[Finding]:
    return [replace(one, lifted=True) if isinstance(one, Check) else one for one in findings]
