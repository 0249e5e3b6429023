"""Preparing a repository: qq's guidance, a backlog and a qq.yaml. Existing text is kept."""

import filecmp
import os
import shlex
import shutil
from pathlib import Path
from typing import Literal

from msgspec import Struct

from qq.cockpit.link import actions, conventions, proposal, rendering
from qq.cockpit.link.ci import shell
from qq.cockpit.link.tree import ROOT, Tree, table
from qq.core import config, files, paths
from qq.core.git.repository import Repository
from qq.tasks.backlog import writing
from qq.tasks.backlog.layout import default_tip, layout_of

GUIDANCE = paths.INSTALL / "AGENTS.md"
_EXCLUDE_RULE = b"# qq link: a symlink to a path on this machine\n/AGENTS.md\n"
_PRETTIER_IGNORE = ".prettierignore"
_SYSTEM_PROGRAMS = {
    *("uv", "poetry", "npm", "pnpm", "yarn", "bun", "cargo", "go", "make", "just", "task"),
    *("golangci-lint", "staticcheck", "gotestsum", "initdb", "redis-server", "mongod"),
}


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
    tree = Tree(repo.checkout_at(repo.require_primary()))
    if _has_gate(repo):
        items = [Item("present", config.GATE_FILE)]
        unchecked = False
    else:
        proposed = proposal.propose(tree)
        items = [_add_gate(repo, proposed)]
        unchecked = not (proposed.gate.checks or proposed.gate.packages)
    items.append(_guidance(repo))
    items.append(_backlog(repo))
    if _uses_prettier(tree):
        items.append(_exempt_from_prettier(repo))
    if with_actions:
        path, content = actions.workflow(repo)
        items.append(_add(repo, path, content, detail="GitHub Actions workflow"))
    repo.register()
    last = "qq doctor" if unchecked else "qq check"
    return Prepared(items, next_commands(repo, items, last=last))


def next_commands(repo: Repository, items: list[Item], *, last: str) -> list[str]:
    return [*_commit_commands(repo, items), last]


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


def _add_gate(repo: Repository, proposed: proposal.Proposal) -> Item:
    body = rendering.render(proposed) + conventions.propose(repo.checkout_at(repo.primary))
    detail = body.rstrip()
    if absent := _missing_programs(proposed.gate):
        detail += f"\n\nIt needs what is not on your PATH: {', '.join(absent)}."
    return _add(repo, repo.primary / config.GATE_FILE, rendering.HEADER + body, detail=detail)


def _missing_programs(gate: config.Gate) -> list[str]:
    """Returns the programs that the gate names, and that neither it nor this machine provides."""
    lines = [*gate.install, *gate.setup, *gate.checks]
    for package in gate.packages.values():
        lines += [*package.install, *package.setup, *package.checks]
    named: set[str] = set()
    for service in gate.services.values():
        named.update(service.run.split())
    for line in lines:
        named.update(command.args[0] for command in shell.commands(line, ROOT))
    return sorted(name for name in named & _SYSTEM_PROGRAMS if not shutil.which(name))


def _uses_prettier(tree: Tree) -> bool:
    manifest = tree.settings(ROOT / "package.json")
    required = table(manifest, "devDependencies") | table(manifest, "dependencies")
    return bool(required.keys() & {"prettier", "oxfmt"}) or tree.has_file(ROOT / _PRETTIER_IGNORE)


def _exempt_from_prettier(repo: Repository) -> Item:
    """Lists the files that programs write, in their own style, for Prettier to pass over."""
    path = repo.primary / _PRETTIER_IGNORE
    layout = layout_of(repo)
    wanted = [config.GATE_FILE, layout.config, f"{layout.folder}/**/*.md"]
    before = path.read_bytes() if path.is_file() else b""
    rules = [os.fsencode(f"/{rule}") for rule in wanted]
    missing = [rule for rule in rules if rule not in before.splitlines()]
    if not missing:
        return Item("present", path.name)
    lines = [*before.splitlines(), b"# Written by qq and Backlog.md", *missing, b""]
    writing.place(path, (b"\r\n" if b"\r\n" in before else b"\n").join(lines))
    return Item("added", path.name, "rules for qq.yaml and the backlog, which programs write")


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
    # Pi would read a new AGENTS.md in place of a CLAUDE.md.
    if theirs := present.get("agents.md") or present.get("claude.md"):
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
    return Item("added", path.name, f"a link to {GUIDANCE}, which git ignores here")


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
