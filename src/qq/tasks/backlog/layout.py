"""Where a Backlog.md project keeps its files, what its config says, and how its ids compare."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from qq.core import documents, files, paths
from qq.core.errors import QQError
from qq.core.git import Git
from qq.core.git.repository import Repository
from qq.core.text import id_key

_CONFIGS = (
    "backlog.config.yml",
    "backlog/config.yml",
    "backlog/config.yaml",
    ".backlog/config.yml",
    ".backlog/config.yaml",
)
_TASK_FOLDERS = ("tasks", "completed", "drafts", "archive")
_OTHER_FOLDERS = ("docs", "decisions", "milestones")
_MOST_LINKS = 40
_BLOCK = re.compile(
    r"""^["']?(\w[^:\n"']*+)["']?[ \t]*:.*\n?(?:(?:#.*\n|\n)*[ \t\]}-].*\n?)*""", re.M
)


def blocks(yaml: str) -> dict[str, str]:
    """Returns the text of each top-level key, as written."""
    return {match[1]: match[0].rstrip("\n") + "\n" for match in _BLOCK.finditer(yaml)}


def strings(value: object) -> list[str]:
    """Returns a YAML value as a list of text with no blanks, or raises ValueError."""
    if not isinstance(value, list):
        return strings([value])
    found = []
    for item in value:
        if not isinstance(item, str | None):
            raise ValueError("is not text or a list of text")
        if item and item.strip():
            found.append(item.strip())
    return found


def named_id(path: str) -> str:
    """Returns the id that a file's name starts with, as a key."""
    name = os.path.basename(path).removesuffix(".md")
    return id_key(name.partition(" ")[0])


@dataclass(frozen=True)
class Layout:
    """A backlog's folder and settings. Paths are relative to the repository's root."""

    folder: str = "backlog"
    config: str | None = None
    # Backlog.md writes its config without escaping, so only the keys in use are parsed.
    settings: dict[str, str] = field(default_factory=dict)

    def setting(self, key: str) -> list[str]:
        parsed = documents.parse_yaml(self.settings.get(key, ""), f"{self.config}: {key}")
        if not isinstance(parsed, dict):
            return []
        try:
            return strings(parsed.get(key))
        except ValueError as error:
            raise QQError(f"{self.config}: {key} {error}.") from None

    @cached_property
    def prefix(self) -> str:
        return (self.setting("task_prefix") or ["task"])[0]

    @cached_property
    def priorities(self) -> list[str]:
        return list(map(str.lower, self.setting("priorities"))) or ["high", "medium", "low"]

    @cached_property
    def done_statuses(self) -> list[str]:
        """`Done` and any listed after it; else the last. Closing a Task sets the first."""
        statuses = self.setting("statuses") or ["Done"]
        for index, status in enumerate(statuses):
            if status.lower() == "done":
                return statuses[index:]
        return statuses[-1:]

    @cached_property
    def to_do_statuses(self) -> set[str]:
        """In lower case: those before `In Progress`, else the first; and that of a new Task."""
        statuses = list(map(str.lower, self.setting("statuses")))
        end = statuses.index("in progress") if "in progress" in statuses else 1
        new = map(str.lower, self.setting("default_status"))
        return {*statuses[:end], *new, "to do", "todo", "open", ""}

    @cached_property
    def task_folders(self) -> list[str]:
        """The folders whose Tasks are listed."""
        return [f"{self.folder}/tasks", f"{self.folder}/completed"]

    @property
    def pathspecs(self) -> list[str]:
        """The folder and the config, which may be outside it."""
        return [self.folder, self.config or self.folder]

    def is_task_file(self, path: str) -> bool:
        """Whether a file is one of the Tasks that are listed."""
        folder, _, name = path.lower().rpartition("/")
        if not name.endswith(".md") or name == "readme.md" or name.startswith("."):
            return False
        return folder in map(str.lower, self.task_folders)

    def is_task_record(self, path: str) -> bool:
        """Whether a file is the config or a Task, drafts and archived ones included."""
        return path == self.config or self._is_markdown_in(_TASK_FOLDERS, path)

    def is_bookkeeping(self, path: str) -> bool:
        """Whether Backlog.md manages a file. Its folder may hold the project's own files too."""
        return self.is_task_record(path) or self._is_markdown_in(_OTHER_FOLDERS, path)

    def _is_markdown_in(self, subfolders: tuple[str, ...], path: str) -> bool:
        if not path.startswith(f"{self.folder}/") or not path.lower().endswith(".md"):
            return False
        return path.removeprefix(f"{self.folder}/").partition("/")[0] in subfolders

    def committed(self, git: Git, commit: str | None) -> dict[str, str]:
        """Returns the blob id of each Task file in a commit. Symlinks are left out."""
        if not commit:
            return {}
        blobs = git.plain_files(commit, *self.task_folders)
        return {path: blob for path, blob in blobs.items() if self.is_task_file(path)}


class _WorkTree(Struct, frozen=True):
    root: Path

    def read(self, path: str) -> bytes | None:
        if not (self.root / path).is_file():
            return None
        return (self.root / path).read_bytes()

    def exists(self, path: str) -> bool:
        return (self.root / path).exists()

    def resolve(self, path: str) -> str:
        """Follows symlinks that stay inside the tree, so that the path is the one git knows."""
        place = self.root / path
        if place.is_symlink() and not place.exists():
            raise QQError(f"{place} is a symlink to a folder that does not exist.")
        target = paths.real(place)
        if self.root not in target.parents:
            return path
        return str(target.relative_to(self.root))


class _Commit(Struct, frozen=True):
    git: Git
    id: str
    top: list[str]  # the names at its root, which save asking git about most paths

    def read(self, path: str) -> bytes | None:
        return self.git.file(self.id, path) if self.exists(path.partition("/")[0]) else None

    def exists(self, name: str) -> bool:
        return name in self.top

    def resolve(self, path: str) -> str:
        """Follows symlinks that stay inside the commit."""
        resolved = ""
        remaining = path.split("/")
        for _ in range(_MOST_LINKS):
            if not remaining:
                return resolved
            step = os.path.normpath(os.path.join(resolved, remaining.pop(0)))
            if step.split("/")[0] in ("", ".."):
                break
            if self.git.text("ls-tree", self.id, "--", step).startswith("120000 "):
                target = self.git.text("cat-file", "blob", f"{self.id}:{step}")
                remaining = [*Path(target).parts, *remaining]
            else:
                resolved = step
        return path


def _find(tree: _WorkTree | _Commit) -> Layout:
    for config in _CONFIGS:
        content = tree.read(config)
        if content is None:
            continue
        layout = Layout(config=config, settings=blocks(files.decode_text(content, config)))
        folder = os.path.dirname(config) or _chosen_folder(tree, layout)
        return replace(layout, folder=tree.resolve(folder), config=tree.resolve(config))
    return Layout(tree.resolve(_usual_folder(tree)))


def _chosen_folder(tree: _WorkTree | _Commit, layout: Layout) -> str:
    """Returns the folder that goes with a config at the repository's root."""
    chosen = layout.setting("backlog_directory")
    if not chosen:
        return _usual_folder(tree)
    folder = os.path.normpath(chosen[0])
    if folder.split("/")[0] in ("", ".", ".."):
        raise QQError(f"{layout.config}: backlog_directory must be a folder inside the repository.")
    return folder


def _usual_folder(tree: _WorkTree | _Commit) -> str:
    if tree.exists(".backlog") and not tree.exists("backlog"):
        return ".backlog"
    return "backlog"


def in_tree(tree: Path) -> Layout:
    return _find(_WorkTree(paths.real(tree)))


def default_tip(repo: Repository) -> str | None:
    """Returns the default branch's tip, or None in a repository with no commit yet."""
    with suppress(QQError):
        return repo.default_tip()
    return None


def _on_default_branch(repo: Repository) -> Layout:
    if tip := default_tip(repo):
        return _find(_Commit(repo.git, tip, repo.git.fields("ls-tree", "-z", "--name-only", tip)))
    return Layout()


def layout_of(repo: Repository) -> Layout:
    """Returns the primary checkout's layout or, if only that has a config, the default branch's."""
    local = in_tree(repo.primary)
    if local.config:
        return local
    committed = _on_default_branch(repo)
    if committed.config:
        return committed
    return local


def nearest_layout(repo: Repository) -> Layout:
    """Returns the first layout that can be read, for work that a broken backlog must not stop."""
    for find in (layout_of, _on_default_branch):
        with suppress(QQError, OSError):
            return find(repo)
    return Layout()
