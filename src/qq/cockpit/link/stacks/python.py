"""Python projects, under uv, Poetry or pip."""

import os
import re
import shlex
from dataclasses import replace
from pathlib import PurePosixPath

from qq.cockpit.link.ci.shell import Command, command_of
from qq.cockpit.link.projects import Project, is_member, needed
from qq.cockpit.link.stacks import requirements
from qq.cockpit.link.stacks.base import Environment
from qq.cockpit.link.stacks.requirements import Wanted, normal_name
from qq.cockpit.link.tree import ROOT, Manifests, Tree, is_sample, strings, table

_TEST_FILE = re.compile(r"(.*/)?(test_[^/]*|[^/]*_test)\.py")
_PIP_FILES = ("requirements.txt", "requirements-dev.txt", "dev-requirements.txt")
# Each is run if the project both configures and requires it.
_USUAL_LINTERS = {"ruff": "ruff check .", "mypy": "mypy ."}


def find(tree: Tree) -> list[Project]:
    folders = tree.folders_with("pyproject.toml", "setup.py", "requirements.txt")
    test_files = [path for path in filter(_TEST_FILE.fullmatch, tree.files) if not is_sample(path)]
    if test_files and not folders:
        folders = [ROOT]
    manifests = {folder: tree.manifest(folder / "pyproject.toml") for folder in folders}
    tested = _folders_with_tests(test_files, manifests)
    projects = []
    for folder, manifest in manifests.items():
        about = table(manifest, "tool", "poetry") | table(manifest, "project")
        home = _uv_workspace(folder, manifests) or folder
        project = Project(
            stack="python",
            folder=folder,
            name=normal_name(str(about.get("name", ""))) or f"./{folder}",
            home=home,
            needs=requirements.declared_names(manifest),
            manager=_manager(tree, home),
            has_tests=folder in tested,
        )
        projects.append(project)
    return projects


def usual(tree: Tree, project: Project, projects: list[Project]) -> list[Command]:
    folder = project.folder
    settings = table(tree.manifest(folder / "pyproject.toml"), "tool")
    if tree.first_file(folder, "tox.ini", "tox.toml") or "tox" in settings:
        found = [command_of(folder, "tox")]
    else:
        names = [name for name in _USUAL_LINTERS if name in settings and name in project.needs]
        found = [command_of(folder, *_USUAL_LINTERS[name].split()) for name in names]
    if project.has_tests:
        flags = ["-q"]
        inside = "" if folder == ROOT else f"{folder}/"
        for other in projects:  # an inner project runs its own tests
            if other.has_tests and other is not project and str(other.folder).startswith(inside):
                flags.append(f"--ignore={other.folder.relative_to(folder)}")
        found.append(command_of(folder, "python", "-m", "pytest", *flags))
    return found


def install(tree: Tree, wanted: Environment, projects: list[Project]) -> list[str]:
    home = wanted.home
    members = [other for other in projects if other.stack == "python" and other.home == home.folder]
    contents = requirements.wanted_in(tree, wanted, members)
    if home.manager == "pip":
        lines = _pip_install(tree, home, contents, needed(home, projects))
    elif home.manager == "uv":
        lines = [_uv_sync(tree, home.folder, contents)]
        lines += _the_rest("uv pip install --python .venv", contents)
    else:
        lines = [_poetry_install(contents)]
        lines += _the_rest("poetry run python -m pip install -q", contents)
    if "pyright" in wanted.tools:  # its first run downloads, which a check may not
        lines.append(spelled(home, command_of(home.folder, "pyright", "--version"), False))
    return lines


def _the_rest(pip: str, wanted: Wanted) -> list[str]:
    more = _arguments(wanted)
    return [f"{pip} {shlex.join(more)}"] if more else []


def spelled(project: Project, command: Command, is_task: bool) -> str:
    words = command.words
    if re.fullmatch(r"python[\d.]*", command.args[0]):
        words = ("python", *words[1:])
    elif not (is_task or command.args[0].endswith(".py")):
        words = (command.args[0], *words[1:])  # less the folder of CI's own environment
    if "flake8" in command.args and command.operands() in ([], ["."], ["flake8"], ["flake8", "."]):
        words = (*words, "--extend-exclude=.venv*")  # it is alone in not skipping them
    if command.args[0] in ("uv", "poetry"):
        return command.text
    if project.manager in ("uv", "poetry"):
        launcher = ("uv", "run", "--no-sync") if project.manager == "uv" else ("poetry", "run")
        return replace(command, words=(*launcher, *words)).text
    activate = os.path.relpath(project.home / ".venv/bin/activate", command.folder)
    return f". {shlex.quote(activate)} && {replace(command, words=words).text}"


