"""Backlog.md's milestones. A Task names one by its id or by its title, as its writer chose."""

from contextlib import suppress
from pathlib import Path

from qq.core.errors import QQError
from qq.tasks.backlog import markdown
from qq.tasks.backlog.layout import Layout


def with_other_names(names: list[str], tree: Path, layout: Layout) -> list[str]:
    """Returns `names`, and the id and title of each milestone in `tree` that one of them means."""
    wanted = {name.strip().casefold() for name in names}
    found = list(names)
    for file in (tree / layout.folder / "milestones").glob("*.md"):
        with suppress(QQError, OSError):  # a file that is no milestone, such as a readme
            milestone = markdown.parse(file.read_bytes(), file.name, layout)
            if wanted & {milestone.id.casefold(), milestone.title.casefold()}:
                found += filter(None, [milestone.id, milestone.title])
    return found
