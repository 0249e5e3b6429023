"""What an issue's text states: its criteria, and the issues that it depends on."""

import re

from msgspec import Struct

from qq.tasks.base import Criterion
from qq.tasks.issues import page

_CODE = re.compile(r"(^ {0,3}```.*?(?:^ {0,3}```[ \t]*$|\Z))", re.MULTILINE | re.DOTALL)
_BOX = re.compile(r"^[ \t]*+(?:[-*+]|\d+[.)]) ++\[([ xX])\] ++(\S.*)\n?", re.MULTILINE)
_REFERENCE = r"(?:(?:[\w.-]++/[\w.-]++)?#\d{1,9}\b|https?://[^\s,]+/(?:issues|pulls?)/\d{1,9}\b)"
_ONLY_REFERENCES = re.compile(rf"(?:{_REFERENCE}(?:[\s,.&]|and\b)*+)+")
_DEPENDS = re.compile(
    rf"(?<!not )\b(?:depends on|blocked by|requires)\b((?:(?:[\s:*,&-]|and\b)*+{_REFERENCE})+)",
    re.IGNORECASE,
)


class Stated(Struct):
    description: str = ""  # without the checklist, so that ticking a box is no edit
    criteria: list[Criterion] = []
    references: list[str] = []  # to what must be closed first: #12, acme/shop#12 or an address


def parse(body: str) -> Stated:
    stated = Stated()
    pieces = _CODE.split(page.visible(body))
    for prose in pieces[::2]:
        for references in _DEPENDS.findall(prose):
            stated.references += re.findall(_REFERENCE, references)
        for mark, words in _BOX.findall(prose):
            if _ONLY_REFERENCES.fullmatch(words):
                stated.references += re.findall(_REFERENCE, words)
            else:
                stated.criteria.append(Criterion(words.strip(), mark != " "))
    pieces[::2] = [_BOX.sub("", prose) for prose in pieces[::2]]
    stated.description = "".join(pieces).strip()
    return stated
