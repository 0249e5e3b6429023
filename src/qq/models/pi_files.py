"""The parts of Pi's files that qq reads, so that a slip in one gets a clear error."""

from typing import Any, TypedDict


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


SHAPES: dict[str, Any] = {"models.json": _Models, "auth.json": dict[str, _Login]}
