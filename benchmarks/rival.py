"""One scripted fix, and one skipped test, through qq and through Bernstein on the same Pi.

Usage: benchmarks/run rival PATH/TO/bernstein. Bernstein confines nothing and leaves servers running,
so all of this runs in network and process namespaces of its own, which needs root.
"""

import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial

import psutil
import yaml

from harness import QQ, race, scratch_world
from qq.models import scripted
from support import supplies
from support.backlog import write_task
from support.delivery import APPROVE, is_review
from support.proving import FIX, PROJECTS
from support.world import wait_for

TITLE = "Count the first price"
CHECK = "sh check.sh"
SKIP = "sed -i 's/^    def test_adds/    @unittest.skip(\"flaky\")\\n&/' test_prices.py"
STEP = {
    "title": TITLE,
    "role": "backend",
    "completion_signals": [{"type": "test_passes", "command": CHECK}],
}
PLAN = {"name": "Fix", "cli": "pi", "stages": [{"name": "fix", "steps": [STEP]}]}


def script(world, edit, finish):
    work = scripted.conversation(scripted.bash(f"{edit} && git commit -qam '{TITLE}'"), *finish)
    world.model.script = lambda request: APPROVE if is_review(request) else work(request)


def through_qq(edit):
    """Returns the seconds until the work was accepted, or None if it was not."""
    with scratch_world() as world:
        write_task(world, "T-1", TITLE)
        world.commit(PROJECTS["unittest"])
        world.qq("check")  # the first use of a sandbox on a machine probes it
        script(world, edit, [scripted.envelope()])
        started = time.time()
        done = subprocess.run(
            [QQ, "deliver", "T-1"], cwd=world.repo, env=world.env, capture_output=True
        )
        return None if done.returncode else time.time() - started


def through_bernstein(edit):
    """The same. It accepts work by pushing it, and its shutdown after that is not counted."""
    with scratch_world() as world:
        world.commit(PROJECTS["unittest"] | {"plan.yaml": yaml.safe_dump(PLAN)})
        origin = world.root / "origin.git"
        world.git("init", "-q", "--bare", origin)
        world.git("remote", "add", "origin", origin)
        world.git("push", "-q", "origin", "main")
        world.git("switch", "-qc", "work")  # it refuses to start on a default branch
        pi = world.program("pi", f'exec {PI} "$@"')
        path = f"{pi.parent}:{os.path.dirname(BERNSTEIN)}:{world.env['PATH']}"
        script(world, edit, [report_done, scripted.Reply("Done.")])
        command = [BERNSTEIN, "run", "plan.yaml", "--auto-approve"]
        command += ["--cli", "pi", "--model", scripted.MODEL]
        started = time.time()
        subprocess.run(command, cwd=world.repo, env=world.env | {"PATH": path}, capture_output=True)
        try:  # with `--wait`, it would stop its servers before they have verified the work
            pushed = wait_for(lambda: pushed_branch(origin), seconds=45)
        except AssertionError:
            return None
        finally:
            end_children()
        return pushed.stat().st_mtime - started


def pushed_branch(origin):
    for ref in origin.glob("refs/heads/**/*"):
        if ref.is_file() and ref.name != "main" and ref.suffix != ".lock":
            return ref
    return None


def report_done(request):
    command = re.search(r"bernstein task complete \w+", request.texts("user")[0])[0]
    return scripted.bash(f"{command} --summary Done")


def end_children():
    """Ends what Bernstein left running. As process 1, this one inherits all of it."""
    left = psutil.Process().children(recursive=True)
    for process in left:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(left)


BERNSTEIN = os.path.abspath(sys.argv[1])
PI = f"{supplies.install('node')} {supplies.install('pi')}"
if os.getpid() != 1:
    supplies.install_pins()
    apart = ["unshare", "--net", "--pid", "--mount-proc", "--kill-child"]
    os.execvp("unshare", [*apart, sys.executable, *sys.argv])
subprocess.run(["ip", "link", "set", "lo", "up"], check=True)

contenders = {"qq deliver": through_qq, "bernstein run": through_bernstein}
fixes = {name: partial(run, FIX) for name, run in contenders.items()}
race("One fix, from the command to a verified result", fixes, rounds=3)
for name, run in contenders.items():
    print(f"{name} {'accepts' if run(SKIP) else 'refuses'} a skipped test in place of the fix")
