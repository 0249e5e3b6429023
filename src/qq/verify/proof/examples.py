"""Splicing the examples that run as tests, in Python's docstrings and Rust's doc comments."""

import ast
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_RUST_DOC = re.compile(
    r"(?m)^(?P<impl>impl\b.*)|(?P<doc>(?:^[ \t]*//[/!].*\n)+)(?:[ \t]*#\[.*\n)*"
    r"(?=(?:.*?\b(?:fn|struct|enum|trait|mod|type|macro_rules!) (?P<name>\w+))?)"
)
_Scope = ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef


class _Doc(NamedTuple):
    """Where a definition's documentation is, or would be, and the examples in it."""

    start: int
    end: int
    examples: frozenset[str]


def splice(path: str, *, code: str, tests: str) -> str:
    """Returns `code` with the documentation of `tests`, wherever it lacks an example of that."""
    find = _in_rust if path.endswith(".rs") else _in_python
    incoming = dict(find(tests))
    for name, own in sorted(dict(find(code)).items(), key=lambda item: -item[1].start):
        other = incoming.get(name)
        if other and other.examples - own.examples:
            rest = code[own.start :]
            indent = rest[: len(rest) - len(rest.lstrip(" \t"))]
            doc = tests[other.start : other.end].lstrip(" \t")
            code = f"{code[: own.start]}{indent}{doc}{code[own.end :]}"
    return code


def _in_rust(text: str) -> Iterator[tuple[str, _Doc]]:
    owner = ""
    for found in _RUST_DOC.finditer(text):
        owner = found["impl"] or owner
        if not found["doc"]:
            continue
        name = "" if found["doc"].startswith("//!") else found["name"]
        if name is not None:
            blocks = re.sub(r"//[/!]|\s", "", found["doc"]).split("```")[1::2]
            within = owner if found["doc"][0].isspace() else ""
            yield f"{within} {name}", _Doc(*found.span("doc"), frozenset(blocks))


def _in_python(text: str) -> Iterator[tuple[str, _Doc]]:
    try:
        module = ast.parse(os.fsencode(text))
    except (SyntaxError, ValueError, RecursionError):
        return
    lines = _LINE.findall(text)
    for name, scope in _scopes(module, ""):
        first = scope.body[0]
        if lines[first.lineno - 1][: first.col_offset].strip():  # on the line of its `def`
            continue
        top = min(node.lineno for node in [first, *getattr(first, "decorator_list", ())])
        start = sum(map(len, lines[: top - 1]))
        docstring = ast.get_docstring(scope)
        end = start if docstring is None else sum(map(len, lines[: first.end_lineno]))
        yield name, _Doc(start, end, _examples(docstring or ""))


def _scopes(scope: _Scope, name: str) -> Iterator[tuple[str, _Scope]]:
    if scope.body:
        yield name, scope
    for child in scope.body:
        if isinstance(child, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            yield from _scopes(child, f"{name}.{child.name}")


def _examples(docstring: str) -> frozenset[str]:
    import doctest  # it loads unittest and pdb

    try:
        found = doctest.DocTestParser().get_examples(docstring)
    except ValueError:
        return frozenset()
    return frozenset(each.source + each.want for each in found)
