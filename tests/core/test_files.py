import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from qq.core import files
from qq.core.errors import QQError


def test_concurrent_appends_stay_whole_and_a_torn_tail_spoils_only_itself(tmp_path):
    chance, path = random.Random(2), tmp_path / "log"
    path.write_bytes(b"torn")
    lines = [bytes([65 + n % 26]) * chance.randrange(1, 200_000) for n in range(100)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda line: files.append_lines(path, line + b"\n"), lines))
    assert sorted(path.read_bytes().splitlines()) == sorted([b"torn", *lines])


def test_a_record_from_a_newer_qq_is_refused(tmp_path):
    files.save(tmp_path / "record", files.Record(version=files.Record.FORMAT + 1))
    with pytest.raises(QQError, match="newer qq"):
        files.load(tmp_path / "record", files.Record)


def test_a_held_lock_refuses_and_a_released_one_does_not(tmp_path):
    with files.lock(tmp_path / "lock"):
        assert files.is_locked(tmp_path / "lock")
        with pytest.raises(QQError, match="busy"), files.lock(tmp_path / "lock", "busy"):
            pass
    assert not files.is_locked(tmp_path / "lock")


class Note(files.Record):
    text: str = ""


def test_a_record_cut_anywhere_is_read_from_its_spare_but_an_edit_is_not_overruled(tmp_path):
    files.save(path := tmp_path / "note.json", Note("kept"), spare=True)
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        assert files.load(path, Note).text == "kept"
    path.write_text('{"text": "edited"}')
    assert files.load(path, Note).text == "edited"
    path.write_text('{"text": edited}\n')
    with pytest.raises(QQError, match=r"/note\.json is damaged"):
        files.load(path, Note)


def test_the_next_write_clears_a_killed_ones_draft(tmp_path):
    dies = "import os, sys, pathlib; from qq.core import files; os.replace = lambda *_: os._exit(9)"
    write = "files.write_atomic(pathlib.Path(sys.argv[1]), 'new')"
    subprocess.run([sys.executable, "-c", f"{dies}; {write}", tmp_path / "file"])
    assert len(os.listdir(tmp_path)) == 1 and not (tmp_path / "file").exists()
    files.write_atomic(tmp_path / "file", "new")
    assert os.listdir(tmp_path) == ["file"]


def test_writers_at_once_never_share_a_draft(tmp_path):
    def write(letter):
        files.write_atomic(tmp_path / "file", letter * 100_000)
        content = (tmp_path / "file").read_text()
        assert content == content[0] * 100_000

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, "abcdefgh" * 5))
    assert os.listdir(tmp_path) == ["file"]


def test_an_operators_file_is_replaced_only_once_the_new_one_is_on_disk(inside, monkeypatch):
    own, seen = inside.write(inside.home / ".bashrc", "old"), []
    monkeypatch.setattr(os, "fsync", lambda _: seen.append(own.read_text()))
    for path in (inside.state / "record", inside.state / "record", own):
        files.write_atomic(path, "new")
    assert seen == ["old", "new"]  # the draft, then its folder


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_loosely_read_text_is_the_same_however_it_was_saved(encoding, line_end):
    content = f"café{line_end}==1.0{line_end}".encode(encoding)
    assert files.decode_loosely(content) == "café\n==1.0\n"
