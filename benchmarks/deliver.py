"""qq's own share of a delivery: its time less agents, checks and git's checkouts.

The remote is a real Gitea. `--large` adds a repository of 100,000 files.
"""

import json
import statistics
import sys
import time
from datetime import datetime

import gitea_server
from backlog_support import write_task
from delivery_support import agents, deliver
from harness import QQ, add_files, race, scratch_world, timed


def own_share(world, hosted, number):
    task = f"T-{number}"
    write_task(world, task, f"Add feature {number}")
    agents(world)
    started = time.perf_counter()
    result = deliver(world, task, on=lambda text: green(text, world, hosted, number))
    total = time.perf_counter() - started
    assert result["outcome"] == "succeeded", result
    spans = [span for span in world.spans() if span["trace_id"] == result["trace_id"]]
    outside = sum(s["duration_ms"] for s in spans if s["name"] in ("check", "wait_for_ci")) / 1000
    return total, outside + agent_seconds(world, result["runs"])


def green(text, world, hosted, number):
    if text == "waiting for CI":
        hosted.set_status(
            world.git("for-each-ref", "--format=%(objectname)", f"refs/heads/qq/t-{number}-*"),
            "success",
        )


def agent_seconds(world, run_ids):
    """From each launch of Pi until it settled."""

    seconds = 0
    for folder in (next(world.state.glob(f"repos/*/runs/{run_id}")) for run_id in run_ids):
        events = map(json.loads, (folder / "events.jsonl").read_bytes().splitlines())
        settled = next(event["time"] for event in events if event["kind"] == "settled")
        launched = (folder / "work/git/1/0").with_suffix(".pointer").stat().st_mtime
        seconds += datetime.fromisoformat(settled).timestamp() - launched
    return seconds


with gitea_server.running() as gitea:
    for size in (10_000, 100_000) if "--large" in sys.argv else (10_000,):
        with scratch_world() as world:
            add_files(world, size)
            world.gate(checks=["true"])
            world.configure(delivery={"ci_grace": "3s"})
            hosted = gitea.host(world)
            shares, checkouts = [], []
            for number in range(1, 4):
                total, outside = own_share(world, hosted, number)
                add = [
                    "git",
                    "-c",
                    "checkout.workers=0",
                    "worktree",
                    "add",
                    "-q",
                    world.root / f"plain-{number}",
                ]
                checkouts.append(timed(add, cwd=world.repo, env=world.env)())
                shares.append(total - outside - checkouts[-1])
            share, checkout = statistics.median(shares), statistics.median(checkouts)
            print(
                f"{size:,} files: qq's own share {share:.2f} s, beyond git's checkout of {checkout:.2f} s"
            )

with scratch_world() as world:
    race("The demo, installed", {"qq demo": timed([QQ, "demo"], env=world.env)}, rounds=3)
