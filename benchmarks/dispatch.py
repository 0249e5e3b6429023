"""Time to the first model request, file access inside bubblewrap, and qq's own memory."""

import os
import subprocess
import time
from pathlib import Path

from harness import QQ, add_files, race, scratch_world
from qq.core.git import repository
from qq.models import scripted
from qq.sandbox import choice, private_git
from qq.sandbox.base import Command
from qq.sandbox.context import SandboxContext
from support.supplies import PINS
from support.world import commit


def until_first_request(world, argv, cwd=None):
    def run():
        world.model.requests.clear()
        started = time.monotonic()
        subprocess.run(argv, cwd=cwd or world.repo, env=world.env, input=b"Hi", capture_output=True)
        return world.model.requests[0].arrived - started

    return run


def start_up(world, size):
    world.script(scripted.envelope(status="blocked"), scripted.Reply("Done."))
    node = next(PINS.glob("*/pins/node-*/*/bin/node"))
    pi = next(PINS.glob("*/pins/pi-*/*/.bin/pi"))
    side = world.worktree(f"side-{size}")
    writer = [QQ, "dispatch", "implementer", "Hi"]
    contenders = {
        "bare Pi, warm": until_first_request(world, [node, pi, "--mode", "json", "--offline"]),
        "qq dispatch researcher": until_first_request(world, [QQ, "dispatch", "researcher", "Hi"]),
        "qq dispatch implementer, in a worktree": until_first_request(world, writer, side),
        "qq dispatch implementer, new worktree": until_first_request(world, writer),
    }
    race(f"To the first model request, {size:,} files", contenders)


def file_access(world):
    os.environ.update(world.env)
    repo, checkout = repository.locate(world.worktree("timed"))
    time.sleep(1.1)  # git re-reads files as new as its index
    world.git("status", cwd=checkout.tree)
    context = SandboxContext(
        choice.choose("bubblewrap"), repo, checkout.tree, repo.state.root / "work", True
    )
    _, access = private_git.create_private_repos(checkout, context.scratch / "git")
    for command in ("git status", "grep -r no-such-text src"):
        argv = [
            "/bin/bash",
            "-c",
            f"TIMEFORMAT=%R; time for n in 1 2 3 4 5; do {command} >/dev/null; done",
        ]

        def bare(argv=argv):
            return float(subprocess.run(argv, cwd=context.tree, capture_output=True).stderr) / 5

        def confined(argv=argv):
            with context.start(Command(argv, context.tree, {}), access) as child:
                return float(child.communicate()[0]) / 5

        race(f"`{command}`, 10,000 files", {"bare": bare, "in bubblewrap": confined}, rounds=21)


def memory(world):
    def report(_):
        status = Path(f"/proc/{process.pid}/status").read_text()
        peak = int(status.split("VmHWM:")[1].split()[0]) / 1024
        print(f"qq's peak memory, through 100 MB of output, checks and a repair: {peak:.0f} MB")
        return scripted.envelope()

    flood = "head -c 100000000 /dev/zero | tr '\\0' x"
    world.gate(checks=[flood])
    world.script(scripted.bash(flood), commit(), scripted.envelope(commits=["feedface"]), report)
    process = world.start("dispatch", "implementer", "Make noise")
    world.finish(process)


with scratch_world() as world:
    world.env["TMPDIR"] = str(world.root)
    world.configure(sandbox="bubblewrap")
    add_files(world, 100)
    world.gate(checks=["true"])
    start_up(world, 100)
    add_files(world, 10_000)
    start_up(world, 10_000)
    file_access(world)
    memory(world)
