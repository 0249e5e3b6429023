import random
import sys

import pytest

from qq.cli import output

# Each with the cells that it takes on a terminal.
WIDTHS = {"plain": 5, "返金を処理": 10, "한국어": 6, "🚀": 2, "👩‍💻": 2, "Cafe\u0301": 4}


@pytest.mark.parametrize(("text", "cells"), WIDTHS.items())
def test_width_counts_cells(text, cells):
    assert output.width(text) == cells


def test_wide_text_keeps_columns_aligned(capsys):
    output.table([(text, "|") for text in WIDTHS])
    expected = [text + " " * (12 - cells) + "|" for text, cells in WIDTHS.items()]
    assert capsys.readouterr().out.splitlines() == expected


def test_wide_labels_keep_values_aligned(capsys):
    output.fields([("返金", "one\ntwo"), ("Cafe\u0301s", "three"), ("none", "")])
    assert capsys.readouterr().out == "  返金   one\n         two\n  Cafe\u0301s  three\n"


def test_a_pipe_gets_whole_rows_of_literal_text(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    title = "[bold]:rocket:[/] " + "long " * 100 + "end"
    output.table([("T-1", title), ("T-2", "two\nlines\x1b[2J")])
    assert capsys.readouterr().out == f"T-1  {title}\nT-2  two lines\\x1b[2J\n"


def test_a_terminal_gets_the_last_column_cut_instead_of_wrapped(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "30")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    output.table([("T-1", "返" * 40), ("T-2", "short")])
    assert capsys.readouterr().out == f"T-1  {'返' * 12}…\nT-2  short\n"


def test_fitted_text_is_never_too_wide_and_is_cut_only_when_it_must_be():
    chance = random.Random(13)
    for _ in range(500):
        words = chance.choices(list(WIDTHS), k=chance.randrange(6))
        text = "".join(words)
        cells = chance.randrange(30)
        fitted = output.fit(text, cells)
        assert output.width(fitted) <= cells
        assert text.startswith(fitted.removesuffix("…"))
        assert (fitted == text) == (sum(map(WIDTHS.get, words)) <= cells)
