import random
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
    files.save(tmp_path / "record", files.Record(version=files.FORMAT_VERSION + 1))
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
