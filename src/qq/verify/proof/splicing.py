"""Splicing two versions of a file that holds both code and what tests it."""

import json
import posixpath
import re
from collections.abc import Callable

from qq.verify.proof import harness
from qq.verify.proof.harness import Harness

_SETTINGS_FILES = ("pyproject.toml", "setup.cfg", "Cargo.toml")
_SECTION = re.compile(r"(?m)^\[+ *(?P<name>[^\]\n]+)\].*\n?(?:(?!\[).*\n|(?!\[).+)*")
_CHECKING_SECTION = re.compile(
    r"(tool[.:])?(pytest|coverage|tox|ruff|mypy|pyright|pylint|flake8|black|isort|lints|test)\b"
)
_RUST_TESTS = re.compile(r"(?ms)^#\[cfg\(test\)\]\s*(?:pub )?mod (?P<name>\w+) \{.*?^\}\r?\n?")
_MAKE_SETTINGS = (".IGNORE", ".ONESHELL", ".SHELLFLAGS", "MAKEFLAGS", "SHELL")
_RUNNER_KEYS = ("jest", "mocha", "ava", "c8", "nyc", "tap", "eslintConfig")


def is_mixed(path: str, found: Harness) -> bool:
    name = posixpath.basename(path)
    return name in (*_SETTINGS_FILES, "package.json") or name.endswith(".rs") or path in found.parts


def splice(path: str, found: Harness, *, code: str, tests: str) -> str:
    """Returns the text `code` with the testing parts of the text `tests` in place of its own."""
    name = posixpath.basename(path)
    reached = found.parts.get(path, set())
    if name == "package.json":
        return _package_json(code, tests, reached)
    if name in _SETTINGS_FILES:
        return _swap(code, tests, _SECTION, _CHECKING_SECTION.match)
    if name.endswith(".rs"):
        return _swap(code, tests, _RUST_TESTS, bool)
    return _swap(code, tests, harness.MAKE_PART, {*reached, *_MAKE_SETTINGS}.__contains__)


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
