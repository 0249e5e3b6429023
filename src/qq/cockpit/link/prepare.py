"""Preparing a repository: qq's guidance, a backlog and a qq.yaml. Existing files are kept."""

import filecmp
import os
import shlex
from pathlib import Path
from typing import Literal

from msgspec import Struct

from qq.cockpit.link import actions, conventions, gate
from qq.core import config, files, paths
from qq.core.git.repository import Repository
from qq.tasks.backlog import writing
from qq.tasks.backlog.layout import default_tip, layout_of

GUIDANCE = paths.INSTALL / "AGENTS.md"
_EXCLUDE_RULE = b"# qq link: a symlink to a path on this machine\n/AGENTS.md\n"


class Item(Struct):
    """What became of one file or folder."""

    action: Literal["added", "present", "kept"]
    path: str
    detail: str = ""


class Prepared(Struct):
    items: list[Item]
    next_commands: list[str]  # for the operator to run


def prepare(repo: Repository, with_actions: bool) -> Prepared:
    """Adds what the repository lacks, and commits nothing."""
    # The proposal comes first: a manifest that it cannot read must leave nothing half done.
    if _has_gate(repo):
        items = [Item("present", config.GATE_FILE)]
        unchecked = False
    else:
        proposed = gate.propose(repo.checkout_at(repo.primary))
        items = [_add_gate(repo, proposed)]
        unchecked = not (proposed.checks or proposed.packages)
    items.append(_guidance(repo))
    items.append(_backlog(repo))
    if with_actions:
        path, content = actions.workflow(repo)
        items.append(_add(repo, path, content, detail="GitHub Actions workflow"))
    repo.register()
    last_command = "qq doctor" if unchecked else "qq check"
    return Prepared(items, [*_commit_commands(repo, items), last_command])


def _add(repo: Repository, path: Path, content: str, *, detail: str) -> Item:
    """Writes a file, unless something is there already."""
    name = str(path.relative_to(repo.primary))
    if not os.path.lexists(path):
        writing.place(path, os.fsencode(content))
        return Item("added", name, detail)
    if path.is_file() and path.read_bytes() == os.fsencode(content):
        return Item("present", name)
    return Item("kept", name)


def _has_gate(repo: Repository) -> bool:
    if os.path.lexists(repo.primary / config.GATE_FILE):
        return True
    tip = default_tip(repo)
    return bool(tip and repo.git.file(tip, config.GATE_FILE) is not None)


def _add_gate(repo: Repository, proposed: config.Gate) -> Item:
    body = gate.render(proposed) + conventions.propose(repo.checkout_at(repo.primary))
    return _add(repo, repo.primary / config.GATE_FILE, gate.HEADER + body, detail=body.rstrip())


def _guidance(repo: Repository) -> Item:
    """Links qq's AGENTS.md into the repository, unless it has one of its own."""
    path = repo.primary / GUIDANCE.name
    exclude = repo.common / "info" / "exclude"
    excluded = exclude.exists() and _EXCLUDE_RULE in exclude.read_bytes()
    if path.is_file() and filecmp.cmp(path, GUIDANCE, shallow=False):
        return Item("present", path.name)
    if excluded and path.is_symlink() and not path.exists():
        path.unlink()  # qq's own link, to where qq used to be
    present = {name.lower(): name for name in os.listdir(repo.primary)}
    if theirs := present.get(path.name.lower()):
        return Item(
            "kept",
            theirs,
            "To combine it with qq's method, have your Pi load that as well:\n"
            f"ln -s {shlex.quote(str(GUIDANCE))} ~/.pi/agent/AGENTS.md\n"
            "Or copy the parts you want into your file, which delegates read too.",
        )
    if not excluded:
        files.append_lines(exclude, _EXCLUDE_RULE)
    path.symlink_to(GUIDANCE)
    detail = f"a link to {GUIDANCE}, which git ignores here"
    if hidden := present.get("claude.md"):
        detail += f"\nPi now reads it in place of {hidden}. To load both:\n"
        detail += f"mkdir -p .pi && ln -s ../{hidden} .pi/APPEND_SYSTEM.md"
    return Item("added", path.name, detail)


def _backlog(repo: Repository) -> Item:
    """Starts a backlog, unless the repository has one."""
    had_config = layout_of(repo).config
    with writing.locked(repo) as layout:
        return Item("present" if had_config else "added", layout.config or layout.folder)


def _commit_commands(repo: Repository, items: list[Item]) -> list[str]:
    """Returns the commands that commit qq's files on the default branch, where qq.yaml counts."""
    checkout = repo.checkout_at(repo.primary)
    ours = {item.path for item in items if item.action != "kept"} - {GUIDANCE.name}
    uncommitted = sorted(ours.intersection(checkout.dirty_files()))
    if not uncommitted:
        return []
    commands = []
    if Path.cwd() != repo.primary:
        commands.append(shlex.join(["cd", str(repo.primary)]))
    if checkout.branch() != repo.default_branch:
        commands.append(shlex.join(["git", "switch", repo.default_branch]))
    commands.append(shlex.join(["git", "add", *uncommitted]))
    commands.append(shlex.join(["git", "commit", "-m", "Set up qq", *uncommitted]))
    return commands
