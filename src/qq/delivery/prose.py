"""Other people's text for a forge's page: it mentions nobody, closes nothing and loads nothing."""

import html
import re

from qq.core.text import clip, fenced, printable

_FENCE = re.compile(r"^ {0,8}```+[\w+-]*[ \t]*\n(.*?)(?:^ {0,8}```+[ \t]*$|\Z)", re.M | re.S)
_ITEM = re.compile(r"( {0,3})([-*+]|\d{1,9}[.)]) +(?=\S)")
_CODE = re.compile(r"`([^`\n]+)`")
_ACTIVE = re.compile(r"[@#]|!(?=\d)|(?i:\bGH(?=-\d))|:(?=//)|(?i:\bwww(?=\.))")
# In code, a reference is plain text to a page. A forge's search for "fixes #1" may be cruder.
_REFERENCE = re.compile(r"[#!](?=\d)|(?i:\bGH(?=-\d))|/(?:issues|pulls?)(?=/\d)")


def inert(text: str, limit: int = 1500) -> str:
    """Returns `text` as one run of plain text."""
    return _escaped(printable(clip(text.strip(), limit))).replace("\n", "<br>")


def inline(text: str, limit: int = 1500) -> str:
    """Returns `text` as one run, with its code as code. It does not suit a table's cell."""
    lines = printable(clip(text.strip(), limit)).split("\n")
    return "<br>".join(map(_with_code, lines))


def rendered(text: str, limit: int = 8000) -> str:
    """Returns `text` with its paragraphs, lists and code as Markdown, and the rest as text."""
    pieces = _FENCE.split(printable(clip(text.strip(), limit)))
    blocks = []
    for index, piece in enumerate(pieces):
        if index % 2:
            blocks.append(fenced(unreferenced(piece).rstrip()))
        elif piece.strip():
            blocks.append("\n".join(map(_line, piece.strip("\n").split("\n"))))
    return "\n\n".join(blocks)


def _escaped(text: str) -> str:
    escaped = html.escape(text, quote=False)
    escaped = re.sub(r"[\\`*_\[\]|~$]|^[-+=]", r"\\\g<0>", escaped)
    return _ACTIVE.sub("\\g<0>&#8203;", escaped)


def _line(line: str) -> str:
    if item := _ITEM.match(line):
        return f"{item[1]}{item[2]} {_with_code(line[item.end() :])}"
    return _with_code(line)


def _with_code(line: str) -> str:
    pieces = _CODE.split(line.strip())
    shown = ""
    for index, piece in enumerate(pieces):
        if index % 2:
            shown += f"`{unreferenced(piece)}`"
        elif piece or index in (0, len(pieces) - 1):
            shown += _escaped(piece)
        else:
            shown += " "  # two spans that touched would be read as one with other limits
    return shown


def unreferenced(text: str) -> str:
    """Returns `text` with an invisible break in each reference to an issue."""
    return _REFERENCE.sub("\\g<0>\u200b", text)
