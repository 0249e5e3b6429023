"""Rust crates and workspaces."""

from pathlib import PurePosixPath

from qq.cockpit.link.projects import (
    Manifest,
    Manifests,
    Project,
    Tree,
    is_member,
    strings,
    table,
    within,
)


def find(tree: Tree) -> list[Project]:
    manifests = tree.manifests("Cargo.toml")
    projects = []
    for folder, manifest in manifests.items():
        name = table(manifest, "package").get("name")
        if not name or folder.name == "fuzz":
            continue
        project = Project(folder, name, _dependencies(manifest))
        project.setup = [within(_workspace_root(folder, manifests), "cargo fetch")]
        project.checks = ["cargo test"]
        projects.append(project)
    return projects


def _workspace_root(folder: PurePosixPath, manifests: Manifests) -> PurePosixPath:
    for parent in folder.parents:
        members = table(manifests.get(parent), "workspace").get("members")
        if is_member(folder, parent, strings(members)):
            return parent
    return folder


def _dependencies(manifest: Manifest) -> set[str]:
    """Returns the crates that a manifest needs, by their own names rather than their aliases."""
    names = set()
    for section in manifest:
        if section.endswith("dependencies"):
            for alias, spec in table(manifest, section).items():
                names.add(str(table(spec).get("package", alias)))
    return names
