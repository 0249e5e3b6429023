"""Finding, at the top of a dependency folder, what its installer did not put there."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from qq.sandbox.secret_values import is_key_file

_OF_AN_ENVIRONMENT = (
    "pyvenv.cfg",
    "bin",
    "etc",
    "include",
    "lib",
    "lib64",
    "man",
    "share",
    "src",
    ".gitignore",
    ".lock",
    "CACHEDIR.TAG",
)
_DOCUMENTS = (".md", ".txt", ".pdf", ".csv", ".patch", ".diff", ".zip", ".tgz")
# People fill folders of these names by hand, so only an installer's own record counts there.
_VENDORED = ("vendor", "deps")
# For each installer: its record, how that names a package's first folder, and what else it makes.
_RECORDS = (
    ("modules.txt", r"(?m)^# ([^/\s]+)", ("modules.txt",)),
    ("composer/installed.json", r'"name": ?"([^"/\\]+)\\?/', ("autoload.php", "bin", "composer")),
)
# What Cargo, Mix, rebar and Bundler leave in each folder that they fill.
_PACKAGE_MARKS = (
    ".cargo-checksum.json",
    ".hex",
    "mix.exs",
    "rebar.config",
    "*.gem",
    "*/specifications",
    "ruby/*/specifications",
)


def among(folder: Path, entries: list[Path]) -> list[Path]:
    """Returns those of a dependency folder's `entries` that no installer accounts for."""
    if os.path.exists(folder / "pyvenv.cfg"):
        return [entry for entry in entries if entry.name not in _OF_AN_ENVIRONMENT]
    if folder.name in _VENDORED:
        recorded = set(_recorded_in(folder))
        return [entry for entry in entries if not (entry.name in recorded or _is_package(entry))]
    own = list(filter(is_key_file, entries))
    if folder.name == "node_modules":
        own += [entry for entry in entries if entry.suffix in _DOCUMENTS]
    if folder.name == ".gradle":
        own += [entry for entry in entries if entry.name == "gradle.properties"]
    return sorted(set(filter(os.path.isfile, own)))


def _recorded_in(folder: Path) -> Iterator[str]:
    for record, package, others in _RECORDS:
        with suppress(OSError):
            if (folder / record).is_file():
                yield from re.findall(package, (folder / record).read_text(errors="replace"))
                yield from others


def _is_package(path: Path) -> bool:
    return any(any(path.glob(mark)) for mark in _PACKAGE_MARKS)
