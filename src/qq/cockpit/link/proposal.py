"""Proposing a gate: what the repository's CI runs, and the usual commands where it does not say."""

from dataclasses import dataclass
from pathlib import PurePosixPath

from qq.cockpit.link import services
from qq.cockpit.link.assembly import Assembly
from qq.cockpit.link.ci import pre_commit, tools, workflows
from qq.cockpit.link.ci.expressions import UNKNOWN
from qq.cockpit.link.ci.findings import Check
from qq.cockpit.link.ci.reading import Reader
from qq.cockpit.link.ci.shell import command_of
from qq.cockpit.link.ci.survey import Survey
from qq.cockpit.link.ci.workflows import Job
from qq.cockpit.link.projects import Project
from qq.cockpit.link.stacks.known import TOOLCHAINS
from qq.cockpit.link.tree import ROOT, Tree
from qq.core.config import Gate
from qq.core.text import one_line


@dataclass
class Proposal:
    gate: Gate
    left_out: list[str]  # a sentence for each thing that CI runs and the gate does not


def propose(tree: Tree) -> Proposal:
    """Returns a gate for a checkout, from its tracked files, since checks see nothing else."""
    projects = []
    for toolchain in TOOLCHAINS.values():
        projects += toolchain.find(tree)
    survey = Survey(Reader(tree, projects))
    for job in workflows.jobs(tree):
        survey.add(job)
    _add_usual_checks(survey, tree, projects)
    if tree.has_file(pre_commit.CONFIG):  # pre-commit.ci runs it with no workflow
        survey.add(Job([command_of(ROOT, "pre-commit", "run")]))

    gate = Assembly(tree, projects).gate(survey.checks, survey.installs)
    left_out = [f"{path} cannot be read" for path in sorted(tree.unreadable)]
    for found in survey.left_out:
        where = "" if found.command.folder == ROOT else f" in {found.command.folder}"
        shown = one_line(found.command.line.replace(UNKNOWN, "…"), 60)
        left_out.append(f"`{shown}`{where} needs {found.need}")
    for name, container in survey.services.items():
        if service := services.equivalent(container):
            gate.services[name] = service
        else:
            left_out.append(f"the service {name} needs a command that starts it")
    if gate.packages and tree.has_folder(ROOT / ".changeset"):
        gate.ignore.append(".changeset/**")
    return Proposal(gate, list(dict.fromkeys(left_out)))


def _add_usual_checks(survey: Survey, tree: Tree, projects: list[Project]) -> None:
    """Adds tests for each project that CI does not test, and linters where it runs nothing."""
    in_ci = list(survey.checks)
    stacks_in_ci = {use.stack for check in in_ci for use in check.uses}
    tested = _tested_folders(in_ci, projects)
    given_up = set()
    for found in survey.left_out:
        if found.need in tools.TEST_RIGS and "test" in found.command.line:
            given_up.add(found.command.folder)
    for project in projects:
        stack = project.stack
        if tested & {(stack, project.folder), (stack, project.home)} or project.folder in given_up:
            continue
        for command in TOOLCHAINS[stack].usual(tree, project, projects):
            survey.add(Job([command]), tests_only=stack in stacks_in_ci)
    if not survey.checks and ROOT not in given_up:
        for runner in ("make", "just", "task"):
            survey.add(Job([command_of(ROOT, runner, "lint", "test")]))


def _tested_folders(checks: list[Check], projects: list[Project]) -> set[tuple[str, PurePosixPath]]:
    """Returns each folder that a toolchain's tests are run in."""
    found: set[tuple[str, PurePosixPath]] = set()
    for check in checks:
        found |= {(use.stack, use.folder) for use in check.uses if use.kind == "test"}
        if "test" in check.kinds:
            here = [project for project in projects if project.folder == check.command.folder]
            found |= {(project.stack, project.folder) for project in here if not check.uses}
    return found
