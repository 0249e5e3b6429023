from contextlib import suppress

import psutil
import pytest

from qq.models.scripted import bash
from support.world import commit, sleeper, survivors, wait_for


@pytest.mark.parametrize("depth", [1, 2, 3], ids=["supervisor", "its twin", "landstrip"])
def test_nothing_survives_the_killing_of_a_process_that_guards_it(world, depth):
    world.configure(sandbox="landstrip")
    sleep = sleeper()
    world.script(commit(), bash(f"(setsid {sleep} >/dev/null 2>&1 &); {sleep}"))
    qq = world.start("dispatch", "implementer", "Work", "--json")
    wait_for(lambda: len(survivors(sleep)) == 2)
    line = survivors(sleep)[0].parents()[::-1]
    tree = line[[process.pid for process in line].index(qq.pid) :]
    started = tree[depth].children(recursive=True)
    tree[depth].kill()
    try:
        wait_for(lambda: not survivors(sleep), 20)
    finally:
        for process in started:
            with suppress(psutil.Error):
                process.kill()
    result = world.finish(qq).result
    assert result["outcome"] == "failed"
    assert world.git("show", f"{result['branch']}:feature.txt") == "done"
