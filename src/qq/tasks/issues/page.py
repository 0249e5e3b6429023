"""What a forge's page shows of Markdown. What it hides, the writer who approved it has not read."""

import re
from collections.abc import Iterator
from itertools import groupby

from markdown_it import MarkdownIt
from markdown_it.common.html_re import open_tag
from markdown_it.common.utils import normalizeReference
from markdown_it.tree import SyntaxTreeNode

_UNSEEN_CHARACTERS = re.compile("[\U000e0000-\U000e01ef]")  # tags and variation selectors
_ADDRESS = re.compile(r"""\s(?:src|href)=(?:"[^"\s]*"|'[^'\s]*')""", re.IGNORECASE)
_TITLE = r"""(?:"(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+'|\((?:\\.|[^()\\])*+\))"""
# Whichever starts first holds the others: code shows a comment, and a comment hides code.
_IN_PROSE = re.compile(
    r"(?P<kept>\\.|(?P<ticks>`++).*?(?<!`)(?P=ticks)(?!`)|`++)"
    r"|<!--.*?-->|<\?.*?\?>|<!\[CDATA\[.*?\]\]>|<![A-Za-z][^>]*+>"
    rf"|(?P<tag>{open_tag})"
    r"|(?P<image>!\[)(?:\\.|[^\[\]\\]|\[[^\[\]]*+\])*+(?=\][(\[])"
    rf"|(?P<link>\]\(\s*+(?:\\\S|(?!\]\()\S)++)\s++{_TITLE}\s*+(?=\))",
    re.DOTALL,
)
_CODE_OR_ESCAPE = re.compile(r"\\.|(`++).*?(?<!`)\1(?!`)|`++", re.DOTALL)
_CLOSERS = {"<!--": "-->", "<?": "?>", "<![CDATA[": "]]>", "<!": ">"}
_LABEL = re.compile(r"\[([^\[\]]++)\](?!\(|\[[^\]])")
# Only in a block of HTML does a comment that is never closed hide what follows.
_IN_HTML = re.compile(
    r"<!--.*?(?:-->|\Z)|<[?!][^>]*+>?|(?P<tag></?[A-Za-z](?:\"[^\"]*+\"|'[^']*+'|[^>])*+>?)",
    re.DOTALL,
)
_FOOTNOTE = re.compile(r"^[ >]*(\[\^[^\]\s]+\]):.*?(?=^[ >]*\[\^|\Z)", re.MULTILINE | re.DOTALL)
_AFTER_LANGUAGE = re.compile(r"((?:`{3,}+|~{3,}+)[ \t]*+[\w+#.-]{0,20}).*")


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return True  # a page hides a definition whatever its scheme


def visible(text: str) -> str:
    """Returns `text` with plain line ends, and without the parts that a page does not show."""
    text = re.sub(r"\r\n?", "\n", text).replace("\0", "\ufffd")  # as CommonMark has it
    text = _UNSEEN_CHARACTERS.sub("", text)
    lines = text.split("\n")
    # A line outside every block is only markup, unless it is nested too deeply to be parsed.
    shown: list[str | None] = ["" if re.search(r"[^\W\d_]", line) else line for line in lines]
    definitions: dict[str, tuple[int, str]] = {}
    labels: list[str] = []
    for block in _blocks(_parse(text)):
        assert block.map
        start, end = block.map
        source = "\n".join(lines[start:end])
        shown[start:end] = [None] * (end - start)
        if block.type == "definition":
            line = f"[{block.meta['label']}]: {block.meta['url']}"
            definitions.setdefault(block.meta["id"], (start, line))
        else:
            shown[start] = kept = _shown(block, source, text)
            if block.type not in ("code_block", "fence", "html_block"):  # these hold no link
                labels += _LABEL.findall(_CODE_OR_ESCAPE.sub(" ", kept))
    for used in definitions.keys() & map(normalizeReference, labels):
        start, line = definitions[used]
        shown[start] = line
    return "\n".join(line for line in shown if line is not None).strip()


def split_at_code(text: str) -> Iterator[tuple[str, bool]]:
    """Yields `text` in pieces, each with whether it is a block of code."""
    in_code: set[int] = set()
    for block in _blocks(_parse(text)):
        if block.map and block.type in ("code_block", "fence"):
            in_code.update(range(*block.map))
    numbered = enumerate(text.split("\n"))
    for is_code, lines in groupby(numbered, lambda line: line[0] in in_code):
        yield "".join(f"{line}\n" for _, line in lines), is_code


def _parse(text: str) -> SyntaxTreeNode:
    parser = _Parser("js-default", {"html": True, "inline_definitions": True})
    parser.disable("inline")  # nested brackets cost it minutes
    return SyntaxTreeNode(parser.parse(text))


def _blocks(node: SyntaxTreeNode) -> Iterator[SyntaxTreeNode]:
    """Yields the innermost parts that have whole lines to themselves."""
    for child in node.children:
        if child.type in ("paragraph", "heading", "tr") or not child.is_nested:
            yield child
        else:
            yield from _blocks(child)


def _shown(block: SyntaxTreeNode, source: str, text: str) -> str:
    if block.type == "code_block":
        return source
    if block.type == "fence":
        return _AFTER_LANGUAGE.sub(r"\1", source, count=1)
    if block.type == "html_block":
        return _IN_HTML.sub(_left_of, source)
    if block.type == "tr":  # a page drops the cells that have no column
        cells = [cell.children[0].content.replace("|", r"\|") for cell in block.children]
        return f"| {' | '.join(map(_shown_of_prose, cells))} |"
    source = _FOOTNOTE.sub(lambda note: note[0] if text.count(note[1]) > 1 else "", source)
    return _shown_of_prose(source)


def _shown_of_prose(source: str) -> str:
    """Openers that nothing closes are masked, or each would be searched to the end of the text."""
    for opener, closer in _CLOSERS.items():
        closed, last, rest = source.rpartition(closer)
        source = closed + last + rest.replace(opener, f"\0{opener[1:]}")
    return _IN_PROSE.sub(_left_of, source).replace("\0", "<")


def _left_of(found: re.Match[str]) -> str:
    """Returns what stays of a match. Of a tag, that is its name and the address that it has."""
    parts = found.groupdict()
    if tag := parts["tag"]:
        name = re.split(r"[\s>]", tag)[0]
        return f"{name}{''.join(_ADDRESS.findall(tag))}>"
    return parts.get("kept") or parts.get("image") or parts.get("link") or ""
