"""A command that passes a cap is ended, and says which. The caps here are small, as is the load."""

import shutil
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from qq.core import config, process
from qq.core.errors import QQError
from qq.core.git import repository
from qq.core.stop import Stop
from qq.models.scripted import bash, envelope
from qq.sandbox import choice
from qq.sandbox.base import Command
from qq.sandbox.caps.watch import CapExceeded, capped
from qq.sandbox.context import ExtraAccess, SandboxContext
from qq.sandbox.records import OverCap
from support.world import commit, sleeper, survivors

MB = 1024 * 1024
HOLD = "python3 -c \"import time; held = b'x' * {} * 2**20; time.sleep(600)\""
UNNAMED_FILE = """python3 -c "
import tempfile, time
file = tempfile.TemporaryFile()
for _ in range(6000):
    if file.tell() < 2**27: file.write(b'x' * 2**21)
    time.sleep(0.1)"
"""


def run(world, script):
    repo, _ = repository.locate()
    scratch = world.state / "scratch"
    context = SandboxContext(choice.choose(world.sandbox), repo, world.repo, scratch, True)
    command = Command(["/bin/bash", "-c", script], world.repo, {})
    with context.start(command, ExtraAccess()) as child:
        return b"".join(process.lines(child, Stop(120).check)).decode()


@pytest.mark.parametrize(
    ("limits", "script", "over"),
    [
        (
            {"memory": "150MB"},
            f"{HOLD.format(90)} & {HOLD.format(90)}",
            OverCap("memory", 150 * MB),
        ),
        ({"processes": 40}, "for n in {1..50}; do sleep 600 & done", OverCap("processes", 40)),
        (
            {"disk": "5 mb"},
            "for n in {1..60}; do head -c 2000000 /dev/zero > $TMPDIR/$n; sleep 0.1; done",
            OverCap("disk", 5 * MB),
        ),
        pytest.param(
            {"disk": "5MB"},
            UNNAMED_FILE,
            OverCap("disk", 5 * MB),
            marks=pytest.mark.skipif(sys.platform != "linux", reason="needs /proc"),
        ),
    ],
    ids=["memory", "processes", "disk", "unnamed-file"],
)
def test_a_command_over_a_cap_is_ended_with_all_that_it_started(
    confined, inside, limits, script, over
):
    confined.configure(limits=limits)
    sleep = sleeper()
    with pytest.raises(CapExceeded) as raised:
        run(confined, f"{sleep} &\n{script}\nwait")
    assert raised.value.over == over
    assert f"`limits.{over.cap}`" in str(raised.value)
    assert not survivors(sleep)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells what is shared")
def test_shared_pages_reserved_space_and_older_files_do_not_count(confined, inside):
    confined.write("data", b"x" * 8 * MB)
    time.sleep(0.05)  # several ticks of the clock that dates files
    confined.configure(limits={"memory": "200MB", "disk": "5MB", "processes": 100})
    forks = """python3 -c "
import mmap, os, time
reserved = mmap.mmap(-1, 2**30); held = b'x' * 60 * 2**20
os.fork(); os.fork(); time.sleep(1.2)"
    """
    *_, ceiling = run(confined, f"{forks}\nulimit -u").split()
    assert int(ceiling) >= 200


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/shm as a second drive")
def test_room_on_one_drive_does_not_let_a_command_fill_another(inside, monkeypatch):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
        small = Path(name)

        def usage(folder):
            used = sum(path.stat().st_size for path in small.iterdir())
            return SimpleNamespace(free=10 * MB - used if folder == small else 2**40, used=0)

        monkeypatch.setattr(shutil, "disk_usage", usage)
        sleep = process.spawn(["/bin/sleep", "600"], env={})
        with (
            pytest.raises(CapExceeded) as raised,
            capped(sleep, config.Limits(), [inside.repo, small]),
        ):
            (small / "log").write_bytes(b"x" * 10 * MB)
    assert raised.value.over == OverCap("disk", 9 * MB)


def test_the_implementer_is_told_of_a_cap_that_its_turn_or_a_check_passed(world):
    world.gate(checks=[f"if [ -e hungry ]; then {HOLD.format(700)}; fi"])
    world.configure(limits={"memory": "600MB"})
    steps = [bash(HOLD.format(700)), commit("hungry"), envelope()]
    steps += [bash("git mv hungry fed; git commit -qm Feed"), envelope()]
    result = world.dispatch(*steps)
    assert result["outcome"] == "succeeded"
    turn, check = (world.model.requests[number].last for number in (1, 3))
    assert "Your turn was ended" in turn and "memory cap of 600 MB" in turn
    assert "hungry" in check and "memory cap of 600 MB" in check


@pytest.mark.parametrize("size", ["8", "lots", "0GB", "-1GB"])
def test_a_size_needs_a_number_and_a_unit(inside, size):
    inside.configure(limits={"memory": size})
    with pytest.raises(QQError, match="a size such as 512MB"):
        config.operator_config()
