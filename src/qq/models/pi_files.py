"""Reading Pi's JSON files. The parts that qq uses are typed, so a slip gets a clear error."""

import re
from pathlib import Path
from typing import Any, TypedDict

import msgspec

from qq.core import files
from qq.core.errors import QQError


class _Entry(TypedDict, total=False):
    id: str
    api: str
    baseUrl: str
    headers: dict[str, str]
    cost: dict[str, Any]


class _Provider(_Entry, total=False):
    apiKey: str
    models: list[_Entry]
    modelOverrides: dict[str, _Entry]


class _Models(TypedDict, total=False):
    providers: dict[str, _Provider]


class _Login(TypedDict, total=False):
    key: str
    access: str
    expires: float
    env: dict[str, str]


class _Retry(TypedDict, total=False):
    enabled: bool
    baseDelayMs: float


class _Settings(TypedDict, total=False):
    retry: _Retry


_SHAPES: dict[str, Any] = {
    "models.json": _Models,
    "auth.json": dict[str, _Login],
    "settings.json": _Settings,
}
_STRING = r'"(?:\\.|[^"\\])*"'
_COMMENT = r"//[^\n]*"
_TRAILING_COMMA = r",(?=\s*[}\]])"


def read(path: Path) -> dict[str, Any]:
    """Returns a file's content, or nothing. Pi allows `//` comments and trailing commas."""
    if not path.exists():
        return {}
    text = files.read_text(path, 64 * files.MB)
    for ignored in (_COMMENT, _TRAILING_COMMA):
        text = re.sub(f"({_STRING})|{ignored}", lambda match: match[1] or "", text)
    try:
        content = msgspec.json.decode(text.strip() or "{}", type=dict[str, Any])
        msgspec.convert(content, _SHAPES.get(path.name, Any))
    except msgspec.DecodeError as error:
        raise QQError(f"{path} is not valid: {error}.") from None
    return content
