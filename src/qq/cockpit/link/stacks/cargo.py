"""Rust crates and workspaces."""

from pathlib import PurePosixPath

from qq.cockpit.link.ci.shell import Command, command_of
from qq.cockpit.link.projects import Project, is_member
from qq.cockpit.link.stacks.base import Environment
from qq.cockpit.link.tree import Manifest, Manifests, Tree, strings, table


def find(tree: Tree) -> list[Project]:
    manifests = tree.manifests("Cargo.toml")
    projects = []
    for folder, manifest in manifests.items():
        if folder.name != "fuzz":
            name = str(table(manifest, "package").get("name", f"./{folder}"))
            home = _workspace_root(folder, manifests)
            projects.append(Project("cargo", folder, name, home=home, needs=_needs(manifest)))
    return projects


def usual(tree: Tree, project: Project, projects: list[Project]) -> list[Command]:
    if "package" not in tree.manifest(project.folder / "Cargo.toml"):
        return []
    return [command_of(project.folder, "cargo", "test")]


def install(tree: Tree, wanted: Environment, projects: list[Project]) -> list[str]:
    is_locked = tree.has_file(wanted.home.folder / "Cargo.lock")
    return ["cargo fetch --locked" if is_locked else "cargo fetch"]


def spelled(project: Project, command: Command, is_task: bool) -> str:
    return command.text


def _workspace_root(folder: PurePosixPath, manifests: Manifests) -> PurePosixPath:
    for parent in folder.parents:
        members = table(manifests.get(parent), "workspace").get("members")
        if is_member(folder, parent, strings(members)):
            return parent
    return folder


def _needs(manifest: Manifest) -> set[str]:
    """Returns the crates that a manifest needs, by their own names rather than their aliases."""
    names = set()
    for section in manifest:
        if section.endswith("dependencies"):
            for alias, spec in table(manifest, section).items():
                names.add(str(table(spec).get("package", alias)))
    return names
