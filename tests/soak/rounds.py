"""One round of the soak: a job, a fault, and the four things that must hold afterwards.

Usage: python -m soak.rounds SEED FOLDER
"""

import random
import sys
from contextlib import ExitStack, suppress
from itertools import product
from pathlib import Path

import psutil

from qq.core import files
from qq.dispatch import scripted
from soak.faults import Missed, dropped_model, forge_500, full_disk, kill, truncated_state
from soak.jobs import Deliver, Dispatch, Install, Reap
from support import World, wait_for

EACH_FAULT_ONCE = [
    (kill, Dispatch), (kill, Deliver), (kill, Reap), (kill, Install), (full_disk, Dispatch),
    (dropped_model, Dispatch), (forge_500, Deliver), (truncated_state, Dispatch),
]  # fmt: skip
CHEAP = list(product([kill, full_disk, truncated_state], [Reap, Install]))
SCHEDULE = [
    *EACH_FAULT_ONCE, *CHEAP, (full_disk, Deliver), (kill, Dispatch), *CHEAP,
    (truncated_state, Deliver), (dropped_model, Deliver), *CHEAP,
]  # fmt: skip


def plan(seed):
    return SCHEDULE[seed % len(SCHEDULE)]


def survivors(root):
    """Whatever still works in the round's folder."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.cwd().startswith(f"{root}/"):
                found.append(process)
    return found


def play(seed, root, moments=None):
    (fault, kind), chance = plan(seed), random.Random(seed)
    try:
        with ExitStack() as stack:
            model = stack.enter_context(scripted.ScriptedModel(scripted.conversation()))
            world = World(root / "world", model)
            stack.callback(world.close)
            job = kind(world, chance, stack)
            job.moments = moments or job.moments
            _judge(job, fault(job, chance))
            _judge(job, finished := job.again())
            assert finished.code == 0, finished
            job.assert_reversible()
    except Missed as missed:
        files.remove_tree(root / "world")
        play(seed, root, missed.args[0])


def _judge(job, done):
    print(f"exit {done.code}: {done.out[-700:]}\n{done.err[-700:]}")
    wait_for(lambda: not survivors(job.world.root), 30)
    job.assert_kept()
    if done.code == 0:
        job.assert_done(done.result)
    elif done.code > 0:
        assert done.result["outcome"] != "succeeded" and done.result["reason"], done


if __name__ == "__main__":
    play(int(sys.argv[1]), Path(sys.argv[2]))
