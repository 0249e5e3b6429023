"""A backlog's Markdown as passages: Tasks, decisions, solutions and other documents."""

import os
import re
from contextlib import suppress

from qq.core import documents, files
from qq.core.errors import QQError
from qq.core.git.repository import Repository
from qq.knowledge.index import Kind, Passage
from qq.tasks.backlog.layout import Layout

_MARKER = re.compile(r"<!-- [A-Z_:]+ -->\n?")


def kind_of(layout: Layout, path: str) -> Kind:
    inside = path.removeprefix(f"{layout.folder}/")
    if layout.is_task_record(path):
        return "task"
    if inside.startswith("decisions/"):
        return "decision"
    return "solution" if inside.startswith("docs/solutions/") else "document"


def is_document(layout: Layout, path: str) -> bool:
    return path != layout.config and layout.is_bookkeeping(path)


def committed(repo: Repository, layout: Layout, commit: str) -> dict[str, str]:
    """Returns the blob of each document in a commit, by its path. Symlinks are left out."""
    blobs = repo.git.plain_files(commit, layout.folder)
    return {path: blob for path, blob in blobs.items() if is_document(layout, path)}


def front_matter(content: bytes) -> tuple[dict[str, str], str]:
    """Returns a document's plain fields and its body. One with broken fields is all body."""
    text = files.decode_loosely(content[: files.MB])
    with suppress(QQError):
        fields, body = documents.split_front_matter(text, "a document")
        if isinstance(fields, dict):
            plain = {key.lower(): value for key, value in fields.items() if isinstance(value, str)}
            return plain, body
    return {}, text


def passage(layout: Layout, path: str, content: bytes) -> Passage:
    fields, body = front_matter(content)
    title = fields.get("title") or os.path.basename(path).removesuffix(".md")
    kind = kind_of(layout, path)
    if kind == "task" and "id" in fields:
        title = f"{fields['id']}: {title}"
    return Passage(kind, title, path, _MARKER.sub("", body).strip())
