"""JavaScript projects and workspaces, under npm, pnpm, Yarn or Bun."""

import re
from pathlib import PurePosixPath

from qq.cockpit.link.projects import (
    Manifest,
    Manifests,
    Project,
    Tree,
    is_member,
    needed,
    strings,
    table,
    within,
)

_INSTALL_BY_LOCK_FILE = {
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
    "yarn.lock": "yarn install --frozen-lockfile",
    "bun.lock": "bun install --frozen-lockfile",
    "bun.lockb": "bun install --frozen-lockfile",
    "package-lock.json": "npm ci",
}
_INSTALL_BY_MANAGER = {
    "npm": "npm install --no-package-lock",
    "pnpm": "pnpm install --no-lockfile",
    "yarn": "yarn install",
    "bun": "bun install",
}
_RUNS_THE_MEMBERS = re.compile(
    r"workspace|-ws\b|\s-[rw]\b|--recursive|--filter|\b(turbo|lerna|nx)\b"
)
_USES_A_BUILD = re.compile(r"\b(dist|build|lib|out)/")


def find(tree: Tree) -> list[Project]:
    manifests = tree.manifests("package.json")
    member_globs = {}
    for folder, manifest in manifests.items():
        member_globs[folder] = _member_globs(tree, folder, manifest)

    workspaces: dict[PurePosixPath, list[Project]] = {}
    for folder, manifest in manifests.items():
        project = Project(folder, str(manifest.get("name", folder)), _dependencies(manifest))
        workspaces.setdefault(_workspace_root(folder, member_globs), []).append(project)

    projects = []
    for root, members in workspaces.items():
        _add_commands(members, tree=tree, root=root, manifests=manifests)
        projects += members
    return projects


def _member_globs(tree: Tree, folder: PurePosixPath, manifest: Manifest) -> list[str]:
    """Returns the globs of a workspace's members, in any of the three places that list them."""
    pnpm = tree.manifest(folder / "pnpm-workspace.yaml")
    workspaces = manifest.get("workspaces")
    return strings(pnpm.get("packages") or table(workspaces).get("packages") or workspaces)


def _workspace_root(
    folder: PurePosixPath, member_globs: dict[PurePosixPath, list[str]]
) -> PurePosixPath:
    for parent in folder.parents:
        if is_member(folder, parent, member_globs.get(parent, [])):
            return parent
    return folder


def _dependencies(manifest: Manifest) -> set[str]:
    names: set[str] = set()
    for section in manifest:
        if section.endswith(("dependencies", "Dependencies")):
            names.update(table(manifest, section))
    return names


def _install_command(tree: Tree, root: PurePosixPath, manifest: Manifest) -> str:
    for lock_file, command in _INSTALL_BY_LOCK_FILE.items():
        if root / lock_file in tree.paths:
            return command
    manager = str(manifest.get("packageManager")).partition("@")[0]
    if manager in _INSTALL_BY_MANAGER:
        return _INSTALL_BY_MANAGER[manager]
    if root / "pnpm-workspace.yaml" in tree.paths:
        return _INSTALL_BY_MANAGER["pnpm"]
    return _INSTALL_BY_MANAGER["npm"]


def _test_scripts(
    members: list[Project], root: PurePosixPath, manifests: Manifests
) -> dict[PurePosixPath, str]:
    """Returns the test scripts by folder, less a root's that would only run the others again."""
    scripts = {}
    for project in members:
        script = str(table(manifests[project.folder], "scripts").get("test", ""))
        if script and "no test specified" not in script:
            scripts[project.folder] = script
    if len(scripts) > 1 and _RUNS_THE_MEMBERS.search(scripts.get(root, "")):
        del scripts[root]
    return scripts


def _add_commands(
    members: list[Project], *, tree: Tree, root: PurePosixPath, manifests: Manifests
) -> None:
    """Gives setup and checks to each of a workspace's members that has tests."""
    install = _install_command(tree, root, manifests[root])
    manager = install.partition(" ")[0]
    test_scripts = _test_scripts(members, root, manifests)
    for project in members:
        if project.folder not in test_scripts:
            continue
        # A fresh checkout holds no build of the packages that this one imports.
        to_build = needed(project, members)
        if _USES_A_BUILD.search(test_scripts[project.folder]):
            to_build.append(project)
        project.setup = [within(root, install)]
        for other in to_build:
            if "build" in table(manifests[other.folder], "scripts"):
                project.setup.append(within(other.folder, f"{manager} run build"))
        project.checks = [f"CI=true {manager} run test"]  # or a test runner may stay to watch
