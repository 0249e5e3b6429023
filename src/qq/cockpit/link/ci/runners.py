"""Looking inside a call of make, just, Task, Poe or a shell script."""

import re
from dataclasses import replace
from pathlib import PurePosixPath
from typing import NamedTuple

from qq.cockpit.link.ci import shell
from qq.cockpit.link.ci.shell import Command, command_of
from qq.cockpit.link.tree import Manifest, Tree, items, joined, strings, table

_RULE = re.compile(
    r"^@?([\w./-][^:=#\n]*(?:=[^:\n]*)?):(?!=)([^=\n]*)\n((?:[ \t].*\n|#.*\n|\n)*)", re.M
)
_DEFINITION = re.compile(r"^(?:export +)?(\w+) *[:?]?= *(.*)", re.M)
_REFERENCE = re.compile(r"\$[({](\w+)[)}]|\{\{ *\.?(\w+) *\}\}")


class Task(NamedTuple):
    """A named piece of shell, and the command that runs it alone."""

    call: Command
    name: str
    parts: list[Command]


class _Recipe(NamedTuple):
    needs: list[str]
    script: str


def tasks(tree: Tree, command: Command) -> list[Task]:
    """Returns the tasks that a command runs; none if it is no call of a task runner."""
    program = command.args[0]
    if program not in _RECIPE_READERS:
        return _script(tree, command)
    folder = joined(command.folder, "/".join(command.values("-C", "--directory")))
    recipes = _RECIPE_READERS[program](tree, folder)
    names = command.operands("-C --directory -j -f")
    if program != "make":  # the others take arguments after a task's name
        names = list(filter(recipes.__contains__, names))
    found = []
    for name in filter(recipes.__contains__, names):
        others = {other for other in names if other != name and "=" not in other}
        call = replace(command, words=tuple(word for word in command.words if word not in others))
        parts = [command_of(folder, program, needed) for needed in recipes[name].needs]
        found.append(Task(call, name, parts + _lines(recipes[name].script, folder)))
    return found


def _lines(script: str, folder: PurePosixPath) -> list[Command]:
    """Returns the commands of a recipe, each of whose lines has a shell of its own."""
    found = []
    for line in script.replace("\\\n", " ").split("\n"):
        line = line.strip().lstrip("@+")
        if not line.startswith("-"):  # which would excuse its failure
            found += shell.commands(line, folder)
    return found


def _script(tree: Tree, command: Command) -> list[Task]:
    words = [shell.unquoted(word) for word in command.words]
    if command.args[0] in ("bash", "sh"):
        words = command.operands()
    path = joined(command.folder, words[0] if words else "")
    text = tree.text(path)
    if not (path.suffix == ".sh" or re.match(r"#!.*\b(ba)?sh\b", text)):
        return []
    # A script that changes folder mostly does so by its own path, which leads back to the start.
    text = re.sub(r"\bcd [^\n;&]*\$[^\n;&]*", "true", text)
    parts = shell.commands(text, command.folder, {"PREFIX": ""})
    return [Task(command, path.stem, parts)]


def _rules(text: str) -> dict[str, _Recipe]:
    """Returns the rules of a Makefile or a justfile, which look alike."""
    values = {name: shell.unquoted(value) for name, value in _DEFINITION.findall(text)}
    values["MAKE"] = "make"
    recipes: dict[str, _Recipe] = {}
    for names, needs, script in _RULE.findall(text + "\n"):
        for _ in ("variables", "the variables in their values"):
            script = _REFERENCE.sub(lambda found: values.get(found[1] or found[2], ""), script)
        for name in names.split():
            earlier = recipes.get(name, _Recipe([], ""))
            needed = needs.partition("#")[0].split()
            recipes[name] = _Recipe(earlier.needs + needed, earlier.script + script)
    return recipes


def _make(tree: Tree, folder: PurePosixPath) -> dict[str, _Recipe]:
    path = tree.first_file(folder, "GNUmakefile", "makefile", "Makefile")
    return _rules(tree.text(path)) if path else {}


def _just(tree: Tree, folder: PurePosixPath) -> dict[str, _Recipe]:
    path = tree.first_file(folder, "justfile", "Justfile", ".justfile")
    return _rules(tree.text(path)) if path else {}


def _taskfile(tree: Tree, folder: PurePosixPath) -> dict[str, _Recipe]:
    path = tree.first_file(folder, "Taskfile.yml", "Taskfile.yaml", "taskfile.yml")
    recipes = {}
    for name, task in table(tree.settings(path) if path else {}, "tasks").items():
        steps = items(table(task).get("cmds", table(task).get("cmd", task)))
        needs = strings(table(task).get("deps"))
        for step in steps:
            needs += strings(table(step).get("task"))
        recipes[name] = _Recipe(needs, "\n".join(strings(steps)))
    return recipes


def _poe(tree: Tree, folder: PurePosixPath) -> dict[str, _Recipe]:
    """Returns the tasks of the nearest manifest that has any."""
    declared = (_poe_tasks(tree, parent) for parent in (folder, *folder.parents))
    recipes = {}
    for name, task in next(filter(None, declared), {}).items():
        sequence = task if isinstance(task, list) else table(task).get("sequence")
        script = table(task).get("cmd") or table(task).get("shell") or task
        recipes[name] = _Recipe(strings(sequence), script if isinstance(script, str) else "")
    return recipes


def _poe_tasks(tree: Tree, folder: PurePosixPath) -> Manifest:
    return table(tree.manifest(folder / "pyproject.toml"), "tool", "poe", "tasks")


_RECIPE_READERS = {"make": _make, "just": _just, "task": _taskfile, "poe": _poe}
