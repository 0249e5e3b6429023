"""Undoing what a confined command does to ignored files that the host runs unasked.

No diff shows such a file, yet the operator's next commit or editor in that worktree would run it.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct

from qq.core import files
from qq.core.git import Git
from qq.sandbox.ignored import aside, kinds, visits

_NOTE = "qq-hooks.json"  # in the worktree's git folder, until the hooks have been put back
_HOOK_FOLDERS = (".husky", ".githooks", ".lefthook", ".lefthook-local")
_RUN_UNASKED = (
    "lefthook*.*",
    ".lefthook*.*",
    ".config/lefthook*",
    ".pre-commit-config.yaml",
    ".huskyrc*",
    ".lintstagedrc*",
    "lint-staged.config.*",
    ".envrc",
    "mise.local.toml",
    ".mise.local.toml",
    ".vscode/tasks.json",
    ".vscode/settings.json",
    ".mcp.json",
    ".claude/settings*.json",
    ".codex/config.toml",
    ".pi/settings.json",
    ".pi/extensions",
)


class _Hook(Struct, frozen=True):
    name: bytes
    mode: int
    content: bytes  # of a symlink, where it leads
    is_link: bool


class _Note(files.Record, kw_only=True):
    hooks: list[_Hook]
    hidden: list[bytes]


def git_hook_folders(checkout: Git) -> list[Path]:
    """Returns the folders of the work tree in which git or a hook manager looks for hooks."""
    tree = checkout.tree
    assert tree
    found = [tree / name for name in _HOOK_FOLDERS]
    if folder := configured_folder(checkout):
        found.append(folder)
        if folder.name == "_":  # husky's stubs, each of which runs its namesake one level up
            found.append(folder.parent)
    return [folder for folder in found if tree in folder.parents]


def configured_folder(checkout: Git) -> Path | None:
    """Returns where the operator's `core.hooksPath` leads. The last value is qq's own."""
    assert checkout.tree
    *own, _ = checkout.fields("config", "-z", "--type=path", "--get-all", "core.hooksPath")
    return Path(os.path.normpath(checkout.tree / own[-1])) if own else None


def are_in_use(checkout: Git) -> bool:
    """Whether the operator's own git would run any hook in `checkout`."""
    common = checkout.text("rev-parse", "--path-format=absolute", "--git-common-dir")
    folder = configured_folder(checkout) or Path(common, "hooks")
    installed = [path for path in kinds.children(folder) if path.suffix != ".sample"]
    return any(os.access(path, os.X_OK) for path in installed)


def _ignored_hooks(checkout: Git, hidden: set[Path]) -> list[Path]:
    """Returns the ignored files and symlinks that the host may run, or be led astray by."""
    tree = checkout.tree
    assert tree
    places = git_hook_folders(checkout)
    for pattern in _RUN_UNASKED:
        places += tree.glob(pattern)
    names = set()
    for place in filter(os.path.lexists, places):
        links = filter(Path.is_symlink, aside.folders_above(place, tree))
        names.add(min([place, *links]).relative_to(tree))
    if not names:
        return []
    found: list[Path] = []
    flags = ("--others", "--ignored", "--exclude-standard")
    for name in checkout.fields("ls-files", "-z", *flags, "--", *names):
        found += _leaves(tree / name)
    return [path for path in found if hidden.isdisjoint((path, *path.parents))]


def _leaves(path: Path) -> Iterator[Path]:
    if path.is_symlink() or path.is_file():
        yield path
        return
    for child in kinds.children(path):
        yield from _leaves(child)


def _read(tree: Path, path: Path) -> _Hook:
    is_link = path.is_symlink()
    return _Hook(
        name=os.fsencode(path.relative_to(tree)),
        mode=path.lstat().st_mode & 0o777,
        content=os.fsencode(os.readlink(path)) if is_link else path.read_bytes(),
        is_link=is_link,
    )


@contextmanager
def kept_as_they_are(checkout: Git, hidden: list[Path]) -> Iterator[None]:
    """Puts the ignored hooks back when the block ends. Those that are `hidden` cannot change."""
    tree = checkout.tree
    assert tree
    note = _Note(
        hooks=[_read(tree, path) for path in _ignored_hooks(checkout, set(hidden))],
        hidden=[os.fsencode(path.relative_to(tree)) for path in hidden],
    )
    files.save(checkout.folder / _NOTE, note)
    try:
        yield
    finally:
        put_back(checkout)


def put_back(checkout: Git) -> None:
    """Undoes the latest command's changes to ignored hooks, unless that has been done."""
    tree = checkout.tree
    assert tree
    if not (checkout.folder / _NOTE).exists():
        return
    note = files.load(checkout.folder / _NOTE, _Note)
    hidden = {tree / os.fsdecode(name) for name in note.hidden}
    before = {tree / os.fsdecode(hook.name): hook for hook in note.hooks}
    # These come first: among them may be the `.gitignore` that hides the others.
    for path, hook in before.items():
        _restore(checkout, path, hook)
    added = set(_ignored_hooks(checkout, hidden | visits.load(checkout).owned)) - before.keys()
    for path in added:
        aside.move(checkout, path)
    (checkout.folder / _NOTE).unlink(missing_ok=True)


def _restore(checkout: Git, path: Path, hook: _Hook) -> None:
    tree = checkout.tree
    assert tree
    aside.clear_way_to(checkout, path)
    if (path.is_symlink() or path.is_file()) and _read(tree, path) == hook:
        return
    if os.path.lexists(path):
        aside.move(checkout, path)
    if hook.is_link:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(os.fsdecode(hook.content))
    else:
        files.write_atomic(path, hook.content, mode=hook.mode)
