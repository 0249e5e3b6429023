"""What a Task says besides its description, criteria, plan and notes."""

from collections.abc import Iterable

from msgspec.structs import replace

from qq.tasks.base import Task


def sections(task: Task) -> dict[str, str]:
    """Returns each part's text by its heading. Ticks are left out, since closing sets them."""
    return {
        "Definition of Done": _bullets(item.text for item in task.definition_of_done),
        "Comments": task.comments,
        "References": _bullets(task.references),
        "Documents": _bullets(task.documents),
        f"Background: this is one part of {task.parent}": _background(task.parent_text),
    }


def without(task: Task) -> Task:
    """Returns the Task with none of those parts."""
    return replace(
        task, definition_of_done=[], comments="", references=[], documents=[], parent_text=""
    )


def _background(text: str) -> str:
    """Returns the parent's text quoted, so that its criteria do not read as this Task's."""
    quoted = "\n".join(f"> {line}".rstrip() for line in text.splitlines())
    return quoted and f"{quoted}\n\nThat is the whole. Other Tasks do the rest of it."


def _bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)
