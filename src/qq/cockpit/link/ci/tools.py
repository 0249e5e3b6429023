"""What well-known programs do, by how their command lines begin."""

import re
from dataclasses import replace
from typing import Literal, NamedTuple

from qq.cockpit.link.ci.shell import Command
from qq.cockpit.link.projects import Stack

Kind = Literal["format", "lint", "types", "build", "test"]


class Tool(NamedTuple):
    stack: Stack
    kind: Kind
    name: str


# A formatter counts only where it is told to check.
_CHECKING = r"(?=.* (?:--check|--check-only|--diff|--list-different|-c|-l)(?: |$))"
_PATTERNS: dict[tuple[Stack, Kind], str] = {
    ("python", "test"): r"pytest|py\.test|unittest|nose2|\S*runtests\.py|\S*manage\.py test",
    ("python", "format"): rf"(?:ruff format|black|isort|yapf){_CHECKING}",
    ("python", "lint"): r"ruff check|flake8|pylint|pycodestyle|pydocstyle|pyflakes|codespell|"
    r"bandit|lint-imports|deptry|vulture",
    ("python", "types"): r"mypy|pyright|basedpyright|ty check|pyrefly check",
    ("python", "build"): r"uv build|poetry build",
    ("node", "test"): r"vitest|jest|mocha|ava|tap|uvu|borp|bun test|node(?=.* --test)|"
    r"(?:c8|nyc)(?! report| merge| instrument)",
    ("node", "format"): rf"(?:prettier|oxfmt){_CHECKING}|dprint check|biome format",
    ("node", "lint"): r"eslint|oxlint|biome (?:check|ci|lint)|xo|standard|stylelint|knip|publint",
    ("node", "types"): r"tsc|tsgo|vue-tsc|svelte-check|tsd|tstyche",
    ("cargo", "test"): r"cargo test|cargo nextest run",
    ("cargo", "format"): rf"cargo fmt{_CHECKING}",
    ("cargo", "lint"): r"cargo clippy",
    ("cargo", "build"): r"cargo build|cargo check|cargo doc",
    ("go", "test"): r"go test|gotestsum",
    ("go", "format"): r"test -z \$\(gofmt",
    ("go", "lint"): r"go vet|golangci-lint run|staticcheck",
    ("go", "build"): r"go build",
}
_NAMES: dict[Kind, str] = {
    "format": r"(format|fmt|prettier)[:_-]?check|check[:_-]?(format|formatting|fmt)",
    "types": r"(test[:_-]|check[:_-]?)?(types?|typing|tsc|mypy)([:_-]?check)?([:_-].+)?",
    "lint": r"(lint|check|vet|clippy)([:_-].+)?",
    "build": r"(build|compile)([:_-].+)?",
    "test": r"(tests?|unit)([:_-].+)?",
}
_DOCKER = "Docker"
_BROWSER = "a browser"
TEST_RIGS = (_DOCKER, _BROWSER)  # a job sets these up for the tests that follow
_NEEDS = {
    _DOCKER: r"docker|docker-compose|podman",
    _BROWSER: r"(playwright|playwright-core) (test|install)|cypress|karma|wdio",
    "root": r"sudo",
    "another platform's compiler": r"cargo .*--target(=\S+)?",
    "Hatch's environments": r"hatch (run|test)",
}
_PUBLISHES = r"\S+ (publish|deploy|upload)|semantic-release|gh|git push"
# After one of these, a job is testing something other than the repository as committed.
_ALTERS = (
    r"sed -i\S*|(yarn|pnpm|bun|uv|poetry|cargo) (add|up|update|upgrade|remove)(?! (-g|--global))|"
    r"git (-C \S+ )?(clone|apply|checkout)|uv (sync|lock|run) .*--(resolution|upgrade)\S*|"
    r"rustup (default|override set) nightly\S*"
)


def _begins(pattern: str, command: Command) -> re.Match[str] | None:
    return re.match(
        rf"(?:python[\d.]*(?: -[WX] ?\S+)* (?:-I?m )?)?({pattern})(?= |$)", command.line
    )


def identify(command: Command) -> Tool | None:
    """Returns the tool that a command runs, if it is one that checks something."""
    if {"--version", "--help", "--watch"} & set(command.args) or rewrites_files(command):
        return None
    for (stack, kind), pattern in _PATTERNS.items():
        if found := _begins(pattern, command):
            return Tool(stack, kind, found[1])
    return None


def for_any_machine(command: Command) -> Command:
    """Returns a command without the options that only name CI's own compiler and platform."""
    if command.args[0] != "cargo":
        return command
    if command.values("--target") == ["x86_64-unknown-linux-gnu"]:
        command = command.without("--target")
    return replace(command, words=tuple(word for word in command.words if word != "+stable"))


def rewrites_files(command: Command) -> bool:
    return bool({"--fix", "--fix-only", "--write"} & set(command.args))


def kind_by_name(name: str) -> Kind | None:
    """Returns what a script or a task is for, going by its name."""
    if re.search(r"fix|watch|update|docs|site|example|e2e", name):
        return None
    for kind, pattern in _NAMES.items():
        if re.fullmatch(pattern, name):
            return kind
    return None


def need_of(command: Command) -> str | None:
    """Returns what a command needs that a check does not have."""
    for need, pattern in _NEEDS.items():
        if _begins(pattern, command):
            return need
    return "to publish" if _begins(_PUBLISHES, command) else None


def alters_the_project(command: Command) -> bool:
    return bool(_begins(_ALTERS, command))


def installs(command: Command) -> bool:
    pattern = r"(uv )?pip3? install|uv sync|poetry (install|sync)|(npm|pnpm) (ci|i|install)"
    return bool(_begins(pattern, command))
