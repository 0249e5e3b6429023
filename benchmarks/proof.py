"""The wall time that the proof adds to a delivery, in runs of the checks.

That is the time from the green checks until both the proof and the review have ended, less the
review's own. The tests and the reviewer sleep, as if there were a free core for each.
"""

import os
import sys
from datetime import datetime
from pathlib import Path

from harness import scratch_world
from qq.models.scripted import bash, conversation, envelope
from support.delivery import agents, deliver, prepare

FILES = 8
TEST = """\
import time, unittest, shop
class Case(unittest.TestCase):
    def test_it(self):
        time.sleep(0.5)
        assert {}
"""
CODE = "echo 'NEW = 1' >> shop.py"
CODE_AND_TEST = f"{CODE}; sed 's/assert .*/assert shop.NEW/' test_0.py > test_new.py"
CASES = [  # a change, the seconds that its review takes, and the sandbox
    ("code alone, instant review", CODE, 0, "bubblewrap"),
    ("code and a test, instant review", CODE_AND_TEST, 0, "bubblewrap"),
    ("code and a test, 8 s review", CODE_AND_TEST, 8, "bubblewrap"),
    ("code and a test, 8 s review, landstrip", CODE_AND_TEST, 8, "landstrip"),
]


def interval(span):
    return datetime.fromisoformat(span["start_time"]), datetime.fromisoformat(span["end_time"])


def measure(world, change, review_seconds):
    """Returns the seconds of the checks, the proof and the review, and those that were added."""
    prepare(world, checks=["python3 -m unittest"])
    world.commit({"shop.py": "", **{f"test_{n}.py": TEST.format(True) for n in range(FILES)}})
    reviewer = conversation(bash(f"sleep {review_seconds}"), envelope())
    agents(
        world, bash(f"{change}; git add -A; git commit -qm Work"), envelope(), reviews=[reviewer]
    )
    path = f"{Path(sys.executable).resolve().parent}{os.pathsep}{world.env['PATH']}"
    result = deliver(world, env={"PATH": path})
    assert result["outcome"] == "succeeded", result
    found = {}
    for span in world.spans():
        if span["name"] == "check":
            found[span["attributes"]["check.kind"]] = interval(span)
        elif span["name"] == "invoke_agent":
            found[span["phase"]] = interval(span)
    check, proof, review = found["check"], found["proof"], found["review"]
    added = max(proof[1], review[1]) - check[1] - (review[1] - review[0])
    took = [end - start for start, end in (check, proof, review)]
    return [each.total_seconds() for each in (*took, added)]


print(f"{'':<40}{'checks':>8}{'proof':>8}{'review':>8}{'added':>8}{'in runs':>9}")
for title, change, review_seconds, sandbox in CASES:
    with scratch_world() as world:
        world.configure(sandbox=sandbox)
        seconds = measure(world, change, review_seconds)
        columns = "".join(f"{each:7.1f}s" for each in seconds)
        print(f"{title:<40}{columns}{seconds[-1] / seconds[0]:9.2f}", flush=True)
