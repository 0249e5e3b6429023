"""The backlog's single Ideas document."""

import os
import re
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from qq.core import documents, files
from qq.core.errors import QQError
from qq.core.git.repository import Repository
from qq.tasks.backlog import cli, markdown, writing
from qq.tasks.backlog.layout import Layout, default_tip

_NAME = re.compile(r"(?:doc-\d+ - )?ideas\.md", re.I)


def append(repo: Repository, text: str) -> Path:
    """Adds `text` under today's date, and returns the document."""
    text = writing.checked_text(text, "The idea").removesuffix("\n")
    with writing.locked(repo) as layout, cli.scratch(layout) as copy:
        if path := _find(repo, layout):
            before = path.read_bytes()
        else:
            _refuse_unpulled(repo, layout)
            last = writing.last_id(repo, layout, "doc")
            made = copy.create("docs", last, "doc", "create", "Ideas")
            path = repo.primary / layout.folder / "docs" / made.name
            before = made.read_bytes()
        files.remove_tree(copy.folder / "docs")
        blank = copy.folder / "docs" / "doc-1 - Ideas.md"
        files.write_atomic(blank, "---\nid: doc-1\ntitle: Ideas\n---\n")
        copy.run("doc", "update", "doc-1", f"--content={cli.PLACEHOLDER}")
        _, body = markdown.split(before, str(path))
        while body.strip() and not body.endswith("\n\n"):
            body += "\n"
        edited = cli.filled(blank, f"{body}## {datetime.now():%Y-%m-%d %H:%M}\n\n{text}")
        writing.place(path, markdown.with_edits(before, edited, str(path)))
    return path


def _find(repo: Repository, layout: Layout) -> Path | None:
    docs = repo.primary / layout.folder / "docs"
    found = sorted(filter(_is_ideas, docs.rglob("*.md")))
    if len(found) > 1:
        names = " and ".join(str(path.relative_to(repo.primary)) for path in found)
        raise QQError(f"{names} are each an Ideas document. Merge them into one.")
    return next(iter(found), None)


def _refuse_unpulled(repo: Repository, layout: Layout) -> None:
    """Refuses if the default branch has the document, since a pull would then make two."""
    tip = default_tip(repo)
    if not tip or repo.git.is_ancestor(tip, "HEAD"):
        return
    docs = f"{layout.folder}/docs"
    for path in repo.git.fields("ls-tree", "-r", "-z", "--name-only", tip, "--", docs):
        if _NAME.fullmatch(os.path.basename(path)):
            raise QQError(f"{path} is on {repo.default_branch} but not here. Pull it first.")


def _is_ideas(path: Path) -> bool:
    with suppress(QQError, OSError):
        front, _ = documents.split_front_matter(files.read_text(path), path)
        if isinstance(front, dict) and "title" in front:
            return str(front["title"]).strip().lower() == "ideas"
    return bool(_NAME.fullmatch(path.name))
