"""A delegate's system prompt, with the guidance that its agent may not load by itself."""

import re
from pathlib import Path

from qq.core import files, paths
from qq.dispatch.agents.base import Session
from qq.dispatch.roles import Role
from qq.sandbox.guidance import linked_guidance

# qq's own AGENTS.md has a section for the agent that talks with the operator.
_NOT_FOR_DELEGATES = re.compile(r"(?ms)^## The accountable agent\s*$.*?(?=^## |\Z)")


def text(role: Role, session: Session) -> str:
    """Returns the briefing with a list of the role's skills, for an agent that cannot load them."""
    if not role.skills:
        return with_guidance(session)
    listed = "\n".join(f"- {skill / 'SKILL.md'}" for skill in role.skills)
    skills = f"# Skills\n\nRead each of these when its name fits the work:\n{listed}"
    return f"{with_guidance(session)}\n\n{skills}"


def with_guidance(session: Session) -> str:
    found = _guidance(session)
    if not found:
        return session.system_prompt
    guidance = _NOT_FOR_DELEGATES.sub("", found)
    return f"{session.system_prompt}\n\n# The repository's guidance\n\n{guidance}"


def _guidance(session: Session) -> str | None:
    pages = (
        _page_in_tree(session.tree, "AGENTS.md"),
        linked_guidance(session.repo),
        _page_in_tree(session.tree, "CLAUDE.md"),
    )
    for page in pages:
        if page and page.is_file():
            with page.open("rb") as file:
                return files.decode_loosely(file.read(files.MB))
    return None


def _page_in_tree(tree: Path, name: str) -> Path | None:
    """Where `name` leads, if to a page of the same tree. It will be read unconfined."""
    page = paths.real(tree / name)
    if page.is_relative_to(tree) and page.suffix == ".md":
        return page
    return None
