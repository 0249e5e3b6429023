"""Puts the operator's granted files where tools look for them, since a command has its own HOME.

Links, not copies: the home of `setup` is kept and shared, and such a file often holds a token.
"""

import os
from dataclasses import replace
from pathlib import Path

from qq.core import paths
from qq.sandbox.base import Command, Policy

# Taken from a granted folder. A link to the whole of it would leave a tool no cache to write.
_SETTINGS = (
    ".bundle/config",
    ".cargo/config",
    ".cargo/config.toml",
    ".cargo/credentials.toml",
    ".config/go/env",
    ".config/pdm/config.toml",
    ".config/pip/pip.conf",
    ".config/pnpm/config.yaml",
    ".config/pnpm/rc",
    ".config/pypoetry/auth.toml",
    ".config/pypoetry/config.toml",
    ".config/uv/uv.toml",
    ".gradle/gradle.properties",
    ".m2/settings.xml",
    ".pip/pip.conf",
    "Library/Application Support/go/env",
    "Library/Application Support/pip/pip.conf",
    "Library/Application Support/pypoetry/auth.toml",
    "Library/Application Support/pypoetry/config.toml",
    "Library/Preferences/pnpm/rc",
)
_RECORD = ".qq-links"
# It runs confined, because a link that a command left in its home may lead anywhere.
_LINK = """
record=$HOME/$1
shift
# Another role's link, or that of a withdrawn grant, leads to a denial that would stop a tool.
[ -f "$record" ] && while IFS= read -r name; do
  [ -L "$HOME/$name" ] && ! (: < "$HOME/$name") 2>/dev/null && /bin/rm -f "$HOME/$name"
done < "$record"
while [ "$1" != -- ]; do
  link=$HOME/${1#./}
  if [ ! "$link" -ef "$2" ]; then
    printf '%s\\n' "$1" >> "$record"
    /bin/mkdir -p "${link%/*}" && /bin/ln -sf "$2" "$link" 2>/dev/null
  fi
  shift 2
done
shift
exec "$@"
"""


def added_to(command: Command, policy: Policy, granted: list[Path]) -> Command:
    """Returns a command that first links the `granted` files into its home, and no others."""
    links = _links(granted)
    records = [home / _RECORD for home in (*policy.home_layers, policy.home)]
    if not links and not any(map(os.path.lexists, records)):
        return command
    argv: list[str | Path] = ["/bin/sh", "-c", _LINK, "qq", _RECORD]
    for name, target in links.items():
        argv += [f"./{name}", target]
    return replace(command, argv=[*argv, "--", *command.argv])


def _links(granted: list[Path]) -> dict[Path, Path]:
    """Returns the granted files of the operator's home folder, by their names within a home."""
    bases = dict.fromkeys([Path.home(), paths.real(Path.home())], Path())
    if config := os.environ.get("XDG_CONFIG_HOME"):
        bases[Path(config)] = Path(".config")
    links = {}
    for base, prefix in bases.items():
        for path in granted:
            if base not in path.parents:
                continue
            name = prefix / path.relative_to(base)
            if path.is_file():
                links[name] = path
            for setting in map(Path, _SETTINGS):
                if name in setting.parents and (path / setting.relative_to(name)).is_file():
                    links[setting] = path / setting.relative_to(name)
    return links
