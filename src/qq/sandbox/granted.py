"""What the operator's config hands to a sandbox, and so must not come back in a commit or a log."""

import os
from collections import deque
from collections.abc import Iterator
from itertools import filterfalse, islice
from pathlib import Path

from msgspec import Struct

from qq.core import config
from qq.core.config import Grants
from qq.core.git import Git
from qq.core.git.repository import Repository
from qq.sandbox import secret_values, visible
from qq.sandbox.ignored import kinds, survey

MOST_FILES = 10_000  # of one granted or copied folder, the nearest first


class Granted(Struct, frozen=True):
    files: list[Path]
    names: set[str]  # the places in a checkout of those that are copied
    secrets: list[str]
    weak_passwords: list[str] = []  # masked, but too common in honest code to refuse a commit for


def variables(grants: Grants) -> dict[str, str]:
    return {name: os.environ[name] for name in grants.env if name in os.environ}


def expanded(granted: list[str]) -> list[Path]:
    return [Path(path).expanduser() for path in granted]


def copied(repo: Repository, tree: Path) -> set[Path]:
    """Returns what the repository's `copy` patterns match in `tree`."""
    found: set[Path] = set()
    for pattern in config.operator_config().repository(repo).copy:
        found.update(tree.glob(pattern))
    return found


def gather(repo: Repository, grants: Grants, checkout: Git | None) -> Granted:
    """Returns the copied and granted files, and the secrets in them and in granted variables."""
    copies = dict.fromkeys(copied(repo, repo.primary), repo.primary)
    if checkout and checkout.tree and (matches := copied(repo, checkout.tree)):
        # A worktree may have versions of its own. What a delegate added there is no copy.
        listed = survey.take(checkout, matches, writes=False).listed
        copies |= dict.fromkeys(listed, checkout.tree)
    out_of_reach = {*visible.private(), *repo.checkout_roots(), repo.common}
    found = []
    names = set()
    settings_files: list[Path] = []
    for root in (*copies, *expanded(grants.read)):
        at_the_top = filterfalse(os.path.islink, kinds.children(root))
        settings_files += filter(secret_values.is_settings_file, at_the_top)
        for path in islice(_files_nearest_first(root, out_of_reach), MOST_FILES):
            found.append(path)
            if root in copies:
                names.add(str(path.relative_to(copies[root])))
            if path == root or secret_values.is_key_file(path):
                settings_files.append(path)
    secrets: set[str] = set()
    weak: set[str] = set()
    for text in secret_values.texts_of(settings_files):
        secrets |= secret_values.in_text(text)
        weak.update(secret_values.weak_passwords(text))
    for name, value in variables(grants).items():
        secrets |= secret_values.in_variable(name, value)
        weak.update(secret_values.weak_passwords(f"{name}={value}"))
    return Granted(files=found, names=names, secrets=sorted(secrets), weak_passwords=sorted(weak))


def _files_nearest_first(root: Path, out_of_reach: set[Path]) -> Iterator[Path]:
    waiting = deque([root])
    while waiting:
        path = waiting.popleft()
        if os.path.isfile(path):
            yield path
            continue
        inside = kinds.strays_in(path) if kinds.is_installed(path) else kinds.children(path)
        for child in inside:
            if child not in out_of_reach and not os.path.islink(child):
                waiting.append(child)
