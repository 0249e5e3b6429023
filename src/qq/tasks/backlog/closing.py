"""Turning a Task's file into its closed form."""

import os
import re

from qq.core import files
from qq.core.errors import Outcome, QQError
from qq.core.git.repository import Repository
from qq.core.text import clip, printable
from qq.tasks.backlog import cli, markdown
from qq.tasks.backlog.layout import Layout
from qq.tasks.base import Criterion, Task

LONGEST_SUMMARY = 20_000
# Random, so that no Task holds it already.
_SUMMARY_PLACEHOLDER = f"QQ-SUMMARY-{os.urandom(8).hex()}"
_BOX_PLACEHOLDER = f"QQ-BOX-{os.urandom(8).hex()}"
_DESCRIPTION = "<!-- SECTION:DESCRIPTION:BEGIN -->\n"
_CRITERIA = re.compile(
    r"(?ims)^## +(acceptance criteria|definition of done)(?: \(optional\))?[ \t]*\n(.*?)(?=^## |\Z)"
)
_HEADINGS = {name.lower(): name for name in ("Acceptance Criteria", "Definition of Done")}
_BOX = re.compile(r"(?m)^[-*] \[([ xX])\] +")
_FIRST_INDENT = re.compile(r"\A(\s*<!-- \w+:BEGIN -->\n|\n*)\s*")  # which reading a Task strips
_NESTED_BOX = re.compile(r"(?m)^[ \t]+[-*] +(?=\[[ xX]\])")
_UNMARKED_SUMMARY = re.compile(r"(?ims)^## +final summary[ \t]*\n(?!\s*<!-- )(.*?)(?=^## |\Z)")
_MARKED_SUMMARY = (
    "## Final Summary\n\n<!-- SECTION:FINAL_SUMMARY:BEGIN -->\n{}\n"
    "<!-- SECTION:FINAL_SUMMARY:END -->\n\n"
)
# What the CLI may respell: a section's heading or marker, and a box with its number.
_MARKUP = re.compile(r"(?m)^## .*|^<!-- [A-Z_:]+ -->|^[ \t]*[-*] \[[ xX]\] +(?:#\d+ )?")


def is_closed(task: Task) -> bool:
    """Whether a Task is done, with its criteria and its Definition of Done ticked."""
    return task.done and all(box.done for box in [*task.criteria, *task.definition_of_done])


def closed(repo: Repository, content: bytes, *, path: str, layout: Layout, summary: str) -> bytes:
    """Returns a Task's file with the done status, every box ticked and `summary`."""
    task = markdown.parse(content, path, layout)
    status = layout.done_statuses[0]
    summary = _as_section_text(summary)
    if is_closed(task) and task.status == status and summary in ("", task.summary):
        return content
    flags = [f"--status={status}"]
    flags += _ticking("--check-ac", task.criteria)
    flags += _ticking("--check-dod", task.definition_of_done)
    if summary:
        flags.append(f"--final-summary={_SUMMARY_PLACEHOLDER}")
    # The CLI would take a heading in the description for a section, so it does not see it.
    description = f"{_DESCRIPTION}{task.description}\n"
    hidden = f"{_DESCRIPTION}{cli.PLACEHOLDER}\n"
    _, body = markdown.split(content, path)
    body = _CRITERIA.sub(_respell_criteria, body.replace(description, hidden, 1))
    # It would also drop a nested box, and all that follows a summary with no markers.
    body = _NESTED_BOX.sub(rf"\g<0>{_BOX_PLACEHOLDER}", body)
    body = _UNMARKED_SUMMARY.sub(lambda found: _MARKED_SUMMARY.format(found[1].strip()), body)
    edited = _edit(repo, body, layout=layout, flags=flags)
    edited += _dropped_text(body, edited.decode(), replaced=task.summary).encode()
    edited = edited.replace(_BOX_PLACEHOLDER.encode(), b"")
    edited = edited.replace(_SUMMARY_PLACEHOLDER.encode(), summary.encode(), 1)
    edited = edited.replace(hidden.encode(), description.encode(), 1)
    result = markdown.with_edits(content, edited, path, "status")
    if not is_closed(markdown.parse(result, path, layout)):
        raise QQError(f"Backlog.md could not close {task.id}. Check {path}.", Outcome.FAILED)
    return result


def _ticking(flag: str, boxes: list[Criterion]) -> list[str]:
    return [f"{flag}={number}" for number, box in enumerate(boxes, 1) if not box.done]


def _as_section_text(summary: str) -> str:
    summary = clip(printable(summary), LONGEST_SUMMARY)
    # A comment could pass for a section marker.
    summary = summary.replace("<!--", "&lt;!--")
    return re.sub(r"\n\s*\n", "\n\n", summary.strip())


def _edit(repo: Repository, body: str, *, layout: Layout, flags: list[str]) -> bytes:
    """Returns what `backlog task edit` makes of a Task with this body."""
    statuses_only = Layout(settings={"statuses": layout.settings.get("statuses", "")})
    with cli.scratch(statuses_only) as copy:
        file = copy.folder / "tasks" / "task-1 - Task.md"
        files.write_atomic(file, f"---\nid: TASK-1\ntitle: Task\n---\n{body}")
        copy.run_confined(repo, "task", "edit", "TASK-1", *flags)
        return file.read_bytes()


def _dropped_text(body: str, edited: str, *, replaced: str) -> str:
    """Returns a section with the lines that the CLI has still lost, as of a second checklist."""
    dropped = []
    for line in body.split("\n"):
        words = _MARKUP.sub("", line).strip()
        if words not in edited and words.replace(_BOX_PLACEHOLDER, "") not in replaced:
            dropped.append(f"{line}\n")
    return "".join(["\n## Other text\n\n", *dropped]) if dropped else ""


def _respell_criteria(section: re.Match[str]) -> str:
    """Returns the section with the one spelling of heading and boxes that the CLI knows."""
    text = _FIRST_INDENT.sub(r"\1", section[2])
    boxes = _BOX.sub(lambda box: f"- [{box[1].lower()}] ", text)
    return f"## {_HEADINGS[section[1].lower()]}\n{boxes}"
