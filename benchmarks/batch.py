"""A batch against the same agent processes run bare, and qq's memory for each running delegate.

Each Task is two Pi processes: an implementer that takes two replies and a reviewer that takes one.
qq also makes the worktree, closes the Task and runs a check. `--large` runs 32 Tasks, and
`--stacks` runs 30 in chains of five, against their critical path: one chain, bare and alone. A bare
chain's steps are all alike, so one is timed and counted five times.
"""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import psutil

from harness import add_files, scratch_world
from qq.models import pi_install, scripted
from support.backlog import write_task
from support.batch import task_of
from support.delivery import APPROVE, is_review
from support.supplies import PINS
from support.world import commit, wait_for

REPLY_SECONDS, JOBS = 5, 8
TASKS = 32 if "--large" in sys.argv else 16
DEPTH = 1
if "--stacks" in sys.argv:
    TASKS, DEPTH = 30, 5


def prepare(world, tasks, reply_seconds=REPLY_SECONDS):
    def script(request):
        implement = scripted.conversation(commit(f"{task_of(request)}.txt"), scripted.envelope())
        reply = APPROVE if is_review(request) else implement(request)
        return replace(reply, delay=reply_seconds)

    world.model.script = script
    world.env["TMPDIR"] = str(world.root)
    for number in range(1, tasks + 1):
        before = [f"T-{number - 1}"] if (number - 1) % DEPTH else []
        write_task(world, f"T-{number}", f"Feature {number}", dependencies=before)
    add_files(world, 100)
    world.gate(checks=["ls T-*.txt"])


def bare(tasks, jobs):
    """Warm Pi with qq's envelope tool, in worktrees that are made before the clock starts."""
    os.environ["XDG_DATA_HOME"] = str(PINS)
    with scratch_world() as world:
        prepare(world, tasks)
        warmed = pi_install.warmed()
        argv = [*pi_install.command()[0], *pi_install.FLAGS, "--extension", warmed / "envelope.mjs"]
        env = world.env | pi_install.environment(world.pi, warmed)

        def agents(tree):
            for start in ("", "# Work order\n\nReview "):
                order = f"{start}T-1: Add a feature".encode()
                subprocess.run(
                    argv, cwd=tree, env=env, input=order, capture_output=True, check=True
                )

        trees = [world.worktree(f"bare-{number}") for number in range(tasks)]
        started = time.perf_counter()
        with ThreadPoolExecutor(jobs) as pool:
            list(pool.map(agents, trees))
        assert len(world.model.requests) == 3 * tasks
        return time.perf_counter() - started


def own_memory(qq):
    """qq and its helpers, by resident size. Agents and the commands they run are left out."""
    total = 0
    for process in (qq, *qq.children(recursive=True)):
        with suppress(psutil.Error):
            if process.name().startswith(("python", "bwrap", "landstrip")):
                total += process.memory_info().rss
    return total / 2**20


def memory(delegates):
    """While that many wait for their first reply."""
    with scratch_world() as world, ThreadPoolExecutor() as pool:
        prepare(world, delegates, reply_seconds=60)
        process = world.start("deliver", "--ready", "--jobs", delegates)
        pool.submit(world.finish, process)
        try:
            wait_for(lambda: len(world.model.requests) == delegates)
            return own_memory(psutil.Process(process.pid))
        finally:
            process.terminate()


def batch(tasks, jobs):
    with scratch_world() as world:
        prepare(world, tasks)
        started = time.perf_counter()
        done = world.qq("deliver", "--ready", "--stack", "--jobs", jobs, "--json")
        assert done.result["reason"] == f"{tasks} succeeded.", done
        assert len(world.model.requests) == 3 * tasks
        return time.perf_counter() - started


print(f"{TASKS} Tasks in chains of {DEPTH}, {JOBS} at a time, {REPLY_SECONDS} s a reply")
baselines = {"bare Pi": DEPTH * bare(TASKS // DEPTH, JOBS)}
if DEPTH > 1:
    baselines["its critical path"] = DEPTH * bare(1, 1)
seconds = batch(TASKS, JOBS)
print(f"  qq deliver --ready {seconds:6.1f} s")
for name, plain in baselines.items():
    print(f"  {name:<18} {plain:6.1f} s   qq takes {seconds / plain:.2f}x that", flush=True)
if DEPTH > 1:
    sys.exit()
alone, together = memory(1), memory(JOBS)
print(f"qq's memory: {alone:.0f} MB with one delegate, {together:.0f} MB with {JOBS}")
print(f"  {(together - alone) / (JOBS - 1):.1f} MB for each further one")
