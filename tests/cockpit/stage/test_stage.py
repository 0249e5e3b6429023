# ruff: noqa: F811
import os
import random
import unicodedata

import pytest

from qq.cockpit.stage import staging
from qq.core.errors import QQError
from support.tmux import (
    desk,  # noqa: F401
    tmux,  # noqa: F401
)
from support.world import sleeper, survivors, wait_for

ASKS = "Enter runs it."


def staged(desk, command, **options):
    pane = staging.stage(command, **options)
    desk.wait_for_text(pane, ASKS)
    return pane


def reaches(pane, state):
    wait_for(lambda: staging.read(pane).state == state)
    return staging.read(pane)


def test_a_command_waits_on_the_right_until_the_operator_runs_it(world, tmux):
    command = 'touch ran; echo "it\'s #{pane_id} é"; echo oops >&2; exit 3;'
    done = world.qq("stage", "--note", "Needs\nyou", "--json", "--", command, env=tmux.env())
    pane = done.result["pane"]
    tmux.wait_for_text(pane, ASKS)

    def read(*flags):
        return world.qq("stage", "--read", pane, *flags, env=tmux.env())

    assert command in tmux.screen(pane) and "Needs you" in tmux.screen(pane)
    assert int(tmux.show(pane, "pane_left")) > 0 and tmux.show(tmux.pane, "pane_active") == "1"
    assert read("--json").result["state"] == "staged" and not (world.repo / "ran").exists()
    tmux.press(pane, "Enter")
    tmux.wait_for_text(pane, "Exit 3.")
    tmux.press(pane, "Enter")
    wait_for(lambda: pane not in tmux.panes())
    result = read("--json").result
    assert (result["state"], result["exit_code"]) == ("finished", 3)
    assert result["output"] == "it's #{pane_id} é\noops"
    assert (world.repo / "ran").exists() and "Exit 3." in read().out


def test_several_words_stay_the_arguments_they_were(world, tmux):
    done = world.qq("stage", "--json", "--", "echo", "a b", "$(id)", "-n", env=tmux.env())
    assert done.result["command"] == "echo 'a b' '$(id)' -n"


@pytest.mark.parametrize(("answer", "state"), [("yes", "finished"), ("", "abandoned")])
def test_high_danger_asks_once_more(desk, answer, state):
    pane = staged(desk, "touch ran", danger="high")
    desk.press(pane, "Enter")
    desk.wait_for_text(pane, "Type yes")
    assert staging.read(pane).state == "staged"
    desk.type(pane, answer)
    reaches(pane, state)
    assert (desk.world.repo / "ran").exists() == (state == "finished")


@pytest.mark.parametrize("filler", [" " * 1900, "語" * 450], ids=["blank", "wide"])
def test_a_command_whose_start_is_out_of_sight_asks_once_more(desk, filler):
    desk("resize-window", "-t", "work:", "-x", "80", "-y", "24")
    pane = staged(desk, f"touch ran; : {filler}; echo hello")
    assert "touch" not in desk("capture-pane", "-p", "-t", pane)
    desk.press(pane, "Enter")
    desk.wait_for_text(pane, "Scroll up")
    desk.press(pane, "Enter")
    reaches(pane, "abandoned")
    assert not (desk.world.repo / "ran").exists()


def test_an_enter_for_a_synchronized_neighbour_does_not_run_it(desk):
    desk("set-option", "-w", "-t", desk.pane, "synchronize-panes", "on")
    pane = staged(desk, "touch ran")
    desk.press(desk.pane, "Enter")
    desk.type(pane, "no")
    wait_for(lambda: staging.read(pane).state in ("abandoned", "finished"))
    assert not (desk.world.repo / "ran").exists()


def test_enter_closes_the_pane_after_a_command_that_left_it_raw(desk):
    pane = staged(desk, "stty raw -echo")
    desk.press(pane, "Enter")
    desk.wait_for_text(pane, "Enter closes")
    desk.press(pane, "Enter")
    wait_for(lambda: pane not in desk.panes())


@pytest.mark.parametrize("keys", [["C-c"], ["C-d"], ["no", "Enter"], None])
def test_declining_or_closing_the_pane_abandons_it(desk, keys):
    pane = staged(desk, "touch ran")
    desk.press(pane, *keys) if keys else desk("kill-pane", "-t", pane)
    assert reaches(pane, "abandoned").exit_code is None
    assert not (desk.world.repo / "ran").exists()


def test_a_running_command_has_the_terminal_and_can_be_read_and_interrupted(desk):
    pane = staged(desk, f"printf 'Name? '; read name </dev/tty; echo hello $name; {sleeper()}")
    desk.press(pane, "Enter")
    wait_for(lambda: staging.read(pane).output == "Name?")
    desk.type(pane, "op")
    wait_for(lambda: "hello op" in staging.read(pane).output)
    assert staging.read(pane).state == "running"
    desk.press(pane, "C-c")
    assert reaches(pane, "finished").exit_code == 130


def test_a_command_whose_pane_was_closed_is_not_reported_as_never_run(desk):
    pane = staged(desk, command := sleeper())
    desk.press(pane, "Enter")
    wait_for(lambda: survivors(command))
    desk("kill-pane", "-t", pane)
    assert reaches(pane, "finished").exit_code is None
    wait_for(lambda: not survivors(command))


def test_long_output_keeps_its_end(desk):
    pane = staged(desk, "seq 50000")
    desk.press(pane, "Enter")
    assert reaches(pane, "finished").output.endswith("49999\n50000")


def test_it_runs_in_the_callers_folder_whatever_its_name(desk, monkeypatch):
    folder = desk.world.root / "a #(touch x) ##[b] $c; caf\udce9"
    folder.mkdir()
    monkeypatch.chdir(folder)
    pane = staged(desk, "touch ran")
    desk.press(pane, "Enter")
    assert reaches(pane, "finished").exit_code == 0 and (folder / "ran").exists()


def test_a_program_that_a_delegate_could_have_written_is_not_on_its_path(desk, monkeypatch):
    planted = desk.world.write(desk.world.worktree() / "bin" / "date", "#!/bin/sh\necho planted")
    planted.chmod(0o755)
    monkeypatch.setenv("PATH", f"{planted.parent}:{os.environ['PATH']}")
    pane = staged(desk, "date +real")
    desk.press(pane, "Enter")
    assert reaches(pane, "finished").output == "real"


def test_newlines_and_control_characters_are_refused_wherever_they_stand(desk):
    hidden = [chr(n) for n in range(0x2100) if unicodedata.category(chr(n)) in ("Cc", "Cf", "Zl")]
    chance = random.Random(1)
    for character in [*hidden, os.fsdecode(b"\xff")]:
        at = chance.randrange(8)
        with pytest.raises(QQError, match=r"newline|control character"):
            staging.stage("echo hi"[:at] + character + "echo hi"[at:])
    assert desk.panes() == [desk.pane]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [([], "no command"), (["x" * 2001], "over 2,000"), (["--read", "%9"], "Nothing was staged"),
     (["--read", "%0", "ls"], "not both")],
)  # fmt: skip
def test_bad_input_is_refused(world, tmux, arguments, said):
    done = world.qq("stage", "--json", *arguments, env=tmux.env())
    assert done.code == 2 and said in done.result["reason"]


def test_outside_a_terminal_it_says_what_is_needed(inside):
    with pytest.raises(QQError, match="inside herdr or tmux"):
        staging.stage("true")
