import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from qq.core.errors import QQError
from qq.core.git.repository import Repository
from qq.observe import store
from qq.observe.merge import Merged, merge
from qq.observe.reading import Reader
from qq.observe.summary import summarize
from support.observing import line, span, stored


@pytest.mark.parametrize("link", ["spans", "spans/shop", "spans/shop/spans.jsonl"])
@pytest.mark.parametrize("checkout", ["own", "linked", "other"])
def test_a_symlink_into_any_worktree_is_refused(inside, link, checkout):
    makers = {"own": lambda: inside.repo, "linked": inside.worktree}
    tree = makers.get(checkout, lambda: inside.new_repo(inside.root / "other"))()
    (inside.state / link).parent.mkdir(parents=True)
    (inside.state / link).symlink_to(tree / "leak")
    with pytest.raises(QQError, match="inside the git worktree"):
        stored(inside, span("a"))
    assert not (tree / "leak").exists()


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda path: path.symlink_to(path)])
def test_anything_but_a_regular_file_is_refused(inside, make, capsys):
    repo = stored(inside)
    store.path(repo).parent.mkdir(parents=True)
    make(store.path(repo))
    with pytest.raises(QQError, match="not a regular file"):
        summarize(repo)
    store.record(repo, span("a"))
    assert "could not record" in capsys.readouterr().err


def test_writers_never_interleave_and_the_store_is_private(inside):
    def write(n):
        return stored(inside, span(n, attributes={"note": str(n) * 100_000}))

    with ThreadPoolExecutor(8) as pool:
        repo, *_ = pool.map(write, range(40))
    assert (summarize(repo).spans, summarize(repo).skipped) == (40, 0)
    assert stat.S_IMODE(store.path(repo).stat().st_mode) == 0o600


def test_a_tail_torn_anywhere_costs_that_record_alone(inside):
    repo, torn = stored(inside), line("torn", name="é")
    for length in range(1, len(torn) - 1, 7):
        inside.write(store.path(repo), line("before") + torn[:length])
        found = summarize(stored(inside, span("after")))
        assert (found.spans, found.skipped) == (2, 1)


def test_bad_lines_are_counted_and_harmless_ones_are_not(inside):
    good = line("a", name="one\u2028line\x85")
    bad = [
        b"[]\n", b"\xff\x00\n", b"{}\n", good.replace(b"one", b"\xff"), good.replace(b"1000.0", b"-1"),
        good.replace(b"1000.0", b'"nan"'), good.replace(b'Z"', b'"'), good.replace(b'n":1', b'n":2'),
        line("b", attributes={"cost.usd": "free"}), b'{"x":' + b"[" * 100_000 + b"\n",
    ]  # fmt: skip
    repo, reader = stored(inside), Reader()
    content = b"\xef\xbb\xbf" + good + b"\n \r\n" + b"".join(bad) + good.replace(b"\n", b"\r\n")
    inside.write(store.path(repo), content)
    assert (summarize(repo).spans, summarize(repo).skipped) == (2, len(bad))
    assert (len(list(reader.spans(repo))), reader.skipped) == (2, len(bad))


def test_repositories_of_one_name_share_only_the_spans_that_name_no_owner(inside):
    ours = stored(inside, span("a"), span("b"))
    theirs = Repository(inside.new_repo(inside.root / "elsewhere" / "shop") / ".git")
    store.append(theirs, [span("c")])
    inside.write(store.path(ours), store.path(theirs).read_bytes() + line("unowned"))
    assert (summarize(ours).spans, summarize(theirs).spans) == (3, 2)


def test_merging_adopts_foreign_spans_once(inside):
    repo, foreign = stored(inside, span("a")), {"repo.id": "on-the-ci-machine"}
    content = line("a", attributes=foreign) + b"torn\n" + line("b", attributes=foreign)
    artifact = inside.write(inside.root / "ci.jsonl", content)
    assert merge(repo, [artifact, artifact]) == Merged(added=1, already_stored=3, skipped=2)
    assert merge(repo, [store.path(repo)]) == Merged(already_stored=2)
    assert summarize(repo).spans == 2


@pytest.mark.parametrize(("name", "cause"), [("gone", "not a file"), ("README.md", "no spans")])
def test_one_wrong_file_stops_a_merge_before_it_starts(inside, name, cause):
    repo, artifact = stored(inside), inside.write(inside.root / "ci.jsonl", line("a"))
    with pytest.raises(QQError, match=cause):
        merge(repo, [artifact, inside.repo / name])
    assert summarize(repo).spans == 0
