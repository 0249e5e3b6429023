"""The commands inside nox's sessions, as far as they are written out in the noxfile."""

import ast
import re
import warnings

from qq.cockpit.link.ci.shell import Command, command_of
from qq.cockpit.link.tree import Tree

_PREFIX_BY_METHOD = {"install": ["pip", "install"], "run_install": [], "run": []}


def sessions(tree: Tree, call: Command) -> list[list[Command]]:
    """Returns what a call of nox installs and runs, for each session."""
    path = call.folder / "noxfile.py"
    try:
        with warnings.catch_warnings(action="ignore"):  # about its escapes
            module = ast.parse(tree.text(path))
    except (SyntaxError, ValueError):
        tree.unreadable.add(path)
        return []
    asked = call.values("-s", "-e", "--session", "--sessions") or ["lint", "test", "tests"]
    names = {re.sub(r"-[\d.$].*|\(.*", "", name).replace("-", "_") for name in asked}
    found = []
    for function in module.body:
        if isinstance(function, ast.FunctionDef) and function.name in names:
            found.append([command_of(call.folder, *words) for words in _calls(function)])
    return found


def _calls(function: ast.FunctionDef) -> list[list[str]]:
    """Returns the literal words of each `session.run` and `session.install`."""
    found = []
    for node in ast.walk(function):
        match node:
            case ast.Call(ast.Attribute(_, method), arguments) if method in _PREFIX_BY_METHOD:
                words = _literal_words(arguments)
                # A computed argument, unless it is the caller's own, may be what makes it pass.
                if method == "install" or len(words) == len(arguments) - _posargs(arguments):
                    found.append([*_PREFIX_BY_METHOD[method], *words])
    return found


def _literal_words(arguments: list[ast.expr]) -> list[str]:
    return [str(word.value) for word in arguments if isinstance(word, ast.Constant)]


def _posargs(arguments: list[ast.expr]) -> int:
    return sum("posargs" in ast.unparse(argument) for argument in arguments)
