"""One round of the soak: a job, a fault, and the four things that must hold afterwards.

Usage: python -m soak.rounds SEED FOLDER
"""

import random
import re
import sys
from contextlib import ExitStack, suppress
from itertools import product
from pathlib import Path

import psutil

from qq.core import files
from qq.models import scripted
from soak import faults
from soak.jobs import Deliver, Dispatch, Download, Install, Reap, Stack, Watch
from support.world import World, wait_for

# All that CI runs.
SHORT = [
    (faults.kill, Dispatch), (faults.kill_writing_git, Deliver), (faults.kill, Reap),
    (faults.kill, Install), (faults.full_disk, Dispatch), (faults.dropped_model, Dispatch),
    (faults.forge_500, Deliver), (faults.truncated_state, Reap), (faults.kill_download, Download),
]  # fmt: skip
ANYWHERE = [faults.kill, faults.full_disk, faults.truncated_state]
CHILDREN = [faults.kill_git, faults.kill_writing_git, faults.kill_program, faults.kill_everything]
SCHEDULE = [
    *SHORT,
    *product([*ANYWHERE, *CHILDREN, faults.dropped_model], [Dispatch, Deliver]),
    *product([faults.kill_writing_git, faults.kill_program], [Dispatch]),
    *product([faults.forge_500, faults.kill_backlog], [Deliver]),
    *product(ANYWHERE, [Reap, Install]),
    *product([faults.kill_git, faults.kill_writing_git, faults.kill_everything], [Reap]),
    *product([faults.dropped_download, faults.kill_program, faults.kill_everything], [Download]),
    *product([*ANYWHERE, *CHILDREN, faults.forge_500], [Stack, Watch]),
]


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


def play(seed, root):
    (fault, kind), chance = plan(seed), random.Random(seed)
    moments = kind.moments
    while True:
        with ExitStack() as stack:
            model = stack.enter_context(scripted.ScriptedModel(scripted.conversation()))
            world = World(root / "world", model)
            stack.callback(world.close)
            job = kind(world, chance, stack)
            job.moments, job.git_may_die = moments, fault in (*CHILDREN, faults.truncated_state)
            try:
                _judge(job, fault(job, chance))
            except faults.Missed as missed:
                [moments] = missed.args
            else:
                _finish(job)
                return
        files.remove_tree(root / "world")


def _finish(job):
    done = job.past_locks(lambda: _judge(job, job.again()))
    assert done.code == 0, done
    job.assert_reversible()
    own = [path for path in job.world.root.rglob(".*") if job.world.state not in path.parents]
    assert not [path for path in own if re.search(r"\.(qq-draft|[0-9a-f]{8})$", path.name)]
    job.world.git("fsck", "--connectivity-only")
    assert "locked" not in job.world.git("worktree", "list", "--porcelain").split()


def _judge(job, done):
    print(f"exit {done.code}: {done.out[-700:]}\n{done.err[-700:]}")
    wait_for(lambda: not survivors(job.world.root), 30)
    job.assert_kept()
    if done.code == 0:
        job.assert_done(done.result)
    elif done.code > 0:
        assert done.result["outcome"] != "succeeded" and done.result["reason"], done
    return done


if __name__ == "__main__":
    play(int(sys.argv[1]), Path(sys.argv[2]))
