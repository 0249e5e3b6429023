"""What a check's command goes through on its way to the tests: scripts, npm and make."""

import json
import posixpath
import re
import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from qq.verify.packages import Check

Reader = Callable[[str], str | None]  # a file's text, by its path

MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
# A rule with its recipe, or a variable.
MAKE_PART = re.compile(
    r"(?m)^(?:export |override )?(?P<name>[\w.%/-]+)(?: [\w.%/ -]*)?[?+!]?[:=]"
    r"(?:\\\r?\n|[^\n])*\n?(?:(?:\r?\n)*\t(?:\\\r?\n|[^\n])*\n?)*"
)
_ABOUT_CHECKING = re.compile(
    r"(?i)(?<!la)test|check|lint|verify|smoke|(^|[\W_])(ci|qa|validate)($|[\W_])"
)
_PACKAGE_MANAGERS = ("npm", "pnpm", "yarn", "bun", "run-s", "run-p", "npm-run-all")
_WORKSPACE_RUNNERS = ("turbo", "nx", "lerna")
_ACROSS_PACKAGES = re.compile(r"(-r|-F|-ws?|--recursive|--filter|(--)?workspaces?)(=.*)?")
# Programs whose recipes are all in one file.
_RECIPE_FILES = {
    "just": ("justfile", "Justfile", ".justfile"),
    "task": ("Taskfile.yml", "Taskfile.yaml"),
}
# JavaScript runners, and the files that may name what they load before the tests.
_JS_SETTINGS = {
    "jest": ("package.json", *(f"jest.config.{end}" for end in ("js", "cjs", "mjs", "ts", "json"))),
    "vitest": tuple(
        f"{n}.config.{e}" for n in ("vite", "vitest") for e in ("js", "mjs", "ts", "mts")
    ),
    "mocha": (".mocharc.json", ".mocharc.js", ".mocharc.cjs"),
}
_PRELOAD_FLAGS = ("-r", "--require", "--import", "--file")
_PRELOADS = re.compile(r"""(?:setupFiles\w*|globalSetup|require)["']?\s*:\s*(\[[^\]]*|\S+)""")
_QUOTED_PATH = re.compile(r"""["'](?:<rootDir>/)?([^"']+)["']""")
_MAKE = ("make", "$(MAKE)")
_RULE = re.compile(r"\w[^:=%\n]*:(?![:=])")
_MAKE_INCLUDE = re.compile(r"(?m)^-?include +(.*)")
_MAKE_COMMAND = re.compile(r"(?m)^\t[@+-]*\$[({](\w+)[)}]")
_SHELLS = ("sh", "bash", "dash", "zsh", ".", "source")
_INTERPRETERS = re.compile(r"python[\d.]*|node|tsx|ruby|perl|php")
# What may stand before a command: variables, keywords, and wrappers with their options.
_PREFIX = re.compile(
    r"\w+=.*|if|then|else|elif|do|!|-.*|[\d.]+[smh]?|env|exec|time|timeout|nice|stdbuf|xvfb-run"
    r"|uv|poetry|pipenv|pdm|hatch|bundle|coverage|run|npx|cross-env|dotenv|c8|nyc"
)
_SHELL_STRING = re.compile(r"""(?s)\b(?:ba|da|z)?sh(?: +-\w+| +pipefail)* +-\w*c +(['"])(.*?)\1""")
_OPTION_WITH_VALUE = re.compile(r"-[a-z]*o|-[WXr]|--(require|import|loader)")
_DIRNAME = re.compile(r"\$\(dirname [^()]*\)")
_COMPUTED_FOLDER = re.compile(r".*\$[^/]*/?")
_TOOLING = re.compile(r"(^|/)(scripts?|tools?|hack|\.github)/")
_CONFIG_FLAGS = ("-c", "--config", "--config-file", "--rcfile")
_COMPILED = (".c", ".cc", ".cpp", ".cxx")  # to a compiler, `-c` names no settings
_PHONY = re.compile(r"(?m)^\.PHONY *:(.*)")
_ABOUT_BUILDING = re.compile(r"^all$|build|compile|install|gen|deps|setup")


@dataclass
class Harness:
    """The parts of a commit that say how its checks run."""

    files: set[str] = field(default_factory=set)  # whole scripts and settings
    parts: dict[str, set[str]] = field(default_factory=dict)  # npm scripts or make targets, by file
    runs_doctest: bool = False  # by itself, which reports no tests


