"""Python projects, under uv or pip."""

import os
import re
import shlex
from itertools import chain, product
from pathlib import PurePosixPath
from typing import Any

from qq.cockpit.link.projects import (
    ROOT,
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

_TEST_FILE = re.compile(r"test_.*\.py|.*_test\.py")
_FOR_TESTS = ("dev", "develop", "test", "testing", "tests")
_REQUIREMENTS_FORMS = (
    "requirements-{}.txt",
    "requirements_{}.txt",
    "{}-requirements.txt",
    "requirements/{}.txt",
)
# The ignore file keeps a delegate's worktree clean where the repository has no rule for .venv.
_VENV = "python3 -m venv .venv && echo '*' > .venv/.gitignore"


def find(tree: Tree) -> list[Project]:
    folders = tree.folders_with("pyproject.toml", "setup.py", "requirements.txt")
    test_files = [path for path in tree.paths if _TEST_FILE.fullmatch(path.name)]
    if test_files and not folders:
        folders = [ROOT]
    manifests = {folder: tree.manifest(folder / "pyproject.toml") for folder in folders}
    projects = [_project(folder, manifest) for folder, manifest in manifests.items()]
    tested = _folders_with_tests(test_files, manifests)
    for project in projects:
        if project.folder not in tested:
            continue
        if root := _uv_root(tree, project.folder, manifests):
            project.setup = _uv_setup(tree, project, root)
            python = "uv run --no-sync python"
        else:
            project.setup = _pip_setup(tree, project, needed(project, projects))
            python = ".venv/bin/python"
        project.checks = [f"{python} -m pytest {_pytest_flags(project.folder, tested)}"]
    return projects


def _project(folder: PurePosixPath, manifest: Manifest) -> Project:
    name = _normal_name(str(table(manifest, "project").get("name", "")))
    needs = set(map(_normal_name, _requirements(manifest)))
    return Project(folder, name or f"./{folder}", needs)


def _normal_name(requirement: str) -> str:
    """Returns the name that a requirement begins with, spelled as an index compares it."""
    name = re.split(r"[^\w.-]", requirement.strip())[0]
    return re.sub(r"[-_.]+", "-", name).lower()


def _lists_for_tests(lists: dict[str, Any]) -> dict[str, list[str]]:
    return {name: strings(lists[name]) for name in _FOR_TESTS if name in lists}


def _test_extras(manifest: Manifest) -> dict[str, list[str]]:
    return _lists_for_tests(table(manifest, "project", "optional-dependencies"))


def _test_groups(manifest: Manifest) -> dict[str, list[str]]:
    return _lists_for_tests(table(manifest, "dependency-groups"))


def _requirements(manifest: Manifest) -> list[str]:
    """Returns a project's dependencies, and those of its extras for tests."""
    requirements = strings(table(manifest, "project").get("dependencies"))
    for extra in _test_extras(manifest).values():
        requirements += extra
    return requirements


def _folders_with_tests(
    test_files: list[PurePosixPath], manifests: Manifests
) -> set[PurePosixPath]:
    """Returns the nearest project's folder above each test."""
    folders = set()
    for path in test_files:
        for parent in path.parents:
            if parent in manifests:
                folders.add(parent)
                break
    return folders


def _pytest_flags(folder: PurePosixPath, tested: set[PurePosixPath]) -> str:
    """Returns flags that leave the tests of inner projects to those projects."""
    flags = ["-q"]
    for other in sorted(tested):
        if folder in other.parents:
            flags.append(f"--ignore={other.relative_to(folder)}")
    return shlex.join(flags)


def _uv_root(tree: Tree, folder: PurePosixPath, manifests: Manifests) -> PurePosixPath | None:
    """Returns the folder whose environment uv would give `folder`, if it uses uv."""
    for parent in folder.parents:
        workspace = table(manifests.get(parent), "tool", "uv", "workspace")
        excluded = [f"!{glob}" for glob in strings(workspace.get("exclude"))]
        if is_member(folder, parent, strings(workspace.get("members")) + excluded):
            return parent
    if folder / "uv.lock" in tree.paths or "uv" in table(manifests[folder], "tool"):
        return folder
    return None


def _uv_setup(tree: Tree, project: Project, root: PurePosixPath) -> list[str]:
    manifest = tree.manifest(project.folder / "pyproject.toml")
    root_manifest = tree.manifest(root / "pyproject.toml")
    sync = ["uv", "sync"]
    if root / "uv.lock" in tree.paths:
        sync.append("--frozen")
    if "workspace" in table(root_manifest, "tool", "uv"):
        # Members share one environment, so each adds to it and none may prune it.
        sync += ["--all-packages", "--inexact"]
    for name in _test_extras(manifest):
        sync.append(f"--extra={name}")
    declared = _requirements(manifest) + _test_groups(root_manifest).get("dev", [])
    for name, requirements in _test_groups(manifest).items():
        declared += requirements
        if name != "dev":  # uv installs that one unasked
            sync.append(f"--group={name}")

    setup = [within(root, shlex.join(sync))]
    if "pytest" not in map(_normal_name, declared):
        setup.append(within(root, "uv pip install --python .venv pytest"))
    return setup


def _pip_setup(tree: Tree, project: Project, local_needs: list[Project]) -> list[str]:
    folder = project.folder
    manifest = tree.manifest(folder / "pyproject.toml")
    wanted = ["pytest"]
    for other in local_needs:
        wanted += ["-e", os.path.join(".", os.path.relpath(other.folder, folder))]
    if _is_installable(tree, folder, manifest):
        wanted += ["-e", _itself_with_extras(tree, folder, manifest)]
    else:
        wanted += _requirements(manifest)
    wanted += chain.from_iterable(_test_groups(manifest).values())
    for name in _requirements_files():
        if folder / name in tree.paths:
            wanted += ["-r", name]
    install = f".venv/bin/python -m pip install -q {shlex.join(wanted)}"
    return [within(folder, _VENV), within(folder, install)]


def _is_installable(tree: Tree, folder: PurePosixPath, manifest: Manifest) -> bool:
    if "build-system" in manifest or folder / "setup.py" in tree.paths:
        return True
    # Without a build backend, setuptools refuses a flat layout of several folders.
    has_src = any(path.is_relative_to(folder / "src") for path in tree.paths)
    return "project" in manifest and has_src


def _itself_with_extras(tree: Tree, folder: PurePosixPath, manifest: Manifest) -> str:
    """Returns the requirement for the project in the current folder, with its extras for tests."""
    extras = list(_test_extras(manifest))
    setup_files = tree.text(folder / "setup.py") + tree.text(folder / "setup.cfg")
    for name in _FOR_TESTS:
        if re.search(rf"""(?m)["']{name}["']\s*:|^{name} *=""", setup_files):
            extras.append(name)
    if not extras:
        return "."
    return f".[{','.join(extras)}]"


def _requirements_files() -> list[str]:
    for_tests = [form.format(use) for use, form in product(_FOR_TESTS, _REQUIREMENTS_FORMS)]
    return ["requirements.txt", *for_tests]
