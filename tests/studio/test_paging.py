import html
import random
import re
from io import BytesIO

import pytest

from qq.dispatch.events import Event
from qq.search import finding
from qq.studio import diffs, paging, transcripts
from qq.studio.paging import Page
from support.studio import repository, store_run


@pytest.mark.parametrize("seed", range(20))
def test_pages_hold_every_character_once(seed):
    chance = random.Random(seed)
    lengths = chance.choices([0, 5, 80, 3000], k=30)
    data = "\n".join("".join(chance.choices("aé語🙂", k=n)) for n in lengths).encode()
    size = chance.randrange(50, 9000)
    pages = [Page.at(start, len(data), size) for start in range(0, len(data), size)]
    assert "".join(paging.read(BytesIO(data), page)[1].decode() for page in pages) == data.decode()


def every_page(repo, old, new):
    pages = [diffs.page(repo, old, new, 0)]
    while pages[-1].page.end < pages[-1].page.total:
        pages.append(diffs.page(repo, old, new, pages[-1].page.end))
    return pages


def plain(line):
    marked = hasattr(line.text, "__html__")
    return html.unescape(re.sub("<[^>]*>", "", line.text)) if marked else line.text


@pytest.mark.parametrize("seed", range(3))
def test_every_line_of_a_paged_diff_has_its_true_number_and_text(inside, monkeypatch, seed):
    monkeypatch.setattr(diffs, "PAGE", 700)
    chance = random.Random(seed)
    starts = ["x = '<b>' #", "@@ -1 +1 @@", "diff --git a b", "++ b", "-- a", '"""', "\t"]
    before = [f"{chance.choice(starts)} {n}" for n in range(300)]
    after = [line + " new" * (chance.random() < 0.1) for line in before if chance.random() > 0.05]
    old = inside.commit({"a b.py": "\n".join(before)})
    new = inside.commit({"a b.py": "\n".join(after)})
    pages = every_page(repository(inside.repo), old, new)
    lines = [line for page in pages for _, shown in page.shown for line in shown]
    assert len(pages) > 3 and any("<span" in line.text for line in lines)
    for line in lines:
        assert not line.old or plain(line) == before[line.old - 1]
        assert not line.new or plain(line) == after[line.new - 1]
    added, removed = map(int, inside.git("diff", "--numstat", old, new).split()[:2])
    [file] = pages[0].files
    assert (file.name, file.added, file.removed) == ("a b.py", added, removed)
    assert sum(line.kind == "added" for line in lines) == added


def test_odd_files_are_named_and_attributes_hide_nothing(inside):
    old = inside.commit({"old.txt": "same\n" * 20})
    inside.git("mv", "old.txt", "größe.txt")
    files = {".gitattributes": "*.js -diff\n", "a.bin": b"\0", "min.js": "é" * 40_000}
    pages = every_page(repository(inside.repo), old, inside.commit(files))
    assert {file.name: file.note for file in pages[0].files} == {
        ".gitattributes": "new file", "a.bin": "new file, binary, or over 32 MB",
        "größe.txt": "rename from old.txt", "min.js": "new file",
    }  # fmt: skip
    parts = [plain(x) for p in pages for f, lines in p.shown for x in lines if f.name == "min.js" and x.new]  # fmt: skip
    assert len(parts) > 2 and "".join(parts) == files["min.js"]


def test_transcript_pages_hold_every_event_once_and_a_hit_links_to_its_page(inside):
    repo = repository(inside.repo)
    events = [Event("tool_end", text=f'Größe "{n}"\n' + "é" * 3000) for n in range(200)]
    run = store_run(repo, events=events).run_id
    page, seen = transcripts.page(repo, run, 0)
    while page.end < page.total:
        page, more = transcripts.page(repo, run, page.end)
        seen += more
    assert [event for event, _ in seen] == events
    [hit] = finding.mentions(repo, 'GRÖßE "150"', runs=9, notes=0).runs[run]
    start = transcripts.lead_in(hit.offset)
    assert (events[150], hit.offset) in transcripts.page(repo, run, start)[1]
    for query in ("tool_end", ".*"):
        assert finding.mentions(repo, query, runs=9, notes=0).runs == {}
