"""The backlog's single Ideas document."""

import os
import re
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from qq.core import documents, files
from qq.core.errors import QQError
from qq.core.git.repository import Repository
from qq.tasks.backlog import backlog_cli, task_file, tasks
from qq.tasks.backlog.backlog_layout import Layout

_NAME = re.compile(r"(?:doc-\d+ - )?ideas\.md", re.I)


def append(repo: Repository, text: str) -> Path:
    """Adds `text` under today's date, and returns the document."""
    text = backlog_cli.usable(text, "The idea").removesuffix("\n")
    with backlog_cli.writing(repo) as layout, backlog_cli.scratch(layout) as copy:
        if path := _find(repo, layout):
            before = path.read_bytes()
        else:
            last = backlog_cli.last_id(repo, layout, "doc")
            made = copy.create("docs", last, "doc", "create", "Ideas")
            path, before = repo.primary / layout.folder / "docs" / made.name, made.read_bytes()
        files.remove_tree(copy.folder / "docs")
        blank = copy.folder / "docs" / "doc-1 - Ideas.md"
        files.write_atomic(blank, "---\nid: doc-1\ntitle: Ideas\n---\n")
        copy.run("doc", "update", "doc-1", f"--content={backlog_cli.STAND_IN}")
        earlier = task_file.split(before, str(path))[1]
        gap = "\n" * (2 - (len(earlier) - len(earlier.rstrip("\n")))) if earlier.strip() else ""
        body = f"{earlier}{gap}## {datetime.now():%Y-%m-%d %H:%M}\n\n{text}"
        edited = backlog_cli.filled(blank, body)
        backlog_cli.place(path, backlog_cli.merged(before, edited, str(path)))
    return path


def _find(repo: Repository, layout: Layout) -> Path | None:
    docs = f"{layout.folder}/docs"
    found = [path for path in sorted((repo.primary / docs).rglob("*.md")) if _is_ideas(path)]
    if len(found) > 1:
        names = " and ".join(str(path.relative_to(repo.primary)) for path in found)
        raise QQError(f"{names} are each an Ideas document. Merge them into one.")
    if not found and (tip := tasks.default_tip(repo)) and not repo.git.is_ancestor(tip, "HEAD"):
        for path in repo.git.fields("ls-tree", "-r", "-z", "--name-only", tip, "--", docs):
            if _NAME.fullmatch(os.path.basename(path)):
                raise QQError(f"{path} is on {repo.default_branch} but not here. Pull it first.")
    return found[0] if found else None


def _is_ideas(path: Path) -> bool:
    with suppress(QQError, OSError):
        front = documents.split_front_matter(files.read_text(path), path)[0]
        if isinstance(front, dict) and "title" in front:
            return str(front["title"]).strip().lower() == "ideas"
    return bool(_NAME.fullmatch(path.name))
