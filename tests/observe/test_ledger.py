import random
from datetime import date, datetime

import pytest

from qq.observe import reading, store
from qq.observe.ledger import Ledger
from qq.observe.summary import summarize
from qq.observe.times import Window
from qq.observe.usage import Usage
from support.observing import line, span, stored

HOUR = 3600


def any_span(chance):
    """Within three days. Some are revisions of one span, and some have a parent on another day."""
    number = chance.randrange(40)
    revised = {reading.REVISION: chance.randrange(1, 10**9)} if number < 5 else {}
    return span(
        number if revised else chance.random(),
        start=number * 2 * HOUR,
        end=number * 2 * HOUR + chance.randrange(100),
        parent=chance.choice([None, "0", "1", "2"]) if number > 2 else None,
        phase=chance.choice(["review", "research"]),
        attributes=Usage(number, 1, cost_usd=0.5).attributes() | revised,
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_growing_store_adds_up_as_if_it_were_read_afresh(inside, in_new_york, seed):
    chance = random.Random(seed)
    repo = stored(inside)
    ledger = Ledger(repo)
    periods = {None: Window(), date(2026, 3, 4): Window(datetime(2026, 3, 4).astimezone())}
    for _ in range(4):
        for first, window in periods.items():
            kept = ledger.summary(first)
            assert kept == summarize(repo, window)
        stored(inside, *(any_span(chance) for _ in range(30)))
    assert kept.spans


def test_a_store_that_was_replaced_or_deleted_is_read_again(inside):
    repo = stored(inside, span("a", name="first"))
    ledger = Ledger(repo)
    assert ledger.summary(None).spans == 1
    store.path(repo).write_bytes(line("b", name="other") + b"torn\n" + line("c", name="other"))
    found = ledger.summary(None)
    assert ([row.name for row in found.recurrence], found.spans, found.skipped) == (["other"], 2, 1)
    store.path(repo).unlink()
    assert ledger.summary(None).spans == 0
