"""`qq search`, and the index that it keeps up to date."""

import random
import shutil
import unicodedata

import pytest

from qq.core import files
from qq.dispatch import runs
from qq.dispatch.envelope import Envelope, Finding
from qq.dispatch.events import Event
from qq.knowledge import words
from qq.search import cache, finding
from support.backlog import write_task
from support.studio import add_events, alive, repository, store_run
from support.supplies import embedding_model


@pytest.fixture
def repo(inside, monkeypatch):
    monkeypatch.setattr(cache, "_JUST_NOW", 0)  # so that what has not changed is not read again
    return repository(inside.repo)


def found(repo, query):
    return [(hit.kind, hit.match) for hit in finding.search(repo, query, limit=10)]


@pytest.mark.parametrize(
    ("text", "query", "match"),
    [
        ("\x1b[31mFAIL\x1b[0mED tests/a.py", "failed", "FAILED"),
        ('he said "no such\n   table" twice', '"no such table"', "no such\n   table"),
        ("a.c: \x1b[01;31m\x1b[Kerror\x1b[m\x1b[K: no", "error", "error"),
        ("10%\rcopied", "copied", "copied"),
        ("in İstanbul, then", "istanbul", "İstanbul"),
        ("in istanbul, then", "İSTANBUL", "istanbul"),
        ("die Größe zählt", "GRÖSSE", "Größe"),
        ("a cafe\u0301 here", "café", "cafe\u0301"),
        ("東京都の天気は晴れです", "天気", "天気"),
        ("ラーメンが好きです", "ラーメン", "ラーメン"),
        ("ภาษาไทยไม่มีช่องว่าง", "ไม่มี", "ไม่มี"),
        ("데이터베이스를 연결", "데이터베이스", "데이터베이스를"),
        ("it was rounding refunds", "rounded", "rounding"),
        ("call parse_duration() here", "parse_dur", "parse_duration"),
        ("x " * 4000 + "needle" + " y" * 4000, "needle", "needle"),
        ("this AND that NEAR title:x", "AND NEAR( title:x", "AND"),
    ],
)
def test_what_a_transcript_shows_is_found_and_marked(repo, text, query, match):
    store_run(repo, events=[Event("tool_end", text=text)])
    assert found(repo, query) == [("transcript", match)]


def test_characters_in_another_order_and_the_keys_of_an_envelope_are_not_found(repo):
    said = Event("envelope", data={"summary": "Done", "findings": [{"title": "気天"}]})
    store_run(repo, events=[said])
    assert found(repo, "summary") == found(repo, "天気") == []


def test_each_kind_is_found_with_its_place_and_every_word_beats_some(inside, repo):
    write_task(inside, "T-1", "Round refunds", description="Half to even, as on invoices.")
    decision = "\ufeff---\r\nTitle: Refunds round per line\r\n---\r\nAs on invoices.\r\n"
    inside.commit({"backlog/decisions/decision-1 - x.md": decision})
    inside.write("backlog/docs/solutions/doc-1 - Slow.md", "No front matter. Refunds were slow.")
    objection = Envelope("complete", "No.", findings=[Finding("blocking", "Refunds differ from invoices")])  # fmt: skip
    review = store_run(repo, envelope=objection)
    files.write_atomic(repo.state.run(review.run_id).order, "Review\nthe second line")
    hits = inside.qq("search", "refund", "invoice", "--json").result["hits"]
    assert {hit["kind"] for hit in hits[:3]} == {"task", "decision", "finding"}
    assert hits[3] == {
        "kind": "solution", "title": "doc-1 - Slow", "place": "backlog/docs/solutions/doc-1 - Slow.md",
        "passage": "No front matter. Refunds were slow.",
    }  # fmt: skip
    assert f"qq runs show {review.run_id}" in inside.qq("search", '"second line"').out
    assert "limit" in inside.qq("search", "x" * 1001).err


def test_the_latest_runs_that_have_a_word_are_the_same_however_many_are_asked_for(repo):
    ids = []
    for days in range(9, 0, -1):  # the older a summary, the better it matches
        said = Envelope("complete", "refund " * days if days % 3 else "Done.")
        events = [Event("tool_end", text=f"refund {n}") for n in range(0 if days % 3 else 5)]
        ids.insert(0, store_run(repo, days=days, envelope=said, events=events).run_id)
    for most in (2, 4, 9):
        latest = finding.mentions(repo, "refund", runs=most, notes=0).runs
        assert list(latest) == ids[:most]
    assert [place.text for place in latest[ids[2]]] == ["refund 0", "refund 1", "refund 2"]


def test_it_follows_every_change_and_outlives_its_own_file(inside, repo):
    with alive(repo, run := store_run(repo, "running", events=[Event("step", text="first")])):
        assert found(repo, "first") and not found(repo, "second")
        add_events(repo, run, Event("step", text="second"))
        assert len(finding.mentions(repo, "first", runs=9, notes=0).runs[run.run_id]) == 1
        assert found(repo, "second")
    run.progress.envelope = Envelope("complete", "third")
    runs.save(repo, run)
    page = inside.write("backlog/docs/doc-1 - x.md", "fourth")
    assert found(repo, "third") and found(repo, "fourth")
    add_events(repo, run, Event("step", text="resumed"))
    runs.save(repo, run)
    assert found(repo, "resumed")
    page.with_name("link.md").symlink_to(inside.write(inside.home / "notes", "private"))
    assert not found(repo, "private")
    page.write_text("the fifth")
    assert found(repo, "fifth") and not found(repo, "fourth")
    assert cache.path_for(repo).stat().st_mode & 0o077 == 0
    cache.path_for(repo).write_text("not a database " * 100)
    assert found(repo, "second")
    page.unlink()
    shutil.rmtree(repo.state.run(run.run_id).root)
    assert not any(found(repo, word) for word in ("first", "third", "fifth"))


@pytest.mark.parametrize("seed", range(5))
def test_any_query_stays_text_and_any_word_of_a_text_is_found_in_it(seed):
    chance = random.Random(seed)
    alphabet = [*"\"'*^:()[]{}-+,. \n\0\\%_aİ\u0131ßéǆﬁ天がไ้한٣😀\u0301\u200d", " OR ", " NOT "]
    for _ in range(60):
        text = "".join(chance.choices(alphabet, k=30))
        query = "".join(chance.choices(alphabet, k=8))
        for start, end in finding.matches([text], query)[0]:
            assert words.fold(text[start:end]).strip()
        word = unicodedata.normalize("NFD", chance.choice(text.split() or [""]).replace('"', " "))
        assert bool(finding.matches([text], word)[0]) == bool(words.fold(word).strip())


def test_meaning_finds_what_shares_no_word(inside):
    inside.write("backlog/docs/solutions/a.md", "Customers were billed twice when a payment was retried.")  # fmt: skip
    inside.write("backlog/docs/solutions/b.md", "The stylesheet is cached for a year.")
    ask = ("search", "duplicate charges", "--json")
    assert inside.qq(*ask).result["hits"] == []
    hits = inside.qq(*ask, "--meaning", env={"QQ_SEARCH_MODEL": embedding_model()}).result["hits"]
    assert hits[0]["place"].endswith("a.md")
    assert "must be a folder" in inside.qq(*ask, "--meaning", env={"QQ_SEARCH_MODEL": "/none"}).err
