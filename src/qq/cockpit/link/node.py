"""JavaScript projects and workspaces, under npm, pnpm, Yarn or Bun."""

import re
from pathlib import PurePosixPath
from typing import Any

from qq.cockpit.link.projects import Project, Tree, is_member, needed, strings, table, within

_LOCKS = {
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
    "yarn.lock": "yarn install --frozen-lockfile",
    "bun.lock": "bun install --frozen-lockfile",
    "bun.lockb": "bun install --frozen-lockfile",
    "package-lock.json": "npm ci",
}
_UNLOCKED = {"npm": "npm install --no-package-lock", "pnpm": "pnpm install --no-lockfile"}
_RUNS_THE_MEMBERS = re.compile(
    r"workspace|-ws\b|\s-[rw]\b|--recursive|--filter|\b(turbo|lerna|nx)\b"
)
_USES_A_BUILD = re.compile(r"\b(dist|build|lib|out)/")
Manifests = dict[PurePosixPath, dict[str, Any]]


def find(tree: Tree) -> list[Project]:
    manifests = {at: tree.table(at / "package.json") for at in tree.folders_with("package.json")}
    globs = {at: _workspace(tree, at, manifest) for at, manifest in manifests.items()}
    homes: dict[PurePosixPath, list[Project]] = {}
    for folder, manifest in manifests.items():
        home = next(
            (at for at in folder.parents if is_member(folder, at, globs.get(at, []))), folder
        )
        needs = {
            name for key in manifest if key.endswith("ependencies") for name in table(manifest, key)
        }
        homes.setdefault(home, []).append(Project(folder, str(manifest.get("name", folder)), needs))
    for home, projects in homes.items():
        _fill(projects, manifests, home, _install(tree, home, manifests[home]))
    return [project for projects in homes.values() for project in projects]


def _workspace(tree: Tree, folder: PurePosixPath, manifest: dict[str, Any]) -> list[str]:
    pnpm, own = tree.table(folder / "pnpm-workspace.yaml"), manifest.get("workspaces")
    return strings(pnpm.get("packages") or table(own).get("packages") or own)


def _install(tree: Tree, home: PurePosixPath, manifest: dict[str, Any]) -> str:
    if locked := [command for name, command in _LOCKS.items() if home / name in tree.paths]:
        return locked[0]
    usual = "pnpm" if home / "pnpm-workspace.yaml" in tree.paths else "npm"
    named = str(manifest.get("packageManager")).partition("@")[0]
    return (
        f"{named} install" if named in ("yarn", "bun") else _UNLOCKED.get(named, _UNLOCKED[usual])
    )


def _fill(projects: list[Project], manifests: Manifests, home: PurePosixPath, install: str) -> None:
    manager = install.partition(" ")[0]
    scripts = {p.folder: table(manifests[p.folder], "scripts") for p in projects}
    tests = {folder: str(own.get("test", "")) for folder, own in scripts.items()}
    tests = {at: test for at, test in tests.items() if test and "no test specified" not in test}
    through_root = bool(_RUNS_THE_MEMBERS.search(tests.get(home, "")))
    if through_root and len(tests) > 1:
        del tests[home]
    for project in (project for project in projects if project.folder in tests):
        # A fresh checkout holds no build of the packages that this one imports.
        built = needed(project, projects) + [project] * bool(
            _USES_A_BUILD.search(tests[project.folder])
        )
        builds = [other.folder for other in built if "build" in scripts[other.folder]]
        project.setup = [
            within(home, install),
            *(within(at, f"{manager} run build") for at in builds),
        ]
        project.checks = [f"CI=true {manager} run test"]  # or a test runner may stay to watch
