"""JavaScript projects and workspaces, under npm, pnpm, Yarn or Bun."""

import re
from dataclasses import replace
from pathlib import PurePosixPath

from qq.cockpit.link.ci import scripts, shell, tools
from qq.cockpit.link.ci.shell import Command, command_of
from qq.cockpit.link.projects import Project, is_member, needed
from qq.cockpit.link.stacks.base import Environment
from qq.cockpit.link.tree import Manifest, Tree, strings, table

_LOCK_FILES = {
    "pnpm-lock.yaml": "pnpm",
    "yarn.lock": "yarn",
    "bun.lock": "bun",
    "bun.lockb": "bun",
    "package-lock.json": "npm",
    "npm-shrinkwrap.json": "npm",
}
_INSTALL_UNLOCKED = {
    "npm": "npm install --no-package-lock",
    "pnpm": "pnpm install --no-lockfile",
    "yarn": "yarn install",
    "bun": "bun install",
}
_FLAGS_TO_KEEP = ("--ignore-scripts", "--legacy-peer-deps", "--ignore-engines")
_EXEC = {"npm": ("npx",), "pnpm": ("pnpm", "exec"), "yarn": ("yarn",), "bun": ("bunx",)}
_USUAL_SCRIPTS = re.compile(r"(format|fmt)[:-]check|lint|types|type-?check|check[:-]types|test")
_USES_A_BUILD = re.compile(r"\b(dist|build|lib|out)/")


def find(tree: Tree) -> list[Project]:
    manifests = tree.manifests("package.json")
    globs = {folder: _member_globs(tree, folder) for folder in manifests}
    projects = []
    for folder, manifest in manifests.items():
        workspaces = [top for top in folder.parents if is_member(folder, top, globs.get(top, []))]
        home = workspaces[0] if workspaces else folder
        project = Project(
            stack="node",
            folder=folder,
            name=str(manifest.get("name", folder)),
            home=home,
            needs=_needs(manifest),
            manager=_manager(tree, home),
        )
        projects.append(project)
    return projects


def usual(tree: Tree, project: Project, projects: list[Project]) -> list[Command]:
    calls = []
    for name, script in scripts.of(tree, project.folder).items():
        # One that repairs what it finds would pass a commit that still has the fault.
        repairs = any(map(tools.rewrites_files, shell.commands(script, project.folder)))
        if _USUAL_SCRIPTS.fullmatch(name) and not repairs:
            calls.append(_call(project, name))
    return calls


def builds(tree: Tree, project: Project, projects: list[Project]) -> list[Command]:
    """Returns the builds that a project's checks need, since a fresh checkout holds none."""
    to_build = [other for other in needed(project, projects) if other.home == project.home]
    if _USES_A_BUILD.search(scripts.of(tree, project.folder).get("test", "")):
        to_build.append(project)
    return [
        _call(other, "build") for other in to_build if "build" in scripts.of(tree, other.folder)
    ]


def install(tree: Tree, wanted: Environment, projects: list[Project]) -> list[str]:
    home = wanted.home
    lock = tree.first_file(home.folder, *(n for n, by in _LOCK_FILES.items() if by == home.manager))
    hints = [hint for hint in wanted.hints if hint.args[0] == home.manager]
    if not lock:
        line = _INSTALL_UNLOCKED[home.manager]
    elif home.manager == "npm" and hints and not any("ci" in hint.args for hint in hints):
        line = "npm install --no-save"  # nothing has kept the lock file in step
    elif home.manager == "npm":
        line = "npm ci"
    elif home.manager == "yarn" and "\n__metadata:" in f"\n{tree.text(lock)}":  # Yarn 2 or later
        line = "yarn install --immutable"
    else:
        line = f"{home.manager} install --frozen-lockfile"
    flags = [flag for flag in _FLAGS_TO_KEEP if hints and all(flag in hint.args for hint in hints)]
    return [" ".join([line, *flags])]


def spelled(project: Project, command: Command, is_task: bool) -> str:
    if is_task or command.args[0] in ("node", "bun"):
        return command.text
    words = (*_EXEC[project.manager or "npm"], command.args[0], *command.words[1:])
    return replace(command, words=words).text


def _call(project: Project, script: str) -> Command:
    return command_of(project.folder, project.manager, "run", script)


def _member_globs(tree: Tree, folder: PurePosixPath) -> list[str]:
    """Returns the globs of a workspace's members, in any of the three places that list them."""
    pnpm = tree.manifest(folder / "pnpm-workspace.yaml")
    workspaces = tree.manifest(folder / "package.json").get("workspaces")
    return strings(pnpm.get("packages") or table(workspaces).get("packages") or workspaces)


def _needs(manifest: Manifest) -> set[str]:
    names: set[str] = set()
    for section in manifest:
        if section.endswith(("dependencies", "Dependencies")):
            names.update(table(manifest, section))
    return names


def _manager(tree: Tree, home: PurePosixPath) -> str:
    declared = str(tree.manifest(home / "package.json").get("packageManager")).partition("@")[0]
    if declared in scripts.MANAGERS:
        return declared
    signs = _LOCK_FILES | {"pnpm-workspace.yaml": "pnpm", "bunfig.toml": "bun"}
    found = tree.first_file(home, *signs)
    return signs[found.name] if found else "npm"
