"""The `${{ }}` expressions of GitHub Actions, as far as they can be known without a run."""

import ast
import re
from collections.abc import Mapping
from typing import Any

UNKNOWN = "$UNKNOWN"  # reads as a shell variable, which is just as unknown

_EXPRESSION = re.compile(r"\$\{\{(.*?)\}\}", re.S)
_TOKEN = re.compile(r"'(?:[^']|'')*+'|[\w.*-]+\(?|&&|\|\||!=|[!\"\\]")
_OPERATORS = {"&&": " and ", "||": " or ", "!": " not ", "!=": "!="}
_STATUS = {"always": "true", "success": "true", "failure": "false", "cancelled": "false"}
_EMPTY_IF_UNSET = ("matrix.", "inputs.", "github.event.pull_request.labels")

Values = Mapping[str, str]  # by dotted name, in lower case


def fill(text: str, values: Values) -> str:
    """Returns `text` with each expression replaced by its value."""
    return _EXPRESSION.sub(lambda found: _evaluate(found[1], values), text)


def may_hold(condition: Any, values: Values) -> bool:
    """Whether an `if` could be true. One that is not given is."""
    if not isinstance(condition, str):
        return True
    return _is_true(_evaluate(_EXPRESSION.sub(r"(\1)", condition), values))


def flattened(name: str, value: Any) -> dict[str, str]:
    """Returns each text inside `value`, by the dotted name that an expression would use."""
    if isinstance(value, str):
        return {name.lower(): value}
    found = {}
    if isinstance(value, dict):
        for key, inner in value.items():
            found.update(flattened(f"{name}.{key}", inner))
    return found


def _evaluate(expression: str, values: Values) -> str:
    """Respells an expression as Python, to borrow its parser, and walks the result."""
    source = _TOKEN.sub(lambda token: _respelled(token[0], values), expression)
    try:
        return _value(ast.parse(f"({source})", mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return UNKNOWN


def _respelled(token: str, values: Values) -> str:
    name = token.lower()
    if token in _OPERATORS:
        return _OPERATORS[token]
    if token.startswith("'"):
        return repr(token[1:-1].replace("''", "'"))
    if token.endswith("("):
        return name
    if name in ("true", "false") or name[0].isdigit():
        return repr(name)
    if name in values:
        return repr(values[name])
    is_computed = any(name.startswith(f"{known}.") for known in values)
    is_empty = name == "null" or (name.startswith(_EMPTY_IF_UNSET) and not is_computed)
    return repr("" if is_empty else UNKNOWN)


def _value(node: ast.expr) -> str:
    match node:
        case ast.Constant(str(text)):
            return text
        case ast.BoolOp(operator, operands):
            return _first_decisive(list(map(_value, operands)), isinstance(operator, ast.Or))
        case ast.UnaryOp(ast.Not(), operand):
            return _call("not", [_value(operand)])
        case ast.Compare(left, [operator], [right]):
            return _call(type(operator).__name__, [_value(left), _value(right)])
        case ast.Call(ast.Name(function), arguments):
            return _call(function, list(map(_value, arguments)))
    return UNKNOWN


def _first_decisive(operands: list[str], decisive: bool) -> str:
    """Returns what `||` gives if `decisive` is true, and else what `&&` gives."""
    for operand in operands:
        if UNKNOWN not in operand and _is_true(operand) == decisive:
            return operand
    return UNKNOWN if UNKNOWN in operands else operands[-1]


def _call(function: str, arguments: list[str]) -> str:
    if any(UNKNOWN in argument for argument in arguments):
        return UNKNOWN
    if function == "format" and arguments:
        text = arguments[0]
        for number, argument in enumerate(arguments[1:]):
            text = text.replace(f"{{{number}}}", argument)
        return text
    match function, [argument.lower() for argument in arguments]:
        case "not", [operand]:
            holds = not _is_true(operand)
        case "Eq" | "NotEq", [left, right]:
            holds = (left == right) == (function == "Eq")
        case "contains", [whole, part]:
            holds = part in whole
        case "startswith", [whole, part]:
            holds = whole.startswith(part)
        case "endswith", [whole, part]:
            holds = whole.endswith(part)
        case _:
            return _STATUS.get(function, UNKNOWN)
    return str(holds).lower()


def _is_true(value: str) -> bool:
    return value not in ("", "false", "0")
