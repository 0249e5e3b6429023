import json
import re

from support.pi import operator_pi
from support.tmux import tmux  # noqa: F401


def test_a_staged_command_runs_only_for_the_operator_and_is_read_back(world, tmux):  # noqa: F811
    with operator_pi(world, env=tmux.env()) as pi:

        def read():
            return json.loads(pi.use("operator_stage", read=pane)["text"])

        for wrong in ("touch ran\n", "touch\x1b ran", "touch\0ran"):
            got = pi.use("operator_stage", command=wrong)
            assert got["failed"] and re.search("newline|control", got["text"]), got
        assert pi.use("operator_stage")["failed"] and tmux.panes() == [tmux.pane]
        command = "touch ran; echo $((6 * 7)); exit 3"
        pane = pi.use("operator_stage", command=command, note="--why")["details"]["pane"]
        tmux.wait_for_text(pane, "Enter runs it.")
        assert "--why" in tmux.screen(pane)
        assert read()["state"] == "staged" and not (world.repo / "ran").exists()
        tmux.press(pane, "Enter")
        tmux.wait_for_text(pane, "Exit 3.")
        after = read()
        assert (after["state"], after["exit_code"], after["output"].strip()) == (
            "finished",
            3,
            "42",
        )
        risky = pi.use("operator_stage", command="true", danger="high")
        assert risky["details"]["danger"] == "high"
