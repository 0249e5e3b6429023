"""Go modules."""

import re

from qq.cockpit.link.projects import Project, Tree, within

_MODULE = re.compile(r'(?m)^module\s+"?([^\s"]+)')
_REQUIREMENT = re.compile(r"(\S+)\s+v\d")


def find(tree: Tree) -> list[Project]:
    projects = []
    for folder in tree.folders_with("go.mod"):
        text = tree.text(folder / "go.mod")
        if module := _MODULE.search(text):
            project = Project(folder, module[1], set(_REQUIREMENT.findall(text)))
            project.setup = [within(folder, "go mod download")]
            project.checks = ["go test ./..."]
            projects.append(project)
    return projects
