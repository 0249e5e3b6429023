"""What an issue's text states: its criteria, and the issues that it depends on."""

import re
from collections.abc import Iterator

from msgspec import Struct

from qq.tasks.base import Criterion
from qq.tasks.issues import page

_BULLET = r"(?:[-*+]|\d{1,9}[.)])[ \t]++"
_TICK = r"\[[ xX]\][ \t]++"
# With the lines that are indented under it, up to the next box.
_BOX = re.compile(
    rf"^([ \t]*+){_BULLET}({_TICK})(\S.*(?:\n\1[ \t]++(?!{_BULLET}{_TICK})\S.*)*)\n?", re.MULTILINE
)
_REFERENCE = r"(?:(?:[\w.-]++/[\w.-]++)?#\d{1,9}\b|https?://[^\s,()]+/(?:issues|pulls?)/\d{1,9}\b)"
_ONLY_REFERENCES = re.compile(rf"(?:{_REFERENCE}(?:[\s,.&]|and\b)*+)+")
_STRUCK_OUT = re.compile(r"~~[^~\n]+~~")
_LINK = re.compile(r"\[([^\[\]\n]*+)\]\(([^\s()]*+)\)")
_MARKS = re.compile(r"[`<>]|\*(?! )|(?<=\S)\*|(?<![\w/])_++|(?<!_)_++(?![\w/#])")
_LEAD = (
    r"(?:(?<!not )(?<!n['\u2019]t )(?<!no longer )"
    r"\b(?:depends[ -](?:up)?on|blocked[ -](?:by|on)|requires)|^[# ]*+dependencies)\b[\s:|]*+"
)
# What may stand between references: an aside too, but no empty line.
_BETWEEN = r"(?:[ \t,&-]|\n(?![ \t]*+[-\n])|\b(?:and|issues?|PRs?)\b|\([^()#/\n]*+\))*+"
_REFERENCES = rf"((?:{_BETWEEN}{_REFERENCE})+)"
_DEPENDS = re.compile(rf"{_LEAD}{_REFERENCES}", re.IGNORECASE | re.MULTILINE)
_DEPENDS_ON_LIST = re.compile(
    rf"{_LEAD}((?:{_BULLET}.*(?:\n[ \t]++(?!{_BULLET})\S.*)*\s*+)+)", re.IGNORECASE | re.MULTILINE
)
_LISTED = re.compile(rf"^[ \t]*+{_BULLET}(?:{_TICK})?{_REFERENCES}", re.IGNORECASE | re.MULTILINE)


class Stated(Struct):
    description: str = ""  # without the checklist, so that ticking a box is no edit
    criteria: list[Criterion] = []
    references: list[str] = []  # to what must be closed first: #12, acme/shop#12 or an address


def parse(body: str) -> Stated:
    stated = Stated()
    references: list[str] = []
    for piece, is_code in page.split_at_code(page.visible(body)):
        if is_code:
            stated.description += piece
            continue
        references += _dependencies(_plain(piece))
        for _, tick, words in _BOX.findall(piece):
            plain = _plain(words).strip()
            first_line = plain.partition("\n")[0]
            if _ONLY_REFERENCES.fullmatch(first_line):
                references += re.findall(_REFERENCE, first_line)
            if plain and not _ONLY_REFERENCES.fullmatch(plain):
                stated.criteria.append(Criterion(words.strip(), "x" in tick.lower()))
        stated.description += _BOX.sub("", piece)
    stated.description = stated.description.strip()
    stated.references = list(dict.fromkeys(references))
    return stated


def _dependencies(prose: str) -> Iterator[str]:
    named = _DEPENDS.findall(prose)
    for items in _DEPENDS_ON_LIST.findall(prose):
        named += _LISTED.findall(items)
    for references in named:
        yield from re.findall(_REFERENCE, references)


def _plain(prose: str) -> str:
    """Returns `prose` without emphasis and what is struck out, and with each link as one text."""

    def address_or_words(link: re.Match[str]) -> str:
        found = re.match(_REFERENCE, link[2])
        return found[0] if found else link[1]

    return _MARKS.sub("", _LINK.sub(address_or_words, _STRUCK_OUT.sub("", prose)))
