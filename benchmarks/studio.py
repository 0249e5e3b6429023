"""`qq status` and the studio's pages, with 2,000 runs and 1,000,000 spans stored.

`--days N` spreads the runs over N days; with 7 or fewer, all of them count in the week's spend.
"""

import argparse
import sys
import time
from pathlib import Path

from harness import QQ, race, scratch_world, timed
from observe import fill, traces
from qq.core import paths
from qq.core.git import Commit
from qq.dispatch.envelope import Envelope
from qq.dispatch.events import Event
from support.studio import repository, start_studio, store_change, store_run

OPEN_CHANGES, ROUNDS = 30, 9
SOURCE = Path(argparse.__file__).read_text().splitlines(keepends=True)


def store_history(world, repo, runs, days):
    """A Change for each two runs. The open ones have long transcripts and a diff of their own."""
    base = world.git("rev-parse", "HEAD")
    names = [f"src/package/module_{n}.py" for n in range(12)]
    said = Envelope("complete", "What was done, and why. " * 30, files_changed=names)
    common = {"envelope": said, "files_changed": names, "commits": [Commit(base, "A step")] * 5}
    talk = [Event("tool_start", "bash", "pytest -q"), Event("tool_end", "bash", "a line\n" * 300)]
    for number in range(runs // 2):
        task, is_open = f"T-{number}", number < OPEN_CHANGES
        more = common | {"task": task, "days": number * days / (runs // 2)}
        pair = [store_run(repo, events=talk * (200 if is_open else 2), **more) for _ in range(2)]
        if is_open:
            world.git("checkout", "-q", "-b", f"qq/t-{number}", base)
            world.commit({name: "".join(SOURCE[n * 150 + number :][:150]) for n, name in enumerate(names)})  # fmt: skip
            world.git("checkout", "-q", "main")
        store_change(repo, task, "ready" if is_open else "retired", "succeeded", *pair, base=base)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=float, default=60)
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--spans", type=int, default=1_000_000)
    options = parser.parse_args()
    with scratch_world() as world:
        paths.state_dir = lambda: world.state
        here, repo = {"cwd": world.repo, "env": world.env}, repository(world.repo)
        store_history(world, repo, options.runs, options.days)
        spans, source = world.write(world.state / "spans/shop/spans.jsonl", ""), traces(repo.id, full=False, flat=False)  # fmt: skip
        fill(spans, source, options.spans)

        contenders = {
            'python -c "import typer"': timed([sys.executable, "-c", "import typer"], **here),
            "qq status": timed([QQ, "status"], **here),
            "qq status --all --json": timed([QQ, "status", "--all", "--json"], **here),
        }
        race(f"{options.runs:,} runs, {options.spans:,} spans", contenders, 21)

        _, client = start_studio(world)

        def visit(address, expected):
            started = time.perf_counter()
            assert expected in client.get(address).raise_for_status().text
            return time.perf_counter() - started

        def new_charts():
            fill(spans, source, 1)
            return visit("charts?days=0", "Cost by day")

        unseen = (f"{repo.id}/changes/T-{number}" for number in range(OPEN_CHANGES))
        visit("static/icon.svg", "svg")
        print(f"The server's first Change: {visit(next(unseen), 'module_0.py') * 1000:.0f} ms")
        pages = {
            "the board": lambda: visit("", "things need you"),
            "a Change of 1,800 new lines, first visit": lambda: visit(next(unseen), "module_0.py"),
            "the same Change again": lambda: visit(f"{repo.id}/changes/T-0", "module_0.py"),
            "a search that finds nothing": lambda: visit("runs?q=absent", "No transcript"),
        }
        race("Pages", pages, ROUNDS)
        charts = {
            "qq observe summarize": timed([QQ, "observe", "summarize"], **here),
            "charts, after a new span": new_charts,
            "charts again": lambda: visit("charts?days=0", "Cost by day"),
        }
        race("Charts", charts, 3)
        world.close()


if __name__ == "__main__":
    main()