def find(checks: Iterable[Check], read: Reader, paths: Callable[[], list[str]] = list) -> Harness:
    """`paths` lists the commit's files, for a command that goes through every package."""
    search = _Search(read, cache(paths), Harness())
    for check in checks:
        search.follow(check.command, check.folder)
    return search.found


def is_about_checking(name: str) -> bool:
    return bool(_ABOUT_CHECKING.search(name))


def json_object(text: str | None) -> dict[str, Any]:
    """Returns the object in `text`, or an empty one."""
    try:
        value = json.loads((text or "").removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


@dataclass
class _Search:
    read: Reader
    paths: Callable[[], list[str]]
    found: Harness

    def follow(self, script: str, folder: str) -> None:
        for words in _commands(script):
            program, *arguments = words
            if program == "cd" and arguments:
                folder = _join(folder, arguments[0])
            elif program in (*_PACKAGE_MANAGERS, *_WORKSPACE_RUNNERS):
                self._npm(arguments, _join(folder, _value(arguments, ("--prefix", "-C", "--cwd"))))
                if _goes_through_packages(words):
                    self._packages(arguments, folder)
            elif program in _RECIPE_FILES:
                self.found.files.update(_join(folder, name) for name in _RECIPE_FILES[program])
            elif program in _MAKE:
                self._make(arguments, _join(folder, _value(arguments, ("-C",))), is_call=True)
            else:
                self._program(program, arguments, folder)

    def _program(self, program: str, arguments: list[str], folder: str) -> None:
        settings = _value(arguments, _CONFIG_FLAGS)
        if settings and not settings.endswith(_COMPILED):
            self.found.files.add(_join(folder, settings))
        if program in _JS_SETTINGS or "--test" in arguments:
            self._preloads(program, arguments, folder)
        if "doctest" in arguments:
            self.found.runs_doctest = True
            pages = [word for word in arguments if word.endswith((".md", ".rst", ".txt"))]
            self.found.files.update(_join(folder, page) for page in pages)
        script = _script(program, arguments)
        for path in self._files_named(_join(folder, script)) if script else ():
            is_shell = program in _SHELLS or path.endswith(".sh")
            # `python app.py` runs the product, and not a test of it.
            if path in self.found.files or not (is_shell or is_about_checking(path)):
                continue
            self.found.files.add(path)
            if is_shell or script == program:
                self.follow(self.read(path) or "", folder)

    def _files_named(self, path: str) -> list[str]:
        """Returns the files that a path may mean, if it starts as `$HERE/` does."""
        rest = _COMPUTED_FOLDER.sub("", path)
        if rest == path:
            return [path]
        found = [known for known in self.paths() if f"/{known}".endswith(f"/{rest}")]
        # A test finds a product that is written in shell in the same way.
        return [known for known in found if is_about_checking(known) or _TOOLING.search(known)]

    def _preloads(self, program: str, arguments: list[str], folder: str) -> None:
        loaded = _values(arguments, _PRELOAD_FLAGS)
        for name in _JS_SETTINGS.get(program, ()):
            for listed in _PRELOADS.findall(self.read(_join(folder, name)) or ""):
                loaded += _QUOTED_PATH.findall(listed)
        for name in loaded:
            self.found.files.update(_join(folder, name + end) for end in ("", ".js", ".ts"))

    def _packages(self, arguments: list[str], folder: str) -> None:
        for path in self.paths():
            package, _, name = path.rpartition("/")
            if name == "package.json" and package and (folder == "." or path.startswith(folder)):
                self._npm(arguments, package)

    def _npm(self, arguments: list[str], folder: str) -> None:
        folder = _COMPUTED_FOLDER.sub("", folder)
        path = _join(folder, "package.json")
        scripts = json_object(self.read(path)).get("scripts")
        for word in arguments:
            if not isinstance(scripts, dict) or word not in scripts or word.startswith("build"):
                continue
            for name in (f"pre{word}", word, f"post{word}"):
                if self._is_new(path, name):
                    self.follow(str(scripts.get(name, "")), folder)

    def _make(self, arguments: list[str], folder: str, is_call: bool = False) -> None:
        folder = _COMPUTED_FOLDER.sub("", folder)
        given = _values(arguments, ("-f", "--file"))
        paths = [_join(folder, name) for name in given or MAKEFILES]
        texts = {path: self.read(path) or "" for path in paths}
        for name in " ".join(_MAKE_INCLUDE.findall("\n".join(texts.values()))).split():
            texts[_join(folder, name)] = self.read(_join(folder, name)) or ""
        if is_call:
            arguments = [*arguments, *_default_goal(arguments, "\n".join(texts.values()))]
        for path, makefile in texts.items():
            self.found.parts.setdefault(path, set())
            for part in MAKE_PART.finditer(makefile):
                wanted = part["name"] in arguments or is_about_checking(part["name"])
                if wanted and self._is_new(path, part["name"]):
                    rule, _, recipe = part[0].partition("\n")
                    self.follow(_as_script(recipe, "\n".join(texts.values())), folder)
                    commands = _MAKE_COMMAND.findall(recipe)  # the variables that name them
                    flags = [f"--file={name}" for name in given]
                    self._make([*flags, *_steps_before(rule, makefile), *commands], folder)

    def _is_new(self, path: str, name: str) -> bool:
        known = self.found.parts.setdefault(path, set())
        new = name not in known
        known.add(name)
        return new


def _goes_through_packages(words: list[str]) -> bool:
    return any(word in _WORKSPACE_RUNNERS or _ACROSS_PACKAGES.fullmatch(word) for word in words)


def _default_goal(arguments: list[str], makefile: str) -> list[str]:
    """Returns the goal of a `make` that names none, unless that only builds the product."""
    rules = [part for part in MAKE_PART.finditer(makefile) if _RULE.match(part[0])]
    if not rules or any(rule["name"] in arguments for rule in rules):
        return []
    return [rules[0]["name"]] if is_about_checking(rules[0][0]) else []


def _steps_before(rule: str, makefile: str) -> list[str]:
    """Returns a rule's phony prerequisites, but for those that build the product."""
    phony = " ".join(_PHONY.findall(makefile)).split()
    needed = rule.partition(":")[2].partition("#")[0].split()
    return [name for name in needed if name in phony and not _ABOUT_BUILDING.search(name)]


def _as_script(recipe: str, makefile: str) -> str:
    """Returns a recipe's commands, with the value of each variable that names one."""

    def value(command: re.Match[str]) -> str:
        defined = re.search(rf"(?m)^(?:export )?{command[1]} *[?:]?= *(.*)", makefile)
        return defined[1] if defined else command[0]

    return re.sub(r"(?m)^\t[@+-]*", "", _MAKE_COMMAND.sub(value, recipe))


def _script(program: str, arguments: list[str]) -> str:
    """Returns the file that a command runs; nothing if it runs an installed program."""
    if not (program in _SHELLS or _INTERPRETERS.fullmatch(posixpath.basename(program))):
        return program if "/" in program else ""
    for before, word in zip(["", *arguments], arguments, strict=False):
        if before == "-m":
            return f"{word.replace('.', '/')}.py"
        if not (word.startswith("-") or _OPTION_WITH_VALUE.fullmatch(before)):
            return word
    return ""


def _commands(script: str) -> list[list[str]]:
    """Returns the words of each command whose exit code is a verdict, roughly."""
    script = _SHELL_STRING.sub(r"\2", script.replace("\\\n", " "))
    found: list[list[str]] = []
    for command in re.split(r"&&|\|\||[;\n]", _DIRNAME.sub("$HERE", script)):
        stages = [_words(stage) for stage in command.split("|") if stage.split()[:1] != ["tee"]]
        # What a pipe leads on to judges the output of what comes before it.
        found += filter(_starts_a_check, stages[:-1])
        found += filter(None, stages[-1:])
    return found


def _words(command: str) -> list[str]:
    try:
        words = shlex.split(command.strip().strip("({"), comments=True)
    except ValueError:
        return []
    while words and _PREFIX.fullmatch(words[0]):
        del words[0]
    return words


def _starts_a_check(words: list[str]) -> bool:
    if not words:
        return False
    program, *arguments = words
    if program in (*_PACKAGE_MANAGERS, *_MAKE):
        return any(map(is_about_checking, arguments))
    return is_about_checking(_script(program, arguments))


def _value(arguments: list[str], flags: tuple[str, ...]) -> str:
    return next(iter(_values(arguments, flags)), "")


def _values(arguments: list[str], flags: tuple[str, ...]) -> list[str]:
    found = []
    for word, following in zip(arguments, [*arguments[1:], ""], strict=False):
        flag, _, value = word.partition("=")
        if flag in flags:
            found.append(value or following)
    return found


def _join(folder: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(folder, path))
