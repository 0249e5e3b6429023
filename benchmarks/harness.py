"""What the benchmarks share: a scratch machine, and timing contenders side by side."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, contextmanager
from pathlib import Path
from unittest import mock

from qq.models import scripted
from support.supplies import install_pins
from support.world import ROOT, World

QQ = ROOT / "bin" / "qq"


@contextmanager
def scratch_world():
    install_pins()
    script = scripted.conversation(scripted.envelope())
    with tempfile.TemporaryDirectory() as root, scripted.ScriptedModel(script) as model:
        yield World(Path(root).resolve(), model)


@contextmanager
def inside_scratch_world():
    """A scratch machine that this process has moved into. It keeps the toolchains on PATH."""
    kept = {name: os.environ[name] for name in ("RUSTUP_HOME", "CARGO_HOME") if name in os.environ}
    python = Path(sys.executable)
    kept["PATH"] = f"{python.parent}:{python.resolve().parent}:{os.environ['PATH']}"
    with scratch_world() as world:
        # A program on PATH may be a link into the folder above it, as npm's are.
        folders = [Path(folder) for folder in os.get_exec_path() if folder.endswith("/.bin")]
        world.configure(roles={"implementer": {"read": [str(each.parent) for each in folders]}})
        variables = mock.patch.dict(os.environ, world.env | kept, clear=True)
        with variables, chdir(world.repo):
            yield world


def add_files(world, number):
    text = "".join(f"def function_{line}(): return {line}\n" for line in range(40))
    world.git("config", "gc.auto", "0")
    world.commit({f"src/{n % 100}/file_{n}.py": f"# {n}\n{text}" for n in range(number)})
    world.git("gc", "-q")


def timed(argv, expected=0, **options):
    """A contender that runs one command, which must exit as `expected`, and returns its seconds."""

    def run():
        started = time.perf_counter()
        done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, **options)
        assert done.returncode == expected, done
        return time.perf_counter() - started

    return run


def race(title, contenders, rounds=11):
    """Runs the contenders in turn, after a warm-up. Prints medians as ratios to the first."""
    samples = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, contender in contenders.items():
            samples[name].append(contender())
    medians = {name: statistics.median(times[1:]) for name, times in samples.items()}
    print(title)
    for name, median in medians.items():
        ratio = median / next(iter(medians.values()))
        print(f"  {name:<44}{median * 1000:9.0f} ms {ratio:7.2f}x", flush=True)
    return medians
