"""What the operator's config hands to a sandbox, and so must not come back in a commit or a log."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import filterfalse, islice
from pathlib import Path

from msgspec import Struct

from qq.core import config, files
from qq.core.config import Grants
from qq.core.git import Git
from qq.core.git.repository import Repository
from qq.sandbox import secret_values, visible
from qq.sandbox.ignored import kinds, survey

MOST_FILES = 10_000  # of one granted or copied folder, the nearest first
_NOTE = "qq-granted.json"  # in a worktree's git folder


class Granted(Struct, frozen=True):
    files: list[Path]
    names: set[str]  # the places in a checkout of those that are copied
    secrets: list[str]
    weak_passwords: list[str] = []  # masked, but too common in honest code to refuse a commit for


class _Sources(files.Record, kw_only=True):
    """The settings that have handed something in. They hold no secret themselves."""

    copy: set[str] = set()
    read: set[str] = set()
    env: set[str] = set()


def variables(grants: Grants) -> dict[str, str]:
    return {name: os.environ[name] for name in grants.env if name in os.environ}


def expanded(granted: list[str]) -> list[Path]:
    return [Path(path).expanduser() for path in granted]


def copied(repo: Repository, tree: Path) -> set[Path]:
    """Returns what the repository's `copy` patterns match in `tree`."""
    return _matches(config.operator_config().repository(repo).copy, tree)


def _matches(patterns: Iterable[str], tree: Path) -> set[Path]:
    found: set[Path] = set()
    for pattern in patterns:
        found.update(tree.glob(pattern))
    return found


def _sources(repo: Repository, grants: Grants, checkout: Git | None) -> _Sources:
    """Returns today's settings, and a worktree's earlier ones: its work may hold what they gave."""
    copy = config.operator_config().repository(repo).copy
    now = _Sources(copy=set(copy), read=set(grants.read), env=set(grants.env))
    if not checkout or checkout.tree in (None, repo.primary):
        return now
    note = checkout.folder / _NOTE
    earlier = files.load(note, _Sources) if note.exists() else _Sources()
    now.copy |= earlier.copy
    now.read |= earlier.read
    now.env |= earlier.env
    if now != earlier:
        files.save(note, now)
    return now


def gather(repo: Repository, grants: Grants, checkout: Git | None) -> Granted:
    """Returns the copied and granted files, and the secrets in them and in granted variables."""
    sources = _sources(repo, grants, checkout)
    grants = Grants(read=sorted(sources.read), env=sorted(sources.env))
    copies = dict.fromkeys(_matches(sources.copy, repo.primary), repo.primary)
    if checkout and checkout.tree and (matches := _matches(sources.copy, checkout.tree)):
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
