"""The commands inside tox's environments. qq runs them itself, in the one that it installed."""

import configparser
import re
import shlex
from collections.abc import Iterator
from itertools import islice, product
from pathlib import PurePosixPath
from typing import Any

from qq.cockpit.link.ci import shell
from qq.cockpit.link.ci.shell import Command, command_of
from qq.cockpit.link.tree import Manifest, Tree, items, strings, table

_CONDITION = re.compile(r"([\w.!{}, -]+): +(.*)")
_OTHER_SECTION = re.compile(r"\{\[([^]]+)\](\w+)\}")
_WITH_DEFAULT = re.compile(r"\{(?:posargs|env:\w+)(?::([^{}]*))?\}")
_PLACES = {"envpython": "python", "toxinidir": ".", "toxroot": "."}
_INTERPRETER = re.compile(r"(py|pypy|python)?[\d.]*(-.*)?|.*\$.*")


def environments(tree: Tree, call: Command) -> list[list[Command]]:
    """Returns what a call of tox installs and runs, for each environment but other Pythons'."""
    settings = _settings(tree, call.folder)
    asked = [*call.values("-e"), *re.findall(r"(?: -e|^TOXENV=)(\S+)", call.text)]
    names = _expanded(",".join(asked or strings(settings.get("env_list")))) or ["py"]
    found = []
    interpreters = list(filter(_INTERPRETER.fullmatch, names))
    for name in names:
        if name not in interpreters[1:]:
            found.append(list(_environment(settings, name, call.folder)))
    return found


def _environment(settings: Manifest, name: str, folder: PurePosixPath) -> Iterator[Command]:
    own = table(settings, "env_run_base") | table(settings, "env", name)

    def lines(key: str) -> list[str]:
        return list(filter(None, (_line(line, name) for line in items(own.get(key)))))

    for requirement in lines("deps"):
        words = [requirement]
        if requirement.startswith("-"):
            words = re.sub(r"^-([rce])", r"-\1 ", requirement).split()
        yield command_of(folder, "pip", "install", *words)
    for group in _expanded(",".join(lines("dependency_groups"))):
        yield command_of(folder, "pip", "install", "--group", group)
    for extra in _expanded(",".join(lines("extras"))):
        yield command_of(folder, "pip", "install", "-e", f".[{extra}]")
    for line in lines("commands"):
        for command in shell.commands(line, folder):
            yield Command(folder, tuple(word for word in command.words if "{" not in word))


def _line(line: Any, name: str) -> str:
    """Returns a line as it reads in the environment `name`; empty if it is not for that one."""
    if isinstance(line, list):
        words = []
        for word in line:
            words += strings(table(word).get("default", word))
        line = " ".join(word if "{" in word else shlex.quote(word) for word in words)
    if not isinstance(line, str):
        return ""
    if conditional := _CONDITION.fullmatch(line):
        if not any(_holds(condition, name) for condition in _expanded(conditional[1])):
            return ""
        line = conditional[2]
    line = _WITH_DEFAULT.sub(lambda found: found[1] or "", line)
    return re.sub(
        r"\{(\w+)\}", lambda found: _PLACES.get(found[1].replace("_", ""), found[0]), line
    )


def _holds(condition: str, name: str) -> bool:
    factors = name.split("-")
    for factor in condition.split("-"):
        if (factor.lstrip("!") in factors) == factor.startswith("!"):
            return False
    return True


def _expanded(listed: str) -> list[str]:
    """Returns the names in a list such as `lint, py{311,312}`."""
    names: list[str] = []
    for pattern in re.findall(r"(?:\{[^}]*\}|[^,\s])+", listed):
        choices = [part.split(",") for part in re.split(r"[{}]", pattern.replace(" ", ""))]
        names += map("".join, islice(product(*choices), 100))
    return names


def _settings(tree: Tree, folder: PurePosixPath) -> Manifest:
    """Returns tox's settings in the shape that they have in TOML."""
    settings = tree.manifest(folder / "tox.toml")
    settings = settings or table(tree.manifest(folder / "pyproject.toml"), "tool", "tox")
    text = tree.text(folder / "tox.ini") or str(settings.get("legacy_tox_ini", ""))
    if not text:
        return settings
    ini = configparser.ConfigParser(interpolation=None, strict=False, inline_comment_prefixes="#")
    try:
        ini.read_string(text)
    except configparser.Error:
        tree.unreadable.add(folder / "tox.ini")
        return {}

    def section(name: str) -> dict[str, list[str]]:
        values = {}
        for key, value in ini.items(name) if ini.has_section(name) else []:
            whole = _OTHER_SECTION.sub(
                lambda found: ini.get(found[1], found[2], fallback=""), value
            )
            values[key] = whole.replace("\\\n", " ").split("\n")
        return values

    named: Manifest = {}
    for title in ini.sections():
        if title.startswith("testenv:"):
            named |= dict.fromkeys(_expanded(title.removeprefix("testenv:")), section(title))
    listed = section("tox").get("env_list") or section("tox").get("envlist")
    return {"env_list": listed, "env_run_base": section("testenv"), "env": named}
