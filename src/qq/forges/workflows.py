"""Which Actions workflows a pull request starts, by their own filters."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from qq.core import documents, files
from qq.core.errors import QQError
from qq.core.git import Git
from qq.forges.base import Check, CiRules

_TOKEN = re.compile(r"\*\*/|\*\*|\*|\[[\w-]+\]|\\.|.", re.DOTALL)
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "?", "+": "+"}


@dataclass(frozen=True)
class Workflow:
    path: str
    title: str = ""  # its `name`, if it has one

    @property
    def name(self) -> str:
        return self.title or self.path.rpartition("/")[2]

    def made(self, check: Check) -> bool:
        """True if `check` comes from this workflow.

        GitHub names a check's workflow file. Gitea starts the check's name with its name.
        """
        starts = (f"{self.name} / ", f"{self.title} / ".lstrip())
        return check.workflow == self.path or check.name.startswith(starts)


@dataclass(frozen=True)
class Proposal:
    """A pull request, as a workflow's filters see it."""

    branch: str
    base: str
    changed: frozenset[str]
    from_fork: bool = False  # then a push starts the fork's workflows, which nobody waits for


def started_by(proposal: Proposal, git: Git, tree: str, rules: CiRules) -> list[Workflow]:
    """Returns the workflows in `tree` that are sure to run."""
    found = []
    for path in _files(git, tree, rules.workflow_folders):
        if path in rules.disabled:
            continue
        # The forge reports a workflow that cannot be read; qq has nothing to expect of it.
        with suppress(QQError, re.error):
            text = files.decode_text(git.file(tree, path) or b"", path)
            declared = documents.parse_yaml(text, path)
            if isinstance(declared, dict) and is_triggered(declared.get("on"), proposal):
                found.append(Workflow(path, str(declared.get("name") or "")))
    return found


def _files(git: Git, tree: str, folders: list[str]) -> list[str]:
    for folder in folders:
        paths = git.fields("ls-tree", "--full-tree", "-z", "--name-only", tree, "--", f"{folder}/")
        if paths:
            return [path for path in paths if path.endswith((".yml", ".yaml"))]
    return []


def is_triggered(on: Any, proposal: Proposal) -> bool:
    """Whether a workflow's `on` holds for every commit of the pull request."""
    events = on if isinstance(on, dict) else dict.fromkeys(_texts(on))
    for event, holds in (("pull_request", _on_pull_request), ("push", _on_push)):
        if event in events:
            filters = events[event]
            if holds(filters if isinstance(filters, dict) else {}, proposal):
                return True
    return False


def _on_pull_request(filters: dict[str, Any], proposal: Proposal) -> bool:
    if "types" in filters and not {"opened", "synchronize"} <= set(_texts(filters["types"])):
        return False
    if not _passes(filters, "branches", proposal.base):
        return False
    if filters.keys().isdisjoint({"paths", "paths-ignore"}):
        return True
    return any(_passes(filters, "paths", path) for path in proposal.changed)


def _on_push(filters: dict[str, Any], proposal: Proposal) -> bool:
    kinds = {key.removesuffix("-ignore") for key in filters}
    # A path filter sees only the latest push, whose extent qq does not know.
    if proposal.from_fork or "paths" in kinds or kinds == {"tags"}:
        return False
    return _passes(filters, "branches", proposal.branch)


def _passes(filters: dict[str, Any], kind: str, name: str) -> bool:
    if kind in filters:
        return _matches(name, _texts(filters[kind]))
    return not _matches(name, _texts(filters.get(f"{kind}-ignore")))


def _matches(name: str, patterns: list[str]) -> bool:
    """The last pattern that matches decides, and one that starts with `!` says no."""
    for pattern in reversed(patterns):
        if re.fullmatch(_TOKEN.sub(_as_regex, pattern.removeprefix("!")), name):
            return not pattern.startswith("!")
    return False


def _as_regex(found: re.Match[str]) -> str:
    token = found[0]
    if token in _WILDCARDS:
        return _WILDCARDS[token]
    if token.startswith("[") and len(token) > 1:
        return token
    return re.escape(token[-1])


def _texts(value: Any) -> list[str]:
    values = value if isinstance(value, list) else [value]
    return [text for text in values if isinstance(text, str)]
