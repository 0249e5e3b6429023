"""What to run on a commit: the default branch's checks, and any that the change adds.

The change's own `qq.yaml` can say that a package has moved or gone. It can take no check away.
"""

from collections import Counter
from dataclasses import dataclass, field

from msgspec.structs import replace

from qq import tasks
from qq.core import config, files
from qq.core.config import GATE_FILE, Gate
from qq.core.errors import QQError
from qq.core.git import Git
from qq.core.git.repository import Repository
from qq.verify import packages
from qq.verify.packages import Check


@dataclass(frozen=True)
class Plan:
    gate: Gate  # the default branch's, with its packages where the change has put them
    checks: list[Check]
    own_gate: Gate = field(default_factory=Gate)  # the change's
    added: list[Check] = field(default_factory=list)
    left: dict[str, str | None] = field(default_factory=dict)  # a package's path, and its new one
    error: str | None = None  # why the change's `qq.yaml` cannot be read

    @property
    def comparable(self) -> list[Check]:
        """The checks that the base can run too: not those of a package that has moved."""
        return [check for check in self.checks if check.folder not in self.left.values()]


def for_commit(repo: Repository, gate: Gate, commit: str) -> Plan:
    # The whole branch counts, since the whole branch is what gets merged.
    git = repo.git
    fork = repo.fork_point(commit)
    changed = tasks.source(repo).without_bookkeeping(git.changed_files(fork, commit))
    if GATE_FILE not in changed:
        return Plan(gate, packages.checks(gate, changed))
    try:
        text = files.decode_text(git.file(commit, GATE_FILE) or b"", GATE_FILE)
        own = config.parse_gate(text, GATE_FILE)
    except QQError as error:
        return Plan(gate, packages.checks(gate, changed), error=str(error))
    own_paths = {package.path for package in own.packages.values()}
    left = {}
    for package in gate.packages.values():
        if package.path not in {".", *own_paths} and not git.resolve(f"{commit}:{package.path}"):
            left[package.path] = _new_path(git, package.path, fork, commit)
    followed = _following(gate, left)
    checks = packages.checks(followed, changed)
    known = {(check.command, check.folder) for check in checks}
    added = [c for c in packages.checks(own, changed) if (c.command, c.folder) not in known]
    return Plan(followed, checks, own_gate=own, added=added, left=left)


def _new_path(git: Git, path: str, old: str, new: str) -> str | None:
    """Returns the new folder that most of a package's files have moved to, if there is one."""
    renamed = ("-r", "-z", "-M", "--name-status", "--diff-filter=R")
    rows = git.fields("diff-tree", *renamed, old, new, "--")
    folders: Counter[str] = Counter()
    for before, after in zip(rows[1::3], rows[2::3], strict=True):
        inside = before.removeprefix(path)
        if before.startswith(f"{path}/") and after.endswith(inside):
            folders[after.removesuffix(inside)] += 1
    for folder, _ in folders.most_common(1):
        if not git.resolve(f"{old}:{folder}"):
            return folder
    return None


def _following(gate: Gate, left: dict[str, str | None]) -> Gate:
    """Returns `gate` with moved packages at their new paths, and without deleted ones."""
    paths = {name: left.get(each.path, each.path) for name, each in gate.packages.items()}
    kept = {}
    for name, package in gate.packages.items():
        if path := paths[name]:
            depends_on = [other for other in package.depends_on if paths[other]]
            kept[name] = replace(package, path=path, depends_on=depends_on)
    return replace(gate, packages=kept)
