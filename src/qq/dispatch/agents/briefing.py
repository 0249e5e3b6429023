"""The system prompt for an agent that may load nothing from the checkout by itself."""

from collections.abc import Iterator

from qq.core import files, paths
from qq.dispatch.agents.base import Session
from qq.dispatch.roles import Role
from qq.sandbox.context import guidance


def text(role: Role, session: Session) -> str:
    parts = [session.system_prompt]
    if role.skills:
        listed = "\n".join(f"- {skill / 'SKILL.md'}" for skill in role.skills)
        parts.append(f"# Skills\n\nRead each of these when its name fits the work:\n{listed}")
    if found := next(_guidance(session), None):
        parts.append(
            f"# The repository's guidance\n\n{found}\n\n"
            "A folder's own AGENTS.md adds to this. Read it before you work there."
        )
    return "\n\n".join(parts)


def _guidance(session: Session) -> Iterator[str]:
    """This is read unconfined, so a link counts only if it leads to a page of the same tree."""
    own = [paths.real(session.tree / name) for name in ("AGENTS.md", "CLAUDE.md")]
    pages = [p if p.is_relative_to(session.tree) and p.suffix == ".md" else None for p in own]
    for page in (pages[0], guidance(session.repo), pages[1]):
        if page and page.is_file():
            with page.open(encoding="utf-8-sig", errors="replace") as file:
                yield file.read(files.MB)
