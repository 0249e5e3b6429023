"""One Task file, parsed."""

import re

from qq.core import documents, files
from qq.core.errors import QQError
from qq.tasks.backlog.backlog_layout import Layout, strings
from qq.tasks.base import Criterion, Task

# Backlog.md accepts `assignee: @name`, which YAML does not.
_HANDLES = re.compile(r"^(?:assignee|reporter):.*@.*|^[ \t]*- @.*", re.M)
_CRITERION = re.compile(r"^[-*] \[([ xX])\] ++(?:#\d+ ++)?(.*\S(?:\n[ \t]+\S.*)*)", re.M)
_MARKED = re.compile(r"^<!-- ([A-Z_:]+):BEGIN -->[ \t]*\n", re.M)
_HEADING = re.compile(r"^## +(.*)", re.M)
_MARKERS = {
    "description": "SECTION:DESCRIPTION",
    "acceptance criteria": "AC",
    "implementation plan": "SECTION:PLAN",
    "implementation notes": "SECTION:NOTES",
    "final summary": "SECTION:FINAL_SUMMARY",
}


def split(content: bytes, path: str) -> tuple[str, str]:
    """The front matter's text, and the body."""
    text = files.decode_text(content, path)
    if not (match := documents.FRONT_MATTER.match(text)):
        raise QQError(f"{path} does not start with front matter between two '---' lines.")
    return match[1], text[match.end() :]


def parse(content: bytes, path: str, layout: Layout) -> Task:
    head, body = split(content, path)
    front = documents.parse_yaml("\n" + (_HANDLES.sub("", head) if "@" in head else head), path)
    if isinstance(front, dict):
        front = {key.lower(): value for key, value in front.items()} | front

    def values(key: str) -> list[str]:
        try:
            return strings(front.get(key))
        except ValueError as error:
            raise QQError(f"{path}: {key} {error}.") from None

    if not isinstance(front, dict) or len(ids := values("id")) != 1:
        raise QQError(f"{path} has no id in its front matter.")
    status, (sections, strays) = " ".join(values("status")), _sections(body)
    if unboxed := _CRITERION.sub("", sections.get("AC", "")).strip():
        strays.append(f"### Further acceptance criteria\n\n{unboxed}")
    finished = status.lower() in map(str.lower, layout.done_statuses)
    return Task(
        id=ids[0],
        title=" ".join(values("title")),
        status=status,
        priority=" ".join(values("priority")).lower(),
        dependencies=strings(",".join(values("dependencies")).split(",")),
        description=sections.get("SECTION:DESCRIPTION", ""),
        plan=sections.get("SECTION:PLAN", ""),
        notes="\n\n".join(filter(None, [sections.get("SECTION:NOTES"), *strays])),
        criteria=[
            Criterion(text, mark != " ")
            for mark, text in _CRITERION.findall(sections.get("AC", ""))
        ],
        path=path,
        done=finished or path.startswith(f"{layout.folder}/completed/"),
        summary=sections.get("SECTION:FINAL_SUMMARY", ""),
    )


def _sections(body: str) -> tuple[dict[str, str], list[str]]:
    """Sections by marker name, and the text that is in none, which may still hold a requirement.

    A section written by hand may have a heading and no markers.
    """
    found: dict[str, str] = {}
    unmarked, position = "", 0
    while begin := _MARKED.search(body, position):
        closing = f"\n<!-- {begin[1]}:END -->"
        if (end := body.find(closing, begin.end() - 1)) < 0:
            break
        found.setdefault(begin[1], body[begin.end() : end].strip())
        unmarked += body[position : begin.start()]
        position = end + len(closing)
    preamble, *parts = _HEADING.split(unmarked + body[position:])
    headed = zip(map(str.strip, parts[::2]), map(str.strip, parts[1::2]), strict=True)
    strays = []
    for heading, text in [*headed, ("Description", preamble.strip())]:
        marker = _MARKERS.get(heading.lower().removesuffix(" (optional)"))
        if marker and marker not in found:
            found[marker] = text
        elif text:
            strays.append(f"### {heading}\n\n{text}")
    return found, strays
