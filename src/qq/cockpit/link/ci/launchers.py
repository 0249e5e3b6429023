"""Programs that only start another, such as `uv run` and `npx`."""

import re
from dataclasses import replace

from qq.cockpit.link.ci.shell import Command
from qq.cockpit.link.tree import joined

# With those of their options that take a value.
_LAUNCHERS = {
    "uv run": "--with --with-requirements --group --only-group --no-group --extra --no-extra "
    "--python -p --package --directory --project --env-file --resolution",
    "uvx": "--with --from --python -p",
    "uv tool run": "--with --from --python -p",
    "pipx run": "--spec --python",
    "poetry run": "",
    "pdm run": "",
    "coverage run": "--source --rcfile --include --omit --data-file --context",
    "python -m coverage run": "--source --rcfile --include --omit --data-file --context",
    "xvfb-run": "",
    "corepack": "",
    "npx": "--package -p",
    "bunx": "",
    "npm exec": "",
    "pnpm exec": "",
    "pnpm dlx": "",
    "yarn exec": "",
    "yarn dlx": "",
}
# Coverage of a script, with no floor that could fail it.
_ONLY_MEASURES = re.compile(r"(c8|nyc)( --(include|exclude|reporter)[= ]\S+)* (?=npm|pnpm|yarn)")


def split(command: Command) -> tuple[Command, Command] | None:
    """Returns the launcher with its options, and the command that it starts."""
    if measured := _ONLY_MEASURES.match(command.line):
        count = len(measured[0].split())
        return replace(command, words=command.words[:count]), command.after(count)
    for launcher, takes_value in _LAUNCHERS.items():
        length = len(launcher.split())
        if command.args[:length] != launcher.split():
            continue
        positions = [index for index in command.positions(takes_value) if index >= length]
        if not positions:
            return None
        own = replace(command, words=command.words[: positions[0]])
        program, *rest = command.words[positions[0] :]
        words = (re.sub(r"(?<=\w)(@|==).*", "", program), *rest)
        if own.args[-1] == "-m":
            words = ("python", "-m", *words)
        elif program.endswith(".py"):
            words = ("python", *words)
        folder = joined(command.folder, "/".join(own.values("--directory")))
        return replace(own, folder=folder), Command(folder, words, command.env)
    return None
