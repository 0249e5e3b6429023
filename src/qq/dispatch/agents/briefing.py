"""The system prompt for an agent that may load nothing from the checkout by itself."""

from pathlib import Path

from qq.core import files, paths
from qq.dispatch.agents.base import Session
from qq.dispatch.roles import Role
from qq.sandbox.guidance import linked_guidance


def text(role: Role, session: Session) -> str:
    parts = [session.system_prompt]
    if role.skills:
        listed = "\n".join(f"- {skill / 'SKILL.md'}" for skill in role.skills)
        parts.append(f"# Skills\n\nRead each of these when its name fits the work:\n{listed}")
    if found := _guidance(session):
        parts.append(
            f"# The repository's guidance\n\n{found}\n\n"
            "A folder's own AGENTS.md adds to this. Read it before you work there."
        )
    return "\n\n".join(parts)


def _guidance(session: Session) -> str | None:
    pages = (
        _page_in_tree(session.tree, "AGENTS.md"),
        linked_guidance(session.repo),
        _page_in_tree(session.tree, "CLAUDE.md"),
    )
    for page in pages:
        if page and page.is_file():
            with page.open(encoding="utf-8-sig", errors="replace") as file:
                return file.read(files.MB)
    return None


def _page_in_tree(tree: Path, name: str) -> Path | None:
    """Where `name` leads, if to a page of the same tree. It will be read unconfined."""
    page = paths.real(tree / name)
    if page.is_relative_to(tree) and page.suffix == ".md":
        return page
    return None
