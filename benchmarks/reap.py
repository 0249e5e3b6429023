"""`qq reap scan` against git-delete-merged-branches, and on larger repositories.

A third of the branches are merged, a third squashed and a third live. Half of the squashed ones
have had their file changed again since. The peer is slow, so it runs once; `--no-peer` skips it.
`--large` adds histories of 100,000 commits, which take minutes to build.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

from harness import QQ, race, scratch_world, timed

PEER = Path(sys.executable).with_name("git-delete-merged-branches")


class Stream:
    """Input for `git fast-import`."""

    def __init__(self):
        self.parts, self.started = [], int(time.time()) - 10**6

    def commit(self, branch, parents, path, content):
        mark = len(self.parts) + 1
        links = "".join(
            f"{word} :{p}\n" for word, p in zip(("from", "merge"), parents, strict=False)
        )
        self.parts.append(
            f"commit refs/heads/{branch}\nmark :{mark}\n"
            f"committer A <a@example.com> {self.started + mark} +0000\ndata 1\nx\n{links}"
            f"M 644 inline {path}\ndata {len(content)}\n{content}\n"
        )
        return mark


def build(world, name, branches, history, spread=False):
    """With `spread`, the branches fork all along the history instead of after it."""
    repo, stream, finished = world.root / name, Stream(), set()
    world.git("init", "-q", "-b", "main", repo)
    main = stream.commit("main", [], "README.md", "# Shop\n")

    def advance(commits):
        nonlocal main
        for _ in range(commits):
            main = stream.commit("main", [main], f"src/{main % 40}/{main % 1001}.py", f"{main}\n")

    advance(0 if spread else history)
    for number in range(branches):
        kind = ("merged", "squashed", "live")[number % 3]
        branch, path = f"{kind}-{number}", f"features/{number % 100}/{number}.txt"
        tip = stream.commit(branch, [main], path, "draft\n")
        tip = stream.commit(branch, [tip], path, f"feature {number}\n")
        advance(history // branches if spread else 0)
        if kind != "live":
            parents = [main, tip] if kind == "merged" else [main]
            main = stream.commit("main", parents, path, f"feature {number}\n")
            finished.add(branch)
        if number % 6 == 1:
            main = stream.commit("main", [main], path, "changed again\n")
    text = "".join(stream.parts).encode()
    subprocess.run(
        ["git", "fast-import", "--quiet"], input=text, cwd=repo, env=world.env, check=True
    )
    for command in ("reset -q --hard", "pack-refs --all", "config gc.auto 0"):
        world.git(*command.split(), cwd=repo)
    return repo, finished


def scan(world, title, repo, finished, rounds):
    options = {"cwd": repo, "env": world.env}
    result = json.loads(subprocess.check_output([QQ, "reap", "scan", "--json"], **options))
    assert {nomination["name"] for nomination in result["nominations"]} == finished
    contender = {"qq reap scan": timed([QQ, "reap", "scan"], **options)}
    return race(f"{title}: all {len(finished):,} finished ones found", contender, rounds)


def peer(world, repo, ours):
    world.git("config", "delete-merged-branches.configured", "5.0.0+", cwd=repo)
    command = [PEER, "--effort", "3", "--branch", "main", "--dry-run", "--yes"]
    started = time.perf_counter()
    done = subprocess.run(
        command, cwd=repo, env=world.env, capture_output=True, text=True, check=True
    )
    seconds = time.perf_counter() - started
    print(f"  {PEER.name + ' --effort 3':<44}{seconds * 1000:9.0f} ms {seconds / ours:7.2f}x")
    print(f"  its dry run says: {done.stdout.splitlines()[0]}", flush=True)


with scratch_world() as world:
    repo, finished = build(world, "thousand", 1000, 0)
    medians = scan(world, "1,000 branches", repo, finished, rounds=5)
    if "--no-peer" not in sys.argv:
        peer(world, repo, medians["qq reap scan"])
    scan(world, "10,000 branches", *build(world, "many", 10_000, 0), rounds=1)
    if "--large" in sys.argv:
        title = "1,000 branches"
        scan(
            world, f"{title} after 100,000 commits", *build(world, "deep", 1000, 100_000), rounds=1
        )
        spread = build(world, "spread", 1000, 100_000, spread=True)
        scan(world, f"{title} spread over 100,000 commits", *spread, rounds=1)
