"""The jobs that a pull request starts on Linux, from GitHub, Gitea, Forgejo or GitLab's files."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice, product
from pathlib import PurePosixPath
from typing import Any

from qq.cockpit.link.ci import expressions, shell
from qq.cockpit.link.ci.shell import Command
from qq.cockpit.link.tree import ROOT, Manifest, Tree, items, joined, strings, table

_WORKFLOW = re.compile(r"\.(github|gitea|forgejo)/workflows/[^/]+\.ya?ml")
_MAIN_WORKFLOW = re.compile(r"(ci|main|tests?|build|checks?|lint)")
_NOT_A_GATE = re.compile(
    r"release|publish|deploy|bench|codspeed|nightly|downstream|ecosystem|canary|preview|fuzz|"
    r"copilot|codeql|\.lock$|(min|lowest|oldest)\w*[_-](version|dep)|msrv|miri"
)
_LARGEST_MATRIX = 256  # GitHub's own limit
_DEEPEST_CALL = 4
_ON_A_PULL_REQUEST = {
    "runner.os": "Linux",
    "github.workspace": ".",
    "github.event_name": "pull_request",
    "github.ref": "refs/pull/1/merge",
}
# The command that an action stands for, with its inputs and their defaults.
_ACTIONS = {
    "pre-commit/action": "pre-commit run ${extra_args:-}",
    "j178/prek-action": "pre-commit run",
    "astral-sh/ruff-action": "ruff ${args:-check} ${src:-.}",
    "chartboost/ruff-action": "ruff ${args:-check} ${src:-.}",
    "psf/black": "black ${options:---check} ${src:-.}",
    "jakebailey/pyright-action": "pyright",
    "golangci/golangci-lint-action": "golangci-lint run ${args:-}",
    "actions-rs/cargo": "cargo ${command:-} ${args:-}",
}


@dataclass
class Job:
    """One job, for one entry of its matrix."""

    commands: list[Command] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    services: dict[str, Manifest] = field(default_factory=dict)


@dataclass(frozen=True)
class _Scope:
    """What a workflow, a job or an action passes down to its steps."""

    values: dict[str, str]
    env: dict[str, str]
    folder: str = "."
    depth: int = 0

    def fill(self, value: Any) -> str:
        env = expressions.flattened("env", self.env)
        return expressions.fill(value if isinstance(value, str) else "", self.values | env)

    def filled(self, mapping: Any) -> dict[str, str]:
        return {name: self.fill(value) for name, value in table(mapping).items()}

    def inside(self, part: Manifest) -> "_Scope":
        """Returns the scope with a workflow's, a job's or a step's own settings on top."""
        scope = replace(self, env=self.env | self.filled(part.get("env")))
        settings = table(part, "defaults", "run") or part
        return replace(scope, folder=scope.fill(settings.get("working-directory")) or self.folder)

    def calling(self, declared: Manifest, given: Any) -> "_Scope":
        """Returns the scope inside a reusable workflow or an action, with its inputs."""
        defaults = {name: table(spec).get("default") for name, spec in declared.items()}
        inputs = expressions.flattened("inputs", self.filled(defaults) | self.filled(given))
        return _Scope(_ON_A_PULL_REQUEST | inputs, self.env, depth=self.depth + 1)

    def must_pass(self, part: Manifest) -> bool:
        """Whether a job or step runs, and fails the workflow if it fails."""
        if self.depth > _DEEPEST_CALL or self.fill(part.get("continue-on-error")) == "true":
            return False
        return expressions.may_hold(part.get("if"), self.values)


def jobs(tree: Tree) -> Iterator[Job]:
    """Yields the jobs of every workflow, those with names like `ci` and `test` first."""
    paths = [PurePosixPath(path) for path in tree.files if _WORKFLOW.fullmatch(path)]
    paths.sort(key=lambda path: (not _MAIN_WORKFLOW.fullmatch(path.stem), path.stem))
    for path in paths:
        if not _NOT_A_GATE.search(path.stem) and _guards_changes(tree.settings(path)):
            yield from _workflow_jobs(tree, tree.settings(path), _Scope(_ON_A_PULL_REQUEST, {}))
    yield from _gitlab_jobs(tree)


def _guards_changes(workflow: Manifest) -> bool:
    events = {*table(workflow, "on"), *strings(workflow.get("on"))}
    push = table(workflow, "on", "push")
    if "tags" in push and "branches" not in push:
        events.remove("push")
    return bool(events & {"pull_request", "merge_group", "push"})


