"""Python projects, under uv or pip."""

import os
import re
import shlex
from pathlib import PurePosixPath
from typing import Any

from qq.cockpit.link.projects import Project, Tree, is_member, needed, strings, table, within

_TEST_FILE = re.compile(r"test_.*\.py|.*_test\.py")
_FOR_TESTS = ("dev", "develop", "test", "testing", "tests")
_REQUIREMENTS = (
    "requirements.txt",
    *(form.format(use) for use in _FOR_TESTS for form in (
        "requirements-{}.txt", "requirements_{}.txt", "{}-requirements.txt", "requirements/{}.txt",
    )),
)  # fmt: skip
# The ignore file keeps a delegate's worktree clean where the repository has no rule for .venv.
_VENV = "python3 -m venv .venv && echo '*' > .venv/.gitignore"


def _name(requirement: str) -> str:
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement.strip())[0]).lower()


def _for_tests(manifest: dict[str, Any], *keys: str) -> dict[str, list[str]]:
    listed = table(manifest, *keys)
    return {name: strings(listed[name]) for name in _FOR_TESTS if name in listed}


def find(tree: Tree) -> list[Project]:
    folders = tree.folders_with("pyproject.toml", "setup.py", "requirements.txt")
    tests = [path for path in tree.paths if _TEST_FILE.fullmatch(path.name)]
    if tests and not folders:
        folders = [PurePosixPath()]
    manifests = {folder: tree.table(folder / "pyproject.toml") for folder in folders}
    projects = []
    for folder, manifest in manifests.items():
        about = table(manifest, "project")
        extras = _for_tests(about, "optional-dependencies").values()
        wanted = [*strings(about.get("dependencies")), *(r for each in extras for r in each)]
        name = _name(str(about.get("name", ""))) or f"./{folder}"
        projects.append(Project(folder, name, set(map(_name, wanted))))
    tested = {next((above for above in test.parents if above in manifests), None) for test in tests}
    for project in (project for project in projects if project.folder in tested):
        if home := _uv_home(tree, project.folder, manifests):
            python = _with_uv(tree, project, home, manifests[project.folder])
        else:
            python = _with_pip(tree, project, needed(project, projects), manifests[project.folder])
        inner = sorted(f for f in tested if f and project.folder in f.parents)
        others = [f"--ignore={folder.relative_to(project.folder)}" for folder in inner]
        project.checks = [f"{python} -m pytest {shlex.join(['-q', *others])}"]
    return projects


def _uv_home(
    tree: Tree, folder: PurePosixPath, manifests: dict[PurePosixPath, dict[str, Any]]
) -> PurePosixPath | None:
    """The folder whose environment uv would give `folder`."""
    for above in folder.parents:
        workspace = table(manifests.get(above), "tool", "uv", "workspace")
        excluded = [f"!{glob}" for glob in strings(workspace.get("exclude"))]
        if is_member(folder, above, strings(workspace.get("members")) + excluded):
            return above
    uses_uv = folder / "uv.lock" in tree.paths or "uv" in table(manifests[folder], "tool")
    return folder if uses_uv else None


def _with_uv(tree: Tree, project: Project, home: PurePosixPath, manifest: dict[str, Any]) -> str:
    locked = home / "uv.lock" in tree.paths
    shared = "workspace" in table(tree.table(home / "pyproject.toml"), "tool", "uv")
    sync = ["uv", "sync", *["--frozen"] * locked, *["--all-packages"] * shared]
    extras = _for_tests(manifest, "project", "optional-dependencies")
    groups = _for_tests(manifest, "dependency-groups")
    more = [f"--extra={name}" for name in extras]
    more += [f"--group={name}" for name in groups if name != "dev"]
    if shared:
        # Members share one environment, so each adds to it and none may prune it.
        sync.append("--inexact")
    project.setup = [within(home, shlex.join(sync + more))]
    declared = [r for each in (*extras.values(), *groups.values()) for r in each]
    declared += strings(table(tree.table(home / "pyproject.toml"), "dependency-groups").get("dev"))
    if "pytest" not in {*map(_name, declared), *project.needs}:
        project.setup.append(within(home, "uv pip install --python .venv pytest"))
    return "uv run --no-sync python"


def _with_pip(tree: Tree, project: Project, local: list[Project], manifest: dict[str, Any]) -> str:
    folder, wanted = project.folder, ["pytest"]
    for other in local:
        wanted += ["-e", os.path.join(".", os.path.relpath(other.folder, folder))]
    script = tree.text(folder / "setup.py") + tree.text(folder / "setup.cfg")
    in_source = any(path.is_relative_to(folder / "src") for path in tree.paths)
    # Without a build backend, setuptools refuses a flat layout of several folders.
    if "build-system" in manifest or folder / "setup.py" in tree.paths or (
        "project" in manifest and in_source
    ):  # fmt: skip
        extras = [*_for_tests(manifest, "project", "optional-dependencies")]
        extras += [
            use for use in _FOR_TESTS if re.search(rf"""(?m)["']{use}["']\s*:|^{use} *=""", script)
        ]
        wanted += ["-e", f".[{','.join(extras)}]" if extras else "."]
    else:
        about = table(manifest, "project")
        wanted += strings(about.get("dependencies"))
        wanted += [r for each in _for_tests(about, "optional-dependencies").values() for r in each]
    wanted += [r for each in _for_tests(manifest, "dependency-groups").values() for r in each]
    for name in (name for name in _REQUIREMENTS if folder / name in tree.paths):
        wanted += ["-r", name]
    install = f".venv/bin/python -m pip install -q {shlex.join(wanted)}"
    project.setup = [within(folder, _VENV), within(folder, install)]
    return ".venv/bin/python"
