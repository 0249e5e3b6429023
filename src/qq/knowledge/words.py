"""Text as the index sees it: without letter case or accents, and a query that stays text."""

import itertools
import re
import sqlite3
import unicodedata
from bisect import bisect_left, bisect_right
from contextlib import closing

from qq.core.errors import QQError
from qq.core.text import printable

# The text is split into words before SQLite sees it, which then only stems the English ones.
TOKENIZER = "porter ascii"
LONGEST_QUERY = 1000
_MOST_TERMS = 60
_MOST_READ = 20_000
_ACCENTS = re.compile("[\u0300-\u036f]")
# Thai and Lao, Myanmar, Khmer, kana and Han. Each character is a word, and a query a phrase.
_NO_SPACES = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff]"
)
_TERM = re.compile(r'"[^"]*"|[^\s"]+')
_COMMON = """a about after all an and any are as at be been before but by can could did do does for
from had has have how i if in into is it its me my no not of on only or our should so that the their
them then there they this to was we were what when where which who why will with would you your"""
_COMMON_WORDS = frozenset(_COMMON.split())


class _Folding(dict[int, str]):
    """A table for `str.translate` that works each character out when it first meets it."""

    def __missing__(self, code: int) -> str:
        parts = unicodedata.normalize("NFKD", chr(code)).casefold().replace("\u0131", "i")
        plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", parts))
        self[code] = "".join(map(_spelled, plain))
        return self[code]


def _spelled(character: str) -> str:
    if unicodedata.category(character)[0] not in "LMN":
        return " "
    return f" {character} " if _NO_SPACES.match(character) else character


_FOLDING = _Folding()


def shown(text: str) -> str:
    """Returns `text` as a hit shows it. A progress bar's carriage return ends a line."""
    return printable(re.sub("\r\n?", "\n", text))


def fold(text: str) -> str:
    """Returns the words of `text`, with spaces between them. Each character is folded alone."""
    return text.translate(_FOLDING)


def _phrases(text: str) -> list[str]:
    """Returns each word or quoted phrase, folded. None holds a character that FTS5 acts on."""
    found = (" ".join(fold(term).split()) for term in _TERM.findall(text))
    return list(dict.fromkeys(filter(None, found)))


def require_short(query: str) -> None:
    if len(query) > LONGEST_QUERY:
        raise QQError(f"The search is longer than the limit of {LONGEST_QUERY:,} characters.")


def every_word(query: str) -> str:
    """Returns the FTS5 query for text that has all of `query`."""
    require_short(query)
    phrases = [f'"{phrase}"' for phrase in _phrases(query)]
    if phrases and len(phrases[-1]) > 4 and query.rstrip()[-1] != '"':
        phrases[-1] = f"({phrases[-1]} OR {phrases[-1]} *)"
    return " AND ".join(phrases)


def telling_words(text: str) -> list[str]:
    """Returns an FTS5 query for each of the first words of `text` that are not common.

    In a script without spaces, each pair of characters stands for a word.
    """
    telling = []
    for word, following in itertools.pairwise([*fold(text[:_MOST_READ]).split(), ""]):
        if _NO_SPACES.match(word) and _NO_SPACES.match(following):
            telling.append(f'"{word} {following}"')
        elif len(word) > 1 and word not in _COMMON_WORDS:
            telling.append(f'"{word}"')
    return list(dict.fromkeys(telling))[:_MOST_TERMS]


def any_word(text: str) -> str:
    return " OR ".join(telling_words(text))


def spans(texts: list[str], match: str, most: int) -> list[list[tuple[int, int]]]:
    """Returns the first places in each text where the FTS5 query `match` finds its words."""
    if not (match and texts):
        return [[] for _ in texts]
    with closing(sqlite3.connect(":memory:")) as scratch:
        scratch.execute(f"CREATE VIRTUAL TABLE few USING fts5(text, tokenize='{TOKENIZER}')")
        insert = "INSERT INTO few (rowid, text) VALUES (?, ?)"
        scratch.executemany(insert, enumerate(map(fold, texts)))
        query = "SELECT rowid, highlight(few, 0, '[', ']') FROM few WHERE few MATCH ?"
        marked = dict(scratch.execute(query, (match,)))
    return [_bracketed(text, marked.get(number, ""), most) for number, text in enumerate(texts)]


def _bracketed(text: str, marked: str, most: int) -> list[tuple[int, int]]:
    """Returns the parts of `text` that stand in brackets in `marked`, its folding."""
    found = []
    for number, word in enumerate(itertools.islice(re.finditer(r"\[[^\]]*\]", marked), most)):
        start = word.start() - 2 * number
        found.append(_unfolded(text, start, start + len(word[0]) - 2))
    return found


def _unfolded(text: str, start: int, end: int) -> tuple[int, int]:
    """Returns the part of `text` that `start` to `end` of its folding came from."""

    def folded_length(length: int) -> int:
        return len(fold(text[:length]))

    lengths = range(len(text) + 1)
    first = bisect_right(lengths, start, key=folded_length) - 1
    last = bisect_left(lengths, end, key=folded_length)
    while last < len(text) and not fold(text[last]):  # an accent of the last letter
        last += 1
    return first, last