def _workflow_jobs(tree: Tree, workflow: Manifest, outer: _Scope) -> Iterator[Job]:
    outer = outer.inside(workflow)
    for name in table(workflow, "jobs"):
        job = table(workflow, "jobs", name)
        if _NOT_A_GATE.search(name):
            continue
        for entry in _matrix(table(job, "strategy").get("matrix")):
            values = outer.values | outer.filled(expressions.flattened("matrix", entry))
            scope = replace(outer, values=values).inside(job)
            machine = scope.fill(" ".join(strings(job.get("runs-on"))))
            if not scope.must_pass(job) or re.search("(?i)windows|macos", machine):
                continue
            if "uses" in job:
                called = _called_workflow(tree, job["uses"])
                inputs = table(called, "on", "workflow_call", "inputs")
                yield from _workflow_jobs(tree, called, scope.calling(inputs, job.get("with")))
            else:
                commands = list(_commands(tree, job.get("steps"), scope))
                yield Job(commands, scope.env, _services(job, scope))


def _called_workflow(tree: Tree, uses: Any) -> Manifest:
    if "@" in str(uses):  # it is in another repository
        tree.unreadable.add(PurePosixPath(str(uses).partition("@")[0]))
    return tree.settings(_local_path(uses))


def _matrix(matrix: Any) -> list[Any]:
    """Returns the matrix's entries, or the one expression that would compute them."""
    if computed := strings(matrix) or strings(table(matrix).get("include")):
        return computed
    axes = {name: items(values) for name, values in table(matrix).items()}
    included = list(map(table, axes.pop("include", [])))
    excluded = list(map(table, axes.pop("exclude", [])))
    entries = []
    for values in islice(product(*axes.values()), _LARGEST_MATRIX if axes else 0):
        entry = dict(zip(axes, values, strict=True))
        if not any(entry | unwanted == entry for unwanted in excluded):
            entries.append(entry)
    added = []
    for extra in included:
        shared = {name: extra[name] for name in axes.keys() & extra.keys()}
        matching = [entry for entry in entries if entry | shared == entry]
        for entry in matching:
            entry.update(extra)
        if not matching:
            added.append(extra)
    return [*entries, *added] or [{}]


def _services(job: Manifest, scope: _Scope) -> dict[str, Manifest]:
    found = {}
    for name, service in table(job, "services").items():
        found[name] = {
            "image": scope.fill(table(service).get("image")),
            "env": scope.filled(table(service, "env")),
            "ports": strings(table(service).get("ports")),
        }
    return found


def _local_path(uses: Any) -> PurePosixPath:
    return joined(ROOT, str(uses).removeprefix("$/"))


def _commands(tree: Tree, steps: Any, outer: _Scope) -> Iterator[Command]:
    for step in map(table, items(steps)):
        scope = outer.inside(step)
        if not scope.must_pass(step):
            continue
        uses = scope.fill(step.get("uses"))
        inputs = scope.filled(step.get("with"))
        if "repository" in inputs or "nightly" in inputs.get("toolchain", uses):
            return  # what follows is about other code, or another compiler
        if action_file := tree.first_file(_local_path(uses), "action.yml", "action.yaml"):
            action = tree.settings(action_file) if uses else {}
            inner = scope.calling(table(action, "inputs"), step.get("with"))
            yield from _commands(tree, table(action, "runs").get("steps"), inner)
        if script := _ACTIONS.get(uses.partition("@")[0]):
            folder = joined(ROOT, inputs.get("working-directory", ""))
            yield from shell.commands(script, folder, inputs)
        env = shell.assignments(scope.filled(step.get("env")))
        script = scope.fill(step.get("run"))
        for command in shell.commands(script, joined(ROOT, scope.folder), scope.env):
            yield replace(command, env=env + command.env)


def _gitlab_jobs(tree: Tree) -> Iterator[Job]:
    pipeline = tree.settings(ROOT / ".gitlab-ci.yml")
    for name, written in pipeline.items():
        job = {"before_script": pipeline.get("before_script")} | table(pipeline, "default")
        for parent in strings(table(written).get("extends")):
            job |= table(pipeline, parent)
        job |= table(written)
        is_optional = job.get("allow_failure") == "true" or job.get("when") == "manual"
        if name.startswith(".") or is_optional or _NOT_A_GATE.search(name) or "script" not in job:
            continue
        env = _Scope({}, {}).filled(table(pipeline, "variables") | table(job, "variables"))
        lines = []
        for part in (*items(job.get("before_script")), *items(job["script"])):
            lines += strings(part)
        services = {}
        for service in items(job.get("services", pipeline.get("services"))):
            image = str(table(service).get("name", service))
            services[image.partition(":")[0]] = {"image": image, "env": env}
        yield Job(shell.commands("\n".join(lines), ROOT, env), env, services)
