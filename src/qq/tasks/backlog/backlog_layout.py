"""Where a Backlog.md project keeps its files, what its config says, and how its ids compare."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from qq.core import documents, files, paths
from qq.core.errors import QQError
from qq.core.git import Git, split_nul
from qq.core.text import id_key

_ROOT_CONFIG = "backlog.config.yml"
_CONFIGS = [f"{at}/config.{end}" for at in ("backlog", ".backlog") for end in ("yml", "yaml")]
_BLOCK = re.compile(
    r"""^["']?(\w[^:\n"']*+)["']?[ \t]*:.*\n?(?:(?:#.*\n|\n)*[ \t\]}-].*\n?)*""", re.M
)


def blocks(yaml: str) -> dict[str, str]:
    """The text of each top-level key, as written."""
    return {match[1]: match[0].rstrip("\n") + "\n" for match in _BLOCK.finditer(yaml)}


def strings(value: object) -> list[str]:
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str | None) for item in items):
        raise ValueError("is not text or a list of text")
    return [item.strip() for item in items if isinstance(item, str) and item.strip()]


def named_id(path: str) -> str:
    """The id that a file's name starts with, as a key."""
    return id_key(os.path.basename(path).removesuffix(".md").partition(" ")[0])


@dataclass(frozen=True)
class Layout:
    """Paths are relative to the repository's root."""

    folder: str = "backlog"
    config: str | None = None
    # Backlog.md writes its config without escaping, so only the keys in use are parsed.
    settings: dict[str, str] = field(default_factory=dict)

    def setting(self, key: str) -> list[str]:
        parsed = documents.parse_yaml(self.settings.get(key, ""), f"{self.config}: {key}")
        try:
            return strings(parsed.get(key) if isinstance(parsed, dict) else None)
        except ValueError as error:
            raise QQError(f"{self.config}: {key} {error}.") from None

    @cached_property
    def prefix(self) -> str:
        return next(iter(self.setting("task_prefix")), "task")

    @cached_property
    def priorities(self) -> list[str]:
        return [name.lower() for name in self.setting("priorities")] or ["high", "medium", "low"]

    @cached_property
    def done_statuses(self) -> list[str]:
        """`Done` and any listed after it; else the last. Closing a Task sets the first."""
        statuses = self.setting("statuses") or ["Done"]
        lowered = [status.lower() for status in statuses]
        return statuses[lowered.index("done") if "done" in lowered else -1 :]

    @property
    def task_folders(self) -> list[str]:
        return [f"{self.folder}/tasks", f"{self.folder}/completed"]

    def is_task_file(self, path: str) -> bool:
        folder, _, name = path.lower().rpartition("/")
        wanted = name.endswith(".md") and name != "readme.md" and not name.startswith(".")
        return wanted and folder in map(str.lower, self.task_folders)

    def committed(self, git: Git, commit: str) -> dict[str, str]:
        """The blob id of each Task file in a commit. Symlinks are left out."""
        listed = git.run("ls-tree", "-r", "-z", commit, "--", *self.task_folders).stdout
        entries = (entry.partition("\t") for entry in split_nul(listed))
        return {
            path: meta.rpartition(" ")[2]
            for meta, _, path in entries
            if meta.startswith("100") and self.is_task_file(path)
        }


def _find(content: Callable[[str], bytes | None]) -> Layout:
    for config in [_ROOT_CONFIG, *_CONFIGS]:
        if (found := content(config)) is None:
            continue
        layout = Layout(os.path.dirname(config), config, blocks(files.decode_text(found, config)))
        if layout.folder:
            return layout
        folder = os.path.normpath(next(iter(layout.setting("backlog_directory")), "backlog"))
        if folder.split("/")[0] in ("", ".", ".."):
            raise QQError(f"{config}: backlog_directory must be a folder inside the repository.")
        return replace(layout, folder=folder)
    return Layout()


def in_commit(git: Git, commit: str) -> Layout:
    return _find(lambda path: git.file(commit, path))


def in_tree(tree: Path) -> Layout:
    """Symlinks that stay inside the tree are resolved, so that the paths are the ones git knows."""

    def real(path: str) -> str:
        target = paths.real(tree / path)
        return str(target.relative_to(tree)) if tree in target.parents else path

    tree = paths.real(tree)
    layout = _find(lambda path: (tree / path).read_bytes() if (tree / path).is_file() else None)
    if (tree / layout.folder).is_symlink() and not (tree / layout.folder).exists():
        raise QQError(f"{tree / layout.folder} is a symlink to a folder that does not exist.")
    return replace(layout, folder=real(layout.folder), config=layout.config and real(layout.config))
