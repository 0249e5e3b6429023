"""One round of the soak: a job, a fault, and what must hold afterwards.

Usage: python -m soak.rounds SEED FOLDER COUNTS
"""

import json
import random
import re
import sys
from contextlib import ExitStack, suppress
from itertools import cycle, islice
from pathlib import Path

import psutil

from qq.core import files
from qq.models import scripted
from soak import faults
from soak.gate_jobs import Check, Prove
from soak.jobs import Deliver, Dispatch, Download, Install, Reap, Stack, Watch
from soak.record_jobs import Search, Upgrade
from support.world import KEY, World, wait_for

MOST_MISSES = 20
# All that CI runs.
SHORT = [
    (faults.kill, Dispatch), (faults.kill_writing_git, Deliver), (faults.kill, Reap),
    (faults.kill, Install), (faults.full_disk, Dispatch), (faults.dropped_model, Dispatch),
    (faults.forge_500, Deliver), (faults.truncated_state, Reap), (faults.kill_download, Download),
    (faults.kill, Check), (faults.kill_in_sqlite, Search),
]  # fmt: skip
ANYWHERE = [faults.kill, faults.full_disk, faults.truncated_state]
GITS = [faults.kill_git, faults.kill_writing_git]
PROGRAMS = [faults.kill_program, faults.kill_everything]
CHILDREN = [*GITS, *PROGRAMS]
PROVIDER = [faults.dropped_model, faults.refusing_model]
# Each job's rounds in 500, which are fewer for a costly one, and the faults that take turns in it.
SHARES = {
    Dispatch: (99, [*ANYWHERE, *CHILDREN, *PROVIDER]),
    Deliver: (77, [*ANYWHERE, *CHILDREN, *PROVIDER, faults.forge_500, faults.kill_backlog]),
    Stack: (16, [*ANYWHERE, *CHILDREN, faults.forge_500]),
    Watch: (16, [*ANYWHERE, *CHILDREN, faults.forge_500]),
    Prove: (56, [*ANYWHERE, *CHILDREN]),
    Upgrade: (16, [*ANYWHERE, *CHILDREN, faults.forge_500]),
    Check: (63, [*ANYWHERE, faults.kill_git, *PROGRAMS, faults.truncated_cache]),
    Search: (
        40,
        [faults.kill_in_sqlite, faults.kill_git, faults.full_disk, faults.truncated_cache],
    ),
    Reap: (54, [*ANYWHERE, *GITS, faults.kill_everything]),
    Install: (28, ANYWHERE),
    Download: (24, [faults.dropped_download, faults.kill_download, *PROGRAMS]),
}


def _schedule():
    """Shuffled, so that any stretch of it is a fair sample and the workers end together."""
    dealt = []
    for job, (share, its_faults) in SHARES.items():
        dealt += [(fault, job) for fault in islice(cycle(its_faults), share)]
    random.Random(0).shuffle(dealt)
    return [*SHORT, *dealt]


SCHEDULE = _schedule()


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


def play(seed, root, counts):
    """`counts` is a folder in which all rounds share how many moments each job has.

    They are counted on today's code, so that the faults reach a command's very end.
    """
    fault, kind = plan(seed)
    misses = 0
    while True:
        assert misses < MOST_MISSES, "the fault never strikes"
        chance = random.Random(f"{seed} {misses}")
        with ExitStack() as stack:
            model = stack.enter_context(scripted.ScriptedModel(scripted.conversation()))
            world = World(root / "world", model)
            stack.callback(world.close)
            job = kind(world, chance, stack)
            counted = counts / f"{kind.__name__}-{job.variant}.json"
            job.moments = json.loads(counted.read_text()) if counted.exists() else None
            job.git_may_die = fault in (*CHILDREN, faults.truncated_state)
            try:
                _judge(job, fault(job, chance))
            except faults.Uncounted:
                assert _judge(job, world.finish(job.start())).code == 0
                files.write_atomic(counted, (world.root / "moments").read_text())
            except faults.Missed:
                misses += 1
            else:
                _finish(job)
                return
        files.remove_tree(root / "world")


def _finish(job):
    done = job.past_locks(lambda: _judge(job, job.again()))
    assert done.code == 0, done
    job.assert_reversible()
    job.assert_secret()
    own = [path for path in job.world.root.rglob(".*") if job.world.state not in path.parents]
    assert not [path for path in own if re.search(r"\.(qq-draft|[0-9a-f]{8})$", path.name)]
    job.world.git("fsck", "--connectivity-only")
    assert "locked" not in job.world.git("worktree", "list", "--porcelain").split()


def _judge(job, done):
    print(f"exit {done.code}: {done.out[-700:]}\n{done.err[-700:]}")
    wait_for(lambda: not survivors(job.world.root), 30)
    assert KEY not in done.out + done.err
    job.assert_kept()
    if done.code == 0:
        job.assert_done(done.result)
    elif done.code > 0:
        assert done.result["outcome"] != "succeeded" and done.result["reason"], done
    return done


if __name__ == "__main__":
    play(int(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3]))
