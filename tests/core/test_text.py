import random
import unicodedata

import pytest

from qq.core.errors import QQError
from qq.core.text import format_duration, parse_duration, printable


def test_no_control_character_survives_printing():
    chance = random.Random(3)
    for _ in range(500):
        text = "".join(
            chr(chance.choice([27, 91, 109, 0xD800, chance.randrange(256)])) for _ in range(30)
        )
        kinds = {unicodedata.category(char) for char in printable(text) if char not in "\t\n"}
        assert not kinds & {"Cc", "Cs"}


def test_durations_round_trip():
    for seconds in [*range(1, 3600, 7), 3600, 5400]:
        assert parse_duration(format_duration(seconds)) == seconds
    assert parse_duration(" 1H 30m ") == 5400


@pytest.mark.parametrize("text", ["", "45", "0s", "-5m", "5 minutes", "1e9s"])
def test_anything_else_is_not_a_duration(text):
    with pytest.raises(QQError, match="not a duration"):
        parse_duration(text)
