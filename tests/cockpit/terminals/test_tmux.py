# ruff: noqa: F811
import json
import random
import sys

import pytest

from qq.cockpit import terminals
from support.tmux import (
    desk,  # noqa: F401
    tmux,  # noqa: F401
)
from support.world import wait_for

PIECES = [";", "\\;", "\\", "#{pid}", "#(touch x)", "##[", "$HOME", "'", '"', " ", "\n", "\t", "é", "-t", "~", "{", "%1"]  # fmt: skip


def test_any_argument_and_folder_reaches_the_program_as_it_was(desk):
    chance, terminal, root = random.Random(7), terminals.connect(), desk.world.root
    dump = "import json,os,sys; open('d','w').write(json.dumps(sys.argv[1:])); os.rename('d','argv'); input()"
    for number in range(6):
        words = ["".join(chance.choices(PIECES, k=chance.randrange(4))) for _ in range(30)]
        folder = root / f"{number}{''.join(chance.choices(PIECES, k=8))}"
        folder.mkdir()
        id = terminal.open_tab("work", "tab", folder, [sys.executable, "-ISc", dump, *words, ";"])
        wait_for((folder / "argv").exists)
        assert json.loads((folder / "argv").read_text()) == [*words, ";"]
        pane = next(pane for pane in terminal.panes() if pane.id == id)
        assert (pane.folder, pane.name, pane.focused) == (str(folder), "tab", False)


def test_a_grouped_session_and_a_dead_pane_add_no_panes(desk):
    desk("set-option", "-g", "remain-on-exit", "on")
    dead = desk.window("true")
    wait_for(lambda: desk.show(dead, "pane_dead") == "1")
    desk("new-session", "-d", "-t", "work")
    assert [(p.id, p.focused) for p in terminals.connect().panes()] == [(desk.pane, True)]


def test_a_space_outlives_a_server_that_ends_unattached_sessions(desk):
    desk("set-option", "-t", "work", "destroy-unattached", "off")
    desk("set-option", "-g", "destroy-unattached", "on")
    terminal = terminals.connect()
    space = terminal.open_space("wor", desk.world.repo, "id")
    assert [(p.space == space, p.home) for p in terminal.panes()] == [(False, ""), (True, "id")]


def test_submitting_presses_no_enter_in_a_synchronized_neighbour(desk):
    pane = desk("split-window", "-d", "-t", desk.pane, "-PF", "#{pane_id}")
    desk.press(desk.pane, "-l", "echo half")
    desk("set-option", "-w", "-t", pane, "synchronize-panes", "on")
    terminals.connect().submit(pane, "echo $((6 * 7))")
    desk.wait_for_text(pane, "42")
    desk.type(desk.pane, "-$((1 + 1))")
    desk.wait_for_text(desk.pane, "-2")
    assert "half-2" in desk.screen(desk.pane)


def test_with_no_server_there_are_no_panes(desk, monkeypatch):
    monkeypatch.setenv("TMUX", f"{desk.folder / 'none'},1,0")
    assert terminals.connect().panes() == []


def test_a_notice_is_shown_as_text(desk):
    desk.attach()
    terminals.connect().notify("-100%d #{pid} #(touch x)")
    assert "-100%d #{pid} #(touch x)" in desk("show-messages")


@pytest.mark.parametrize(("term", "inner"), [("tmux-256color", "tmux"), ("xterm", "herdr")])
def test_of_two_nested_terminals_the_inner_is_used(desk, monkeypatch, term, inner):
    monkeypatch.setenv("HERDR_SOCKET_PATH", str(desk.folder / "herdr.sock"))
    monkeypatch.setenv("TERM", term)
    assert terminals.connect().name == inner
