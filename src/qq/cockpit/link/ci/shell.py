"""Finding the simple commands in a shell script, and the folder that each runs in."""

import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import dropwhile, takewhile
from pathlib import PurePosixPath

from qq.cockpit.link.tree import joined

_WORD = r"""(?:'[^']*+'|"(?:\\.|[^"\\])*+"|\$\((?:[^()]|\([^()]*+\))*+\)|\\.|[^\s;&|()<>'"\\])++"""
_TOKEN = re.compile(
    rf"#[^\n]*|[\d&]?[<>]++&?[ \t]*(?:{_WORD})?|(?P<operator>&&|\|\||[;|&\n()])|(?P<word>{_WORD})",
    re.S,
)
_HERE_DOCUMENT = re.compile(r"""<<-? *['"]?(\w+)['"]?(.*\n)(?:.*\n)*?\s*\1$""", re.M)
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)(?::?-([^}]*))?\}")
_TOP_LEVEL = "$(git rev-parse --show-toplevel)"
_LEAD_INS = {"if", "!", "then", "elif", "else", "do", "{", "time", "exec", "env", "cross-env"}


@dataclass(frozen=True)
class Command:
    """One program with its arguments. Words are kept as they were written, quotes and all."""

    folder: PurePosixPath
    words: tuple[str, ...]
    env: tuple[str, ...] = ()  # NAME=VALUE

    @cached_property
    def args(self) -> list[str]:
        """The words without their quotes, and the program without its folder."""
        plain = list(map(unquoted, self.words))
        if plain:
            plain[0] = plain[0].rpartition("/")[2]
        return plain

    @property
    def line(self) -> str:
        """The arguments as one text, to match patterns against."""
        return " ".join(self.args)

    @property
    def text(self) -> str:
        return " ".join((*self.env, *self.words))

    def after(self, count: int) -> "Command":
        """Returns the command that starts after the first `count` words."""
        return replace(self, words=self.words[count:])

    def without(self, *options: str) -> "Command":
        """Returns the command less each of `options`, and the value that it is given."""
        kept = []
        for previous, word in zip(("", *self.words), self.words, strict=False):
            if previous not in options and word.partition("=")[0] not in options:
                kept.append(word)
        return replace(self, words=tuple(kept))

    def values(self, *options: str) -> list[str]:
        """Returns what any of `options` is given, as `--option VALUE` or `--option=VALUE`."""
        found = []
        for argument, following in zip(self.args, [*self.args[1:], ""], strict=True):
            name, has_value, value = argument.partition("=")
            if name in options:
                found.append(value if has_value else following)
        return found

    def positions(self, takes_value: str = "") -> list[int]:
        """Returns where the arguments are that are neither options nor their values."""
        found = []
        for index in range(1, len(self.args)):
            is_value = self.args[index - 1] in takes_value.split()
            if not (is_value or self.args[index].startswith("-")):
                found.append(index)
        return found

    def operands(self, takes_value: str = "") -> list[str]:
        return [self.args[index] for index in self.positions(takes_value)]


def command_of(folder: PurePosixPath, *args: str) -> Command:
    return Command(folder, tuple(map(shlex.quote, args)))


def assignments(variables: Mapping[str, str]) -> tuple[str, ...]:
    """Returns NAME=VALUE for each variable, on one line."""
    values = {name: " ".join(value.split()) for name, value in variables.items()}
    return tuple(f"{name}={shlex.quote(value)}" for name, value in values.items())


def unquoted(word: str) -> str:
    return re.sub(r"""'([^']*)'|"([^"]*)\"""", lambda part: part[1] or part[2] or "", word)


def commands(
    script: str, folder: PurePosixPath, variables: Mapping[str, str] | None = None
) -> list[Command]:
    """Returns the commands whose failure would fail `script`, from every branch of it."""
    known = dict(variables or {})
    folders = [folder]  # the last is that of the innermost subshell
    found = []
    for written, operator, is_excused in _statements(script):
        to_the_root = "/".join([".."] * len(folders[-1].parts)) or "."
        words = _with_values([word.replace(_TOP_LEVEL, to_the_root) for word in written], known)
        env = tuple(takewhile(_ASSIGNMENT.match, words))
        rest = tuple(dropwhile(_ASSIGNMENT.match, words))
        if not rest or rest[0] == "export":
            for assignment in filter(_ASSIGNMENT.match, words):
                name, _, value = unquoted(assignment).partition("=")
                known[name] = value
        elif rest[0] in ("cd", "pushd"):
            folders[-1] = joined(folders[-1], unquoted(rest[-1]))
        elif rest[0] == "popd":
            folders[-1] = folder
        elif not is_excused:
            found.append(Command(folders[-1], rest, env))
        if operator == "(":
            folders.append(folders[-1])
        elif operator == ")" and len(folders) > 1:
            folders.pop()
    return found


def _statements(script: str) -> Iterator[tuple[list[str], str, bool]]:
    """Yields each command's words, the operator after it, and whether `|| true` follows."""
    script = _HERE_DOCUMENT.sub(r"\2", script.replace("\\\n", " ")) + "\n"
    words = []
    for token in _TOKEN.finditer(script):
        if token["word"]:
            words.append(token["word"])
        elif operator := token["operator"]:
            following = script[token.end() : token.end() + 20].lstrip()
            is_excused = operator == "||" and following.startswith(("true", ":", "echo", "exit 0"))
            yield list(dropwhile(_LEAD_INS.__contains__, words)), operator, is_excused
            words = []


def _with_values(words: list[str], known: Mapping[str, str]) -> list[str]:
    """Returns `words` with the variables that are known filled in, and the others as they are."""

    def value(variable: re.Match[str]) -> str:
        default = variable[0] if variable[3] is None else variable[3]
        return known.get(variable[1] or variable[2], default)

    filled = []
    for word in words:
        if "$" not in word or word.startswith("'"):
            filled.append(word)
        elif '"' in word or _ASSIGNMENT.match(word):
            filled.append(_VARIABLE.sub(value, word))
        else:
            filled += _VARIABLE.sub(value, word).split()
    return filled
