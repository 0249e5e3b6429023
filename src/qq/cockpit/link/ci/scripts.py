"""Calls of package.json scripts: in one package, or across a workspace."""

from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from qq.cockpit.link.ci import shell
from qq.cockpit.link.ci.runners import Task
from qq.cockpit.link.ci.shell import Command, command_of
from qq.cockpit.link.projects import Project
from qq.cockpit.link.tree import Tree, joined, table

MANAGERS = ("npm", "pnpm", "yarn", "bun")

_FOLDER_OPTIONS = ("--prefix", "--cwd", "--dir", "-C")
_FILTER_OPTIONS = ("--filter", "-F", "--workspace", "--scope", "--include")
_TAKES_VALUE = " ".join([*_FOLDER_OPTIONS, *_FILTER_OPTIONS, "--exclude --concurrency -j"])
_EVERY_MEMBER = {"-r", "--recursive", "-ws", "--workspaces"}
_VERBS = ("run", "run-script", "workspaces", "foreach", "run-many", "affected")


def of(tree: Tree, folder: PurePosixPath) -> dict[str, str]:
    """Returns the scripts of the package in `folder`, less the placeholder that npm writes."""
    written = table(tree.manifest(folder / "package.json"), "scripts")
    return {
        name: str(text) for name, text in written.items() if "no test specified" not in str(text)
    }


def task(tree: Tree, command: Command) -> Task | None:
    """Returns the script that a command runs in one package."""
    manager = command.args[0]
    positions = command.positions(_TAKES_VALUE)
    if manager not in MANAGERS or not positions or command.args[:2] == ["bun", "test"]:
        return None
    if command.args[positions[0]] in _VERBS[:2]:
        positions = positions[1:] or positions
    name = command.args[positions[0]]
    if command.args[:2] == ["npm", "t"]:
        name = "test"
    folder = joined(command.folder, "/".join(command.values(*_FOLDER_OPTIONS)))
    scripts = of(tree, folder)
    if name not in scripts:
        return None
    rest = command.words[positions[0] + 1 :]
    call = command
    if folder != command.folder:
        call = Command(folder, (manager, "run", command.words[positions[0]], *rest), command.env)
    extra = " ".join(word for word in rest if word != "--")
    return Task(call, name, shell.commands(f"{scripts[name]} {extra}", folder))


def in_sequence(tree: Tree, command: Command) -> list[Command]:
    """Returns the calls that npm-run-all makes."""
    if command.args[0] not in ("run-s", "run-p", "npm-run-all", "npm-run-all2"):
        return []
    calls = []
    for pattern in command.operands():
        names = [name for name in of(tree, command.folder) if fnmatchcase(name, pattern)]
        calls += [command_of(command.folder, "npm", "run", name) for name in names]
    return calls


def across_members(tree: Tree, command: Command, projects: list[Project]) -> list[Command]:
    """Returns a call in each member that a workspace's command would run a script in."""
    program = command.args[0]
    filters = command.values(*_FILTER_OPTIONS)
    filters += [f"!{name}" for name in command.values("--exclude")]
    takes_value = _TAKES_VALUE
    if program == "npm":
        filters += command.values("-w")
        takes_value += " -w"
    names = command.operands(takes_value)
    if program == "yarn" and names[:1] == ["workspace"]:
        filters += names[1:2]
        names = names[2:]
    has_members = filters or _EVERY_MEMBER & set(command.args) or names[:1] == ["workspaces"]
    if program not in ("turbo", "lerna", "nx") and not (program in MANAGERS and has_members):
        return []
    names = [name for name in names if name not in _VERBS]
    if program in MANAGERS:
        names = names[:1]
    names = ",".join([*names, *command.values("--target", "--targets")]).split(",")

    calls = []
    for member in projects:
        is_member = member.stack == "node" and member.home == command.folder != member.folder
        if is_member and _passes(member, filters):
            for name in filter(of(tree, member.folder).__contains__, dict.fromkeys(names)):
                call = command_of(member.folder, member.manager, "run", name)
                calls.append(replace(call, env=command.env))
    return calls


def _passes(member: Project, filters: list[str]) -> bool:
    """Whether filters by name or path choose a member. One by git's history chooses all."""
    path = str(member.folder.relative_to(member.home))

    def matches(selector: str) -> bool:
        glob = selector.strip("!.^{}/")
        return any(fnmatchcase(name, glob) for name in (member.name, path, member.folder.name))

    selectors = [selector for selector in filters if "[" not in selector]
    unwanted = [selector for selector in selectors if selector.startswith("!")]
    wanted = [selector for selector in selectors if selector not in unwanted]
    return any(map(matches, wanted or ["*"])) and not any(map(matches, unwanted))
