"""Preparing a repository: qq's guidance, a backlog and a qq.yaml. Existing files are kept."""

import filecmp
import os
import shlex
from pathlib import Path
from typing import Literal

from msgspec import Struct

from qq.cockpit.link import actions, gate
from qq.core import config, files, paths
from qq.core.git.repository import Repository
from qq.tasks.backlog import writing
from qq.tasks.backlog.layout import default_tip, layout_of

GUIDANCE = paths.INSTALL / "AGENTS.md"
_EXCLUDED = b"# qq link: a symlink to a path on this machine\n/AGENTS.md\n"


class Item(Struct):
    action: Literal["added", "present", "kept"]
    path: str
    detail: str = ""


def prepare(repo: Repository, with_actions: bool) -> list[Item]:
    # The proposal comes first: a manifest that it cannot read must leave nothing half done.
    items = [_gate(repo), _guidance(repo), _backlog(repo)]
    if with_actions:
        path, content = actions.workflow(repo)
        items.append(_add(repo, path, content, "GitHub Actions workflow"))
    repo.register()
    return items


def _add(repo: Repository, path: Path, content: str, detail: str) -> Item:
    name = str(path.relative_to(repo.primary))
    if os.path.lexists(path):
        same = path.is_file() and path.read_bytes() == os.fsencode(content)
        return Item("present" if same else "kept", name)
    writing.place(path, os.fsencode(content))
    return Item("added", name, detail)


def _gate(repo: Repository) -> Item:
    path, tip = repo.primary / config.GATE_FILE, default_tip(repo)
    if os.path.lexists(path) or (tip and repo.git.file(tip, config.GATE_FILE) is not None):
        return Item("present", config.GATE_FILE)
    content = gate.render(gate.propose(repo.checkout_at(repo.primary)))
    return _add(repo, path, content, content.partition("\n")[2].rstrip())


def _guidance(repo: Repository) -> Item:
    path, exclude = repo.primary / GUIDANCE.name, repo.common / "info" / "exclude"
    excluded = exclude.exists() and _EXCLUDED in exclude.read_bytes()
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
        files.append_lines(exclude, _EXCLUDED)
    path.symlink_to(GUIDANCE)
    detail = f"a link to {GUIDANCE}, which git ignores here"
    if hidden := present.get("claude.md"):
        detail += f"\nPi now reads it in place of {hidden}. To load both:\n"
        detail += f"mkdir -p .pi && ln -s ../{hidden} .pi/APPEND_SYSTEM.md"
    return Item("added", path.name, detail)


def _backlog(repo: Repository) -> Item:
    had = layout_of(repo).config
    with writing.locked(repo) as layout:
        return Item("present" if had else "added", layout.config or layout.folder)


def next_commands(repo: Repository, items: list[Item]) -> list[str]:
    """Dispatch refuses a qq.yaml that is not committed on the default branch."""
    checkout, commands = repo.checkout_at(repo.primary), []
    ours = {item.path for item in items if item.action != "kept"} - {GUIDANCE.name}
    if uncommitted := sorted(ours.intersection(checkout.dirty_files())):
        if Path.cwd() != repo.primary:
            commands.append(shlex.join(["cd", str(repo.primary)]))
        if checkout.branch() != repo.default_branch:
            commands.append(shlex.join(["git", "switch", repo.default_branch]))
        commands.append(shlex.join(["git", "add", *uncommitted]))
        commands.append(shlex.join(["git", "commit", "-m", "Set up qq", *uncommitted]))
    unchecked = any(item.detail == gate.NOTHING_FOUND.rstrip() for item in items)
    return [*commands, "qq doctor" if unchecked else "qq check"]
