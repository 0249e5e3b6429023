"""Choosing among all that a repository's jobs run: each check once, with what it needs."""

import re
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from qq.cockpit.link.ci import shell, tools
from qq.cockpit.link.ci.findings import Check, Install, LeftOut
from qq.cockpit.link.ci.reading import Reader
from qq.cockpit.link.ci.shell import Command
from qq.cockpit.link.ci.workflows import Job
from qq.cockpit.link.tree import Manifest

# Variables that are about CI's own machine, logs or accounts, and any value that is unknown.
_NOT_FOR_CHECKS = re.compile(
    r"(CI|TERM|PATH|HOME|PYTHON|NODE|OS|TOXENV|SKIP|(UV|PIP|POETRY|GITHUB|TURBO|NX|COVERAGE)_\w+|"
    r"\w*(COLOR|VERSION|CACHE|TOKEN|OUTPUT_FORMAT|INCREMENTAL|RETRY|TELEMETRY)\w*)=|"
    r".*\$|.*=''$|[^=]*[^\w=]",
    re.S,
)
_ONLY_CI_KNOWS = re.compile(r"\$(?!\((gofmt|git ls-files|go list))")
_SHARDING = ("--shard", "--splits", "--group", "--partition")  # run only part of a suite


@dataclass
class Survey:
    """What a gate is made from."""

    reader: Reader
    checks: list[Check] = field(default_factory=list)
    installs: list[Command] = field(default_factory=list)
    services: dict[str, Manifest] = field(default_factory=dict)
    left_out: list[LeftOut] = field(default_factory=list)
    _commands: set[Command] = field(default_factory=set)
    _taken: set[tuple[PurePosixPath, str]] = field(default_factory=set)

    def add(self, job: Job, tests_only: bool = False) -> None:
        """Takes a job's checks, except those that an earlier job has in some variant."""
        earlier = set(self._taken)
        count = len(self.checks)
        installs = []
        obstacle = None
        for command in job.commands:
            if tools.alters_the_project(command):
                break
            for found in self.reader.read(command):
                if isinstance(found, Install):
                    installs.append(found.command)
                elif isinstance(found, LeftOut):
                    self._leave_out(found)
                    if not found.is_check and found.need in tools.TEST_RIGS:
                        obstacle = found.need
                elif tests_only and "test" not in found.kinds:
                    continue
                elif obstacle and "test" in found.kinds:
                    self._leave_out(LeftOut(found.command, obstacle))
                elif _key(found) not in (self._taken if found.is_task else earlier):
                    self._take(found, job)
        if added := self.checks[count:]:
            self.installs += installs
            if any("test" in check.kinds for check in added):
                self.services = job.services | self.services

    def _take(self, check: Check, job: Job) -> None:
        env = check.command.env
        if "test" in check.kinds:
            env = shell.assignments(job.env) + env
        kept = tuple(entry for entry in dict.fromkeys(env) if not _NOT_FOR_CHECKS.match(entry))
        if _ONLY_CI_KNOWS.search(" ".join(check.command.words)):
            self._leave_out(LeftOut(check.command, "a value that only CI has"))
            return
        check = replace(check, command=replace(check.command.without(*_SHARDING), env=kept))
        self._taken.add(_key(check))
        if check.command not in self._commands:
            self._commands.add(check.command)
            self.checks.append(check)

    def _leave_out(self, found: LeftOut) -> None:
        if found.is_check and found not in self.left_out:
            self.left_out.append(found)


def _key(check: Check) -> tuple[PurePosixPath, str]:
    return check.command.folder, check.name
