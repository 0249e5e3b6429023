"""qq's own share of a delivery: its time less agents, checks, CI and git's own checkout.

With a forge, a real Gitea, the time that Gitea takes over a plain fetch, push and new pull request
is left out too. `--large` adds a repository of 100,000 files.
"""

import json
import statistics
import sys
import time
from datetime import datetime

from harness import add_files, scratch_world, timed
from support import gitea_server
from support.backlog import write_task
from support.delivery import agents, deliver


def agent_seconds(world, run_id):
    """From Pi's launch, when its prompt is written out, until it settled."""
    folder = next(world.state.glob(f"repos/*/runs/{run_id}"))
    events = map(json.loads, (folder / "events.jsonl").read_bytes().splitlines())
    settled = next(event["time"] for event in events if event["kind"] == "settled")
    launched = (folder / "prompt-1.md").stat().st_mtime
    return datetime.fromisoformat(settled).timestamp() - launched


def plain_forge_work(world, hosted, tree):
    world.commit({"plain.txt": tree.name}, cwd=tree)
    started = time.perf_counter()
    world.git("fetch", "-q")
    world.git("push", "-q", "origin", tree.name)
    hosted.call("POST", "/pulls", title="Plain", head=tree.name, base="main")
    return time.perf_counter() - started


def one_delivery(world, hosted, number):
    write_task(world, f"T-{number}", f"Add feature {number}")
    started = time.perf_counter()
    result = deliver(world, f"T-{number}")
    total = time.perf_counter() - started
    assert result["outcome"] == "succeeded", result
    spans = [span for span in world.spans() if span["trace_id"] == result["trace_id"]]
    tree = world.root / f"plain-{number}"
    add = ["git", "-c", "checkout.workers=0", "worktree", "add", "-q", tree]
    others = {
        "agents": sum(agent_seconds(world, run_id) for run_id in result["runs"]),
        "checks and CI": sum(s["duration_ms"] for s in spans if s["name"] in ("check", "wait_for_ci")) / 1000,
        "git's checkout": timed(add, cwd=world.repo, env=world.env)(),
        "Gitea": plain_forge_work(world, hosted, tree) if hosted else 0,
    }  # fmt: skip
    return {"in all": total, **others, "qq's own share": total - sum(others.values())}


def report(title, world, hosted, numbers):
    samples = [one_delivery(world, hosted, number) for number in numbers]
    print(title)
    for name in samples[0]:
        print(f"  {name:<16}{statistics.median(s[name] for s in samples):6.2f} s", flush=True)


for size in (10_000, 100_000) if "--large" in sys.argv else (10_000,):
    with scratch_world() as world:
        add_files(world, size)
        world.gate(checks=["true"])
        world.configure(sandbox="bubblewrap", delivery={"ci_grace": "0.1s"})
        agents(world)
        report(f"{size:,} files, no forge", world, None, range(1, 4))
        with gitea_server.running() as gitea:
            report(f"{size:,} files, with Gitea", world, gitea.host(world), range(4, 7))
