import random
import re

import pytest
from markdown_it import MarkdownIt

from qq.delivery import prose

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [
    *("`", "``", "```", "\n```\n", "\n", "\n\n", " ", "    ", "\t", "- ", "1. ", "\\", "a", "~~~"),
    *("@sam", "fixes #1", "<img src=x>", "![x](https://a.example)", "# ", "> ", "---", "=", "|"),
]


def test_lists_and_code_render():
    summary = "Two things:\n- uses `a_b<T>`\n  1. *not* bold\n\n```py\n@cache\nx = 1\n```\nDone."
    page = PARSER.render(prose.rendered(summary))
    for shown in ("<ul>", "<ol>", "<code>a_b&lt;T&gt;</code>", "*not*", "<pre><code>@cache\nx = 1"):
        assert shown in page


def test_code_renders_within_a_sentence():
    page = PARSER.renderInline(prose.inline("`a=1` gives *one*,\nand ` stays"))
    assert page == "<code>a=1</code> gives *one*,<br>and ` stays"


@pytest.mark.parametrize("render", [prose.rendered, prose.inline])
def test_no_text_mentions_closes_loads_or_swallows_what_follows(render):
    dice = random.Random(18)
    for _ in range(1500):
        text = "".join(dice.choices(PIECES, k=dice.randrange(1, 14)))
        body = render(text)
        page = PARSER.render(f"{body}\n\n## Next")
        outside_code = re.sub(r"<code.*?</code>", "", page, flags=re.S)
        assert "#1" not in body and "@sam" not in outside_code, text
        assert not re.search(r"<(img|a|h1|blockquote)\b", page), text
        assert page.endswith("<h2>Next</h2>\n") and page.count("<h2>") == 1, text
