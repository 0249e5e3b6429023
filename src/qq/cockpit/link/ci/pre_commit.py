"""pre-commit's hooks as plain commands, since pre-commit itself would clone each one's source."""

import re
import shlex
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from qq.cockpit.link.ci import shell
from qq.cockpit.link.ci.shell import Command, command_of
from qq.cockpit.link.tree import ROOT, Manifest, Tree, items, strings, table

CONFIG = ROOT / ".pre-commit-config.yaml"

# Each hook's command, in the form that changes no file. Its first word is its package on PyPI.
_COMMANDS = {
    "ruff": "ruff check --force-exclude --no-fix",
    "ruff-check": "ruff check --force-exclude --no-fix",
    "ruff-format": "ruff format --force-exclude --check",
    "black": "black --check",
    "isort": "isort --filter-files --check",
    "flake8": "flake8",
    "mypy": "mypy",
}
_DEFAULT_ARGUMENTS = {"mypy": ["--ignore-missing-imports", "--scripts-are-modules"]}
_FIXING = re.compile(r"--(fix|fix-only|unsafe-fixes|show-fixes|exit-non-zero-on-fix)")
_MOST_PATHS = 12


class Hook(NamedTuple):
    """A hook of a published tool."""

    command: Command  # without the files
    requirements: list[str]
    pathspecs: list[str]  # the files that it is given; empty for none


def hooks(tree: Tree) -> Iterator[Hook | Command | str]:
    """Yields each hook: a published tool, a local command, or the id of one that is neither."""
    config = tree.settings(CONFIG)
    for source in map(table, items(config.get("repos"))):
        for hook in map(table, items(source.get("hooks"))):
            name = str(hook.get("id"))
            stages = strings(hook.get("stages"))
            if stages and not any(stage.endswith("commit") for stage in stages):
                continue
            if source.get("repo") == "local":
                commands = _local(hook)
                yield from commands
                if not commands:
                    yield name
            else:
                yield _published(tree, source, hook) or name


def _local(hook: Manifest) -> list[Command]:
    name = str(hook.get("id"))
    if name.startswith(("ruff", "black")) and name in _COMMANDS:  # these find their own files
        return [command_of(ROOT, *_COMMANDS[name].split(), ".")]
    if hook.get("pass_filenames") != "false":
        return []
    return shell.commands(f"{hook.get('entry')} {shlex.join(strings(hook.get('args')))}", ROOT)


def _published(tree: Tree, source: Manifest, hook: Manifest) -> Hook | None:
    name = str(hook.get("id"))
    version = _version(tree, str(source.get("rev")))
    pathspecs = _pathspecs(tree, [tree.settings(CONFIG), hook])
    if name not in _COMMANDS or not version or len(pathspecs) > _MOST_PATHS or not pathspecs:
        return None
    words = _COMMANDS[name].split()
    given = strings(hook.get("args", _DEFAULT_ARGUMENTS.get(name)))
    arguments = [argument for argument in given if not _FIXING.fullmatch(argument)]
    return Hook(
        command=command_of(ROOT, *words, *(word for word in arguments if word not in words)),
        requirements=[f"{words[0]}=={version}", *strings(hook.get("additional_dependencies"))],
        pathspecs=[] if hook.get("pass_filenames") == "false" else pathspecs,
    )


def _version(tree: Tree, revision: str) -> str | None:
    """Returns the release that a revision stands for. A frozen one has it in a comment."""
    frozen = re.search(rf"{re.escape(revision)}\S* +# *(?:frozen: *)?(v?\d\S+)", tree.text(CONFIG))
    found = re.fullmatch(r"v?(\d+\.[\w.]+)", frozen[1] if frozen else revision)
    return found[1] if found else None


def _pathspecs(tree: Tree, filters: list[Manifest]) -> list[str]:
    """Returns git's pathspecs for the Python files that pass each `files` and `exclude`."""
    every = {path for path in tree.files if path.endswith(".py")}
    chosen = every
    try:
        for settings in filters:
            wanted = re.compile(str(settings.get("files") or ""))
            unwanted = re.compile(str(settings.get("exclude") or "^$"))
            chosen = {path for path in chosen if wanted.search(path) and not unwanted.search(path)}
    except re.error:
        return []
    if not chosen:
        return []
    listing = []
    for path in _covering(chosen, avoiding=every - chosen):
        listing.append(path if path in every else f"{path}/*.py")
    excluding = ["*.py", *(f":!{path}" for path in _covering(every - chosen, avoiding=chosen))]
    return min(excluding, listing, key=len)


def _covering(paths: set[str], *, avoiding: set[str]) -> list[str]:
    """Returns the fewest files and folders that hold all of `paths` and none of the others."""
    taken = {ROOT}
    for path in avoiding:
        taken.update(PurePosixPath(path).parents)
    found = set()
    for file in map(PurePosixPath, paths):
        free = [parent for parent in (file, *file.parents) if parent not in taken]
        found.add(str(free[-1]))
    return sorted(found)
