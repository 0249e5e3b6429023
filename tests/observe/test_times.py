from datetime import timedelta

import pytest

from qq.core.errors import QQError
from qq.observe.spans import now
from qq.observe.times import parse_time, parse_window


@pytest.mark.parametrize(
    ("text", "utc"),
    [
        ("2026-07-01t12:00:00.5z", "2026-07-01T12:00:00.500000"),
        ("2026-11-01T01:30:00-05:00", "2026-11-01T06:30:00"),
        ("2026-07-01 12:00", "2026-07-01T16:00:00"),
        ("2026-01-01", "2026-01-01T05:00:00"),
    ],
)
def test_a_time_with_no_zone_is_local(in_new_york, text, utc):
    assert parse_time(text).isoformat() == f"{utc}+00:00"


@pytest.mark.parametrize("text", ["2026-11-01T01:30:00", "2026-03-08T02:30:00"])
def test_a_local_time_that_the_clock_repeats_or_skips_is_refused(in_new_york, text):
    with pytest.raises(QQError, match="ambiguous"):
        parse_time(text)


@pytest.mark.parametrize("text", ["", "7", "yesterday", "2026-13-01", "999999999w", "-1d", "days"])
def test_what_is_not_a_time_is_refused(text):
    with pytest.raises(QQError, match="is not a time"):
        parse_time(text)


def test_a_duration_means_that_long_ago():
    assert now() <= parse_time("7d") + timedelta(days=7) <= now()
    with pytest.raises(QQError, match="before --since"):
        parse_window("1d", "7d")
