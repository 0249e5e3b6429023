"""Backlog.md's file format: front matter, marked sections and criteria."""

import json
import re
from itertools import chain
from typing import Any

from qq.core import documents, files
from qq.core.errors import QQError
from qq.tasks.backlog.layout import Layout, blocks, strings
from qq.tasks.base import Criterion, Task

# Backlog.md lets the body start on the line of the closing `---`.
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*\n?", re.S | re.M)
# Backlog.md accepts `assignee: @name`, which YAML does not.
_WITH_HANDLES = re.compile(r"^(?:assignee|reporter):.*@.*|^[ \t]*- @.*", re.M)
_BARE_HANDLE = re.compile(r"""("[^"]*"|'[^']*')|(?<=[\s:\[,])@[^,\]\n]*""")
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
    """Returns the front matter's text, and the body."""
    text = files.decode_text(content, path)
    match = _FRONT_MATTER.match(text)
    if not match:
        raise QQError(f"{path} does not start with front matter between two '---' lines.")
    return match[1], text[match.end() :]


def parse(content: bytes, path: str, layout: Layout) -> Task:
    head, body = split(content, path)
    front = _front_matter(head, path)

    def values(key: str) -> list[str]:
        try:
            return strings(front.get(key))
        except ValueError as error:
            raise QQError(f"{path}: {key} {error}.") from None

    def optional(key: str) -> list[str]:
        """Takes an entry such as `- see: a.py` as its text, where `values` would refuse."""
        return _as_written(front.get(key))

    ids = values("id")
    if len(ids) != 1:
        raise QQError(f"{path} has no id in its front matter.")
    status = " ".join(values("status"))
    has_done_status = status.lower() in map(str.lower, layout.done_statuses)
    sections, other_text = _sections(body)
    checklist = sections.get("AC", "")
    if unboxed := _CRITERION.sub("", checklist).strip():
        other_text.append(f"### Further acceptance criteria\n\n{unboxed}")
    return Task(
        id=ids[0],
        title=" ".join(values("title")),
        status=status,
        priority=" ".join(values("priority")).lower(),
        dependencies=strings(",".join(values("dependencies")).split(",")),
        description=sections.get("SECTION:DESCRIPTION", ""),
        plan=sections.get("SECTION:PLAN", ""),
        notes="\n\n".join(filter(None, [sections.get("SECTION:NOTES"), *other_text])),
        criteria=checkboxes(checklist),
        path=path,
        done=has_done_status or path.startswith(f"{layout.folder}/completed/"),
        summary=sections.get("SECTION:FINAL_SUMMARY", ""),
        underway=not has_done_status and status.lower() not in layout.to_do_statuses,
        labels=optional("labels"),
        assignees=optional("assignee"),
        milestone=" ".join(optional("milestone")),
        parent=" ".join(optional("parent_task_id")),
        definition_of_done=checkboxes(sections.get("DOD", "")),
        comments=sections.get("COMMENTS", ""),
        references=optional("references"),
        documents=optional("documentation"),
    )


def checkboxes(text: str) -> list[Criterion]:
    return [Criterion(words, mark != " ") for mark, words in _CRITERION.findall(text)]


def _as_written(value: object) -> list[str]:
    if isinstance(value, list):
        return list(chain.from_iterable(map(_as_written, value)))
    if isinstance(value, dict):
        return [f"{key}: {', '.join(_as_written(inner))}" for key, inner in value.items()]
    return strings(value)


def _front_matter(head: str, path: str) -> dict[str, Any]:
    """Returns the values by key, in lower case too. A key written in lower case wins."""
    if "@" in head:
        head = _WITH_HANDLES.sub(_quote_handles, head)
    # The blank line stands for the `---`, so that an error's line number is the file's.
    front = documents.parse_yaml("\n" + head, path)
    if not isinstance(front, dict):
        return {}
    return {key.lower(): value for key, value in front.items()} | front


def _quote_handles(line: re.Match[str]) -> str:
    def quoted(found: re.Match[str]) -> str:
        return found[1] or json.dumps(found[0].strip(), ensure_ascii=False)

    return _BARE_HANDLE.sub(quoted, line[0])


def _sections(body: str) -> tuple[dict[str, str], list[str]]:
    """Returns sections by marker name, and the text in none, which may still hold a requirement.

    A section written by hand may have a heading and no markers.
    """
    sections, unmarked = _marked_sections(body)
    preamble, *parts = map(str.strip, _HEADING.split(unmarked))
    headed = zip(parts[::2], parts[1::2], strict=True)
    other_text = []
    for heading, text in [*headed, ("Description", preamble)]:
        marker = _MARKERS.get(heading.lower().removesuffix(" (optional)"))
        if marker and marker not in sections:
            sections[marker] = text
        elif text:
            other_text.append(f"### {heading}\n\n{text}")
    return sections, other_text


def _marked_sections(body: str) -> tuple[dict[str, str], str]:
    """Returns the text between each pair of markers, and the body without them."""
    sections: dict[str, str] = {}
    unmarked = ""
    position = 0
    while begin := _MARKED.search(body, position):
        closing = f"\n<!-- {begin[1]}:END -->"
        end = body.find(closing, begin.end() - 1)
        if end < 0:
            break
        sections.setdefault(begin[1], body[begin.end() : end].strip())
        unmarked += body[position : begin.start()]
        position = end + len(closing)
    return sections, unmarked + body[position:]


def with_edits(before: bytes, edited: bytes, path: str, *changed_keys: str) -> bytes:
    """Returns `before` with the body and `changed_keys` of `edited`, which the CLI wrote.

    The CLI drops the keys that it does not know, so its front matter cannot be used whole.
    """
    head, _ = split(before, path)
    edited_head, body = split(edited, path)
    old = blocks(head)
    new = blocks(edited_head)
    for key in sorted(new.keys() & {*changed_keys, "updated_date"}):
        if key in old:
            head = f"\n{head}".replace(f"\n{old[key]}", f"\n{new[key]}", 1).removeprefix("\n")
        else:
            head += new[key]
    text = f"---\n{head}---\n{body}"
    if before.partition(b"\n")[0].endswith(b"\r"):
        text = text.replace("\n", "\r\n")
    return text.encode()
