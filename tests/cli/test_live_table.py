# ruff: noqa: F811
import shlex
import sys

from support.tmux import tmux  # noqa: F401
from support.world import wait_for

DRAW = """
import os, time
from qq.cli import live_table
rows = [("返金-1", "running", "返" * 150), ("T-2", "queued", "[bold]:rocket:[/] \\x1b[2J")]
with live_table.shown(("TASK", "STATE", "NOW"), lambda room: rows, lambda: "2 left."):
    while not os.path.exists("stop"):
        time.sleep(0.05)
print("Over.")
"""


def test_wide_rows_align_never_wrap_and_are_erased_at_the_end(world, tmux):
    script = world.write(world.root / "draw.py", DRAW)
    tmux.type(tmux.pane, shlex.join([sys.executable, str(script)]))
    tmux.wait_for_text(tmux.pane, "2 left.")

    def rows():
        return [line.rstrip() for line in tmux.screen(tmux.pane).splitlines() if line.strip()]

    expected = [
        "TASK    STATE    NOW",
        f"返金-1  running  {'返' * 91}…",
        "T-2     queued   [bold]:rocket:[/] \\x1b[2J",
        "2 left.",
    ]
    wait_for(lambda: rows()[-4:] == expected, 20)
    world.write("stop", "")
    tmux.wait_for_text(tmux.pane, "Over.")
    assert not set(expected) & set(rows())
