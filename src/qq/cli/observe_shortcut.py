"""Calling a subcommand without building Typer's parser, when its flags are plain.

Typer imports pydantic to build any parser, which takes longer than all the rest of `record`.
"""

from collections.abc import Callable
from inspect import Parameter, signature
from typing import Any, get_args, get_origin

import typer


class Shortcut(typer.Typer):
    """The same app. Help, mistakes and every other spelling still go to Typer."""

    def __init__(self, app: typer.Typer, *commands: Callable[..., None]) -> None:
        vars(self).update(vars(app))
        self._quick = {command.__name__: command for command in commands}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        name, *words = (args and args[0]) or [""]
        command = self._quick.get(name)
        if command and (values := plain_flags(command, words)) is not None:
            return command(**values)
        return super().__call__(*args, **kwargs)


def plain_flags(command: Callable[..., None], words: list[str]) -> dict[str, Any] | None:
    """The arguments for a command that takes only text options and --json, or None if in doubt."""
    parameters = signature(command).parameters
    flags = {f"--{name.replace('_', '-')}": name for name in parameters if name != "as_json"}
    values: dict[str, Any] = {}
    remaining = iter(words)
    for word in remaining:
        if word == "--json":
            values["as_json"] = True
            continue
        flag, equals, attached = word.partition("=")
        value = attached if equals else next(remaining, "-")
        if flag not in flags or value.startswith("-"):
            return None
        name = flags[flag]
        values[name] = [*values.get(name, []), value] if _repeats(parameters[name]) else value
    required = {name for name, each in parameters.items() if each.default is each.empty}
    return values if required <= values.keys() else None


def _repeats(parameter: Parameter) -> bool:
    """Whether it is declared as `Annotated[list[str] | None, ...]`."""
    declared = get_args(parameter.annotation)[:1]
    return any(get_origin(kind) is list for union in declared for kind in get_args(union))