def new_venv(name: str) -> str:
    # The ignore file keeps a delegate's worktree clean where the repository has no rule for it.
    return f"python3 -m venv {name} && echo '*' > {name}/.gitignore"


def _folders_with_tests(test_files: list[str], manifests: Manifests) -> set[PurePosixPath]:
    """Returns the nearest project's folder above each test."""
    folders = set()
    for folder in map(PurePosixPath, set(map(os.path.dirname, test_files))):
        for parent in (folder, *folder.parents):
            if parent in manifests:
                folders.add(parent)
                break
    return folders


def _uv_workspace(folder: PurePosixPath, manifests: Manifests) -> PurePosixPath | None:
    for parent in folder.parents:
        workspace = table(manifests.get(parent), "tool", "uv", "workspace")
        excluded = [f"!{glob}" for glob in strings(workspace.get("exclude"))]
        if is_member(folder, parent, strings(workspace.get("members")) + excluded):
            return parent
    return None


def _manager(tree: Tree, home: PurePosixPath) -> str:
    settings = table(tree.manifest(home / "pyproject.toml"), "tool")
    if lock := tree.first_file(home, "uv.lock", "poetry.lock"):
        return lock.stem
    if "uv" not in settings and tree.first_file(home, *_PIP_FILES):  # Poetry only builds it
        return "pip"
    return next(filter(settings.__contains__, ("uv", "poetry")), "pip")


def _uv_sync(tree: Tree, home: PurePosixPath, wanted: Wanted) -> str:
    sync = ["uv", "sync"]
    if tree.has_file(home / "uv.lock"):
        sync.append("--frozen")
    if "workspace" in table(tree.manifest(home / "pyproject.toml"), "tool", "uv"):
        sync.append("--all-packages")
    sync += wanted.every_extra or [f"--extra={name}" for name in sorted(wanted.extras)]
    sync += [f"--group={name}" for name in sorted(wanted.groups)]
    return shlex.join(sync)


def _poetry_install(wanted: Wanted) -> str:
    words = ["poetry", "install", "--no-interaction"]
    words += wanted.every_extra or [f"--extras={name}" for name in sorted(wanted.extras)]
    words += [f"--with={name}" for name in sorted(wanted.groups)]
    return f"POETRY_VIRTUALENVS_IN_PROJECT=true {shlex.join(words)}"


def _pip_install(tree: Tree, home: Project, wanted: Wanted, local: list[Project]) -> list[str]:
    manifest = tree.manifest(home.folder / "pyproject.toml")
    words = []
    for other in local:
        words += ["-e", f"./{os.path.relpath(other.folder, home.folder)}"]
    named = []
    if _is_installable(tree, home.folder):
        words += ["-e", f".[{','.join(sorted(wanted.extras))}]".removesuffix("[]")]
    else:
        named += requirements.dependencies(manifest)
        for extra in sorted(wanted.extras):
            named += requirements.extras(manifest).get(extra, [])
    for group in sorted(wanted.groups):
        named += requirements.groups(manifest)[group]
    # With hashes, pip wants one for everything else on the command line too.
    hashed = [name for name in wanted.files if "--hash=" in tree.text(home.folder / name)]
    plain = replace(wanted, files=[name for name in wanted.files if name not in hashed])
    steps = [["-r", name] for name in dict.fromkeys(hashed)]
    steps.append([*words, *dict.fromkeys(named), *_arguments(plain)])
    pip = ".venv/bin/python -m pip install -q"
    return [new_venv(".venv"), *(f"{pip} {shlex.join(step)}" for step in steps if step)]


def _arguments(wanted: Wanted) -> list[str]:
    """Returns pip's arguments for what is wanted beyond the project's own extras and groups."""
    words = []
    for folder in dict.fromkeys(wanted.folders):
        words += ["-e", folder]
    for name in dict.fromkeys(wanted.files):
        words += ["-r", name]
    return [*words, *wanted.packages.values()]


def _is_installable(tree: Tree, folder: PurePosixPath) -> bool:
    manifest = tree.manifest(folder / "pyproject.toml")
    if "build-system" in manifest or tree.has_file(folder / "setup.py"):
        return True
    # Without a build backend, setuptools refuses a flat layout of several folders.
    return "project" in manifest and tree.has_folder(folder / "src")
