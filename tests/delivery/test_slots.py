import random

import pytest

from qq.core.errors import QQError
from qq.core.stop import Stop
from qq.delivery.slots import Slot


@pytest.fixture(autouse=True)
def state(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))


def gets(slot):
    def give_up():
        raise QQError("It would wait.")

    try:
        slot.take(Stop(), give_up)
    except QQError:
        return False
    return True


def test_the_smallest_limit_holds_for_everyone():
    rng, held = random.Random(7), {}
    for _ in range(300):
        if held and rng.random() < 0.4:
            (slot := rng.choice(list(held))).release()
            del held[slot]
        slot = Slot(jobs := rng.choice([None, 1, 3, 3, 5, 8]))
        room = all(len(held) < limit for limit in (jobs, *held.values()) if limit)
        assert gets(slot) == room
        if room:
            held[slot] = jobs


def test_a_freed_slot_goes_to_whoever_has_waited_longest():
    first, second = Slot(1), Slot(1)
    assert gets(first)

    def meanwhile():
        first.release()
        assert not gets(first)

    second.take(Stop(30), meanwhile)


def test_a_killed_qq_holds_no_slot(tmp_path):
    (tmp_path / "qq/jobs").mkdir(parents=True)
    (tmp_path / "qq/jobs/1-1").touch()
    assert gets(Slot(1))
