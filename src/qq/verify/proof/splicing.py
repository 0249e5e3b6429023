"""Splicing two versions of a file that holds both code and what tests it."""

import json
import posixpath
import re
from collections.abc import Callable

from qq.verify.proof import examples, harness
from qq.verify.proof.harness import Harness

_SETTINGS_FILES = ("pyproject.toml", "setup.cfg", "Cargo.toml")
_SECTION = re.compile(r"(?m)^\[+ *(?P<name>[^\]\n]+)\].*\n?(?:(?!\[).*\n|(?!\[).+)*")
_CHECKING_SECTION = re.compile(
    r"(tool[.:])?(pytest|coverage|tox|ruff|mypy|pyright|pylint|flake8|black|isort|lints|test)\b"
    r"|.*\.pytest11\b"
)
_RUST_TESTS = re.compile(r"(?ms)^#\[cfg\(test\)\]\s*(?:pub )?mod (?P<name>\w+) \{.*?^\}\r?\n?")
_MAKE_SETTINGS = (".IGNORE", ".ONESHELL", ".SHELLFLAGS", "MAKEFLAGS", "SHELL")
_RUNNER_VARIABLES = (
    "PYTHONOPTIMIZE",
    "PYTEST_ADDOPTS",
    "PYTEST_PLUGINS",
    "NODE_OPTIONS",
    "GOFLAGS",
)
_NPM_SETTING = re.compile(r"(?m)^ *(?P<name>[\w-]+) *=.*\n?")
_SCRIPT_SETTINGS = ("node-options", "script-shell")
_VITE = re.compile(r"vite\.config\.[cm]?[jt]s")
_VITEST_BLOCK = re.compile(r"""\btest["']?\s*:\s*(?=\{)""")
_RUNNER_KEYS = ("jest", "mocha", "ava", "c8", "nyc", "tap", "eslintConfig")


def is_mixed(path: str, found: Harness) -> bool:
    name = posixpath.basename(path)
    if name in (*_SETTINGS_FILES, "package.json", ".npmrc") or _VITE.fullmatch(name):
        return True
    return name.endswith(".rs") or path in found.parts


def splice(path: str, found: Harness, *, code: str, tests: str) -> str:
    """Returns the text `code` with the testing parts of the text `tests` in place of its own."""
    name = posixpath.basename(path)
    reached = found.parts.get(path, set())
    if name == "package.json":
        return _package_json(code, tests, reached)
    if name in _SETTINGS_FILES:
        return _swap(code, tests, _SECTION, _CHECKING_SECTION.match)
    if name == ".npmrc":
        return _swap(code, tests, _NPM_SETTING, _SCRIPT_SETTINGS.__contains__)
    if _VITE.fullmatch(name):
        return _vite_config(code, tests)
    if name.endswith(".rs"):
        return examples.splice(path, code=_swap(code, tests, _RUST_TESTS, bool), tests=tests)
    if name.endswith(".py"):
        return examples.splice(path, code=code, tests=tests)
    wanted = {*reached, *_MAKE_SETTINGS, *_RUNNER_VARIABLES}
    return _swap(code, tests, harness.MAKE_PART, wanted.__contains__)


def _swap(code: str, tests: str, part: re.Pattern[str], wanted: Callable[[str], object]) -> str:
    def parts(text: str) -> dict[str, str]:
        found: dict[str, str] = {}
        for match in part.finditer(text):
            if wanted(match["name"]):
                found[match["name"]] = found.get(match["name"], "") + match[0].rstrip() + "\n"
        return found

    incoming = parts(tests)
    if incoming == parts(code):
        return code

    def replacement(match: re.Match[str]) -> str:
        if not wanted(match["name"]):
            return match[0]
        blank_lines = match[0][len(match[0].rstrip()) :].partition("\n")[2]
        return incoming.pop(match["name"], "") + blank_lines

    kept = part.sub(replacement, code)
    return "\n".join([kept, *incoming.values()])


def _vite_config(code: str, tests: str) -> str:
    own = _vitest_block(code)
    if not own:
        return code
    other = _vitest_block(tests)
    return code[: own.start] + (tests[other] if other else "{}") + code[own.stop :]


def _vitest_block(text: str) -> slice | None:
    """Returns where the object under the key `test` is."""
    key = _VITEST_BLOCK.search(text)
    if not key:
        return None
    depth = 0
    for index in range(key.end(), len(text)):
        depth += {"{": 1, "}": -1}.get(text[index], 0)
        if not depth:
            return slice(key.end(), index + 1)
    return None


def _package_json(code: str, tests: str, scripts: set[str]) -> str:
    own = harness.json_object(code)
    other = harness.json_object(tests)
    spliced = _with_keys(own, other, set(_RUNNER_KEYS))
    if scripts:
        spliced["scripts"] = _with_keys(own.get("scripts"), other.get("scripts"), scripts)
    if spliced == own:
        return code
    indent = re.search(r"(?m)^[ \t]+", code)  # a formatter may be among the checks
    return json.dumps(spliced, indent=indent[0] if indent else None, ensure_ascii=False) + "\n"


def _with_keys(own: object, other: object, keys: set[str]) -> dict[str, object]:
    """Returns `own` with exactly those of `keys` that `other` has."""
    found = dict(own) if isinstance(own, dict) else {}
    for key in sorted(keys):
        if isinstance(other, dict) and key in other:
            found[key] = other[key]
        else:
            found.pop(key, None)
    return found
