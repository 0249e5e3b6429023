"""The CPU that a batch, a status and an idle watch take, by the number of open Changes.

One Change is delivered, and the others are copies of its record on branches of their own. All are
ready, and every fourth edits the same line of one file.
"""

import os
import time
from contextlib import chdir

import psutil

from harness import scratch_world
from qq import tasks
from qq.core.git import repository
from qq.delivery import orders
from support.batch import prepare

SIZES = (50, 100, 200)
IDLE_SECONDS = 20


def copy_change(world, delivered, numbers):
    record = next(world.state.glob("repos/*/changes/t-1/change.json"))
    stream = ""
    for n in numbers:
        edits = [f"T-{n}.txt", "CHANGELOG.md"] if n % 4 == 0 else [f"T-{n}.txt"]
        stream += f"commit refs/heads/qq/t-{n}-feature-1\ncommitter O <o@example.com> 0 +0000\ndata 0\nfrom main\n"
        stream += "".join(f"M 644 inline {path}\ndata <<.\n{n}\n.\n" for path in edits)
    world.write(world.root / "stream", stream)
    world.git("-c", f"alias.load=!git fast-import --quiet < {world.root}/stream", "load")
    with chdir(world.repo):
        listed = tasks.source(repository.locate()[0]).load()
    for n in numbers:
        swaps = {
            delivered["commit"]: world.git("rev-parse", f"qq/t-{n}-feature-1"),
            orders.task_digest(listed.get("T-1")): orders.task_digest(listed.get(f"T-{n}")),
            '"T-1"': f'"T-{n}"',
            "qq/t-1-": f"qq/t-{n}-",
        }
        text = record.read_text()
        for old, new in swaps.items():
            text = text.replace(old, new)
        world.write(record.parent.parent / f"t-{n}" / record.name, text)


def cpu_of(world, *command):
    before = os.times()
    done = world.qq(*command, "--json")
    after = os.times()
    used = after.children_user + after.children_system
    return used - before.children_user - before.children_system, done.result


def idle_share(world):
    """Between two looks at the forge, with no Task to do."""
    watch = world.start("deliver", "--ready", "--label", "none", "--watch", "--json")
    next(line for line in watch.stdout if "idle" in line)
    process = psutil.Process(watch.pid)
    process.cpu_percent()
    time.sleep(IDLE_SECONDS)
    share = process.cpu_percent()
    watch.terminate()
    watch.wait()
    return share


with scratch_world() as world:
    os.environ.update(world.env)
    prepare(world, max(SIZES))
    delivered = world.qq("deliver", "T-1", "--json").result
    print(f"a watch between looks: {idle_share(world):.1f}% of a core")
    print("Changes   batch  each    status  each")
    made = 1
    for size in SIZES:
        copy_change(world, delivered, range(made + 1, size + 1))
        made = size
        batch, result = cpu_of(world, "deliver", "T-1", "t-1")
        assert len(result["merge_order"]) + len(result["conflicts"]) == size, result
        assert len(result["conflicts"]) == size // 4 - 1, result
        status, _ = cpu_of(world, "status")
        each = [f"{seconds:6.1f} s {seconds / size * 1000:3.0f} ms" for seconds in (batch, status)]
        print(f"{size:7} {' '.join(each)}", flush=True)
