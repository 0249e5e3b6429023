"""What reading a command can find."""

from dataclasses import dataclass
from pathlib import PurePosixPath

from qq.cockpit.link.ci.pre_commit import Hook
from qq.cockpit.link.ci.shell import Command
from qq.cockpit.link.ci.tools import Kind
from qq.cockpit.link.projects import Stack


@dataclass(frozen=True)
class Use:
    """A toolchain at work in a folder, which must be installed for it."""

    stack: Stack
    folder: PurePosixPath
    kind: Kind
    tool: str = ""


@dataclass(frozen=True)
class Check:
    command: Command
    name: str  # two checks of one name in one folder do the same job
    kinds: frozenset[Kind]
    uses: frozenset[Use]
    is_task: bool = False  # it calls a script by name, rather than a tool
    lifted: bool = False  # out of tox, pre-commit or a workspace's command, and run in its place
    hook: Hook | None = None

    @staticmethod
    def of_build(call: Command) -> "Check":
        """Returns the check for a call of a JavaScript package's build script."""
        uses = frozenset([Use("node", call.folder, "build")])
        return Check(call, "script build", frozenset(["build"]), uses, is_task=True)


@dataclass(frozen=True)
class Install:
    """A command that says which dependencies the checks after it want."""

    command: Command


@dataclass(frozen=True)
class LeftOut:
    """A command that cannot be a check."""

    command: Command
    need: str  # what it needs that a check does not have
    is_check: bool = True  # else it only prepares for one


Finding = Check | Install | LeftOut
