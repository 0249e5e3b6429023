"""Typer, set up once: the layout of every --help, and a mistyped command line as a refusal."""

import inspect
import re
from collections.abc import Callable
from typing import Any, TypeVar

import typer
from typer._click.exceptions import UsageError  # Typer exports only some of its subclasses
from typer.core import TyperCommand, TyperGroup

from qq.core.errors import QQError, suggestion

Function = TypeVar("Function", bound=Callable[..., Any])
# Typer's messages, and plainer words for them.
_REWORDED = {
    r"Got unexpected extra arguments?(?:\(s\))? \((.*)\)": (
        r"'\1' was not expected. If it is part of a text, put that in quotes."
    ),
    r"is not in the range x>=(\d+)": r"is less than \1",
    r"is not in the range (\d+)<=x<=(\d+)": r"is not between \1 and \2",
    r"is not a valid int(eger)?( range)?": "is not a whole number",
    r"(?<![.?])$": ".",
}


class _Command(TyperCommand):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        _write_help(self, ctx, formatter)


class _Group(TyperGroup):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        _write_help(self, ctx, formatter)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        return super().parse_args(ctx, args or ["--help"])

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] not in self.commands:
            ctx.fail(f"Unknown command '{args[0]}'. {suggestion(args[0], self.commands)}")
        return super().resolve_command(ctx, args)


class App(typer.Typer):
    """One command, or with `help` a group. A docstring ends with its example."""

    def __init__(self, help: str | None = None) -> None:
        super().__init__(
            cls=_Group,
            help=help,
            add_completion=False,
            pretty_exceptions_enable=False,
            rich_markup_mode=None,
            context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
        )

    def command(self, name: str | None = None, **settings: Any) -> Callable[[Function], Function]:
        return super().command(name, cls=_Command, **settings)

    def run(self, name: str, arguments: list[str]) -> int:
        """Runs the command, and returns its exit code."""
        try:
            return self(arguments, prog_name=name, standalone_mode=False) or 0
        except UsageError as error:
            cause = error.format_message()
            for pattern, plain in _REWORDED.items():
                cause = re.sub(pattern, plain, cause)
            where = error.ctx.command_path if error.ctx else name
            raise QQError(f"{cause} See `{where} --help`.") from None


def _write_help(command: Any, ctx: Any, formatter: Any) -> None:
    about, _, example = inspect.cleandoc(command.help).rpartition("\n\n")
    usage = ["[OPTIONS]"]
    sections: dict[str, list[tuple[str, str]]] = {"Commands": [], "Arguments": [], "Options": []}
    if isinstance(command, TyperGroup):
        usage.insert(0, "COMMAND")
        for name, subcommand in command.commands.items():
            sections["Commands"].append((name, _first_sentence(subcommand.help or "")))
    else:
        for parameter in command.get_params(ctx):
            if parameter.param_type_name != "argument":
                sections["Options"].append(_option_row(parameter))
                continue
            usage.append(parameter.metavar)
            if parameter.help:
                sections["Arguments"].append((parameter.metavar, parameter.help))

    formatter.write_usage(ctx.command_path, " ".join(usage))
    formatter.write_paragraph()
    formatter.write_text(about)
    for title, rows in sections.items():
        if rows:
            with formatter.section(title):
                formatter.write_dl(rows, col_max=20)
    formatter.write(f"\n{example}\n")  # never wrapped, so that it can be pasted


def _first_sentence(text: str) -> str:
    return re.split(r"(?<=\.)\s", text, maxsplit=1)[0]


def _option_row(option: Any) -> tuple[str, str]:
    """Returns how an option is written, and what it does."""
    names = ", ".join(sorted(option.opts, key=len))
    text = option.help or ""
    if option.is_flag:
        return names, text
    if option.required:
        text += " Required."
    elif option.default:
        text += f" Default: {option.default}."
    return f"{names} {option.metavar or option.name.upper()}", text.strip()
