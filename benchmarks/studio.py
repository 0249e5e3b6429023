"""`qq status` and each of the studio's pages, with 2,000 runs and their spans stored.

`--days N` spreads the runs over N days; with 7 or fewer, all of them count in the week's spend.
"""

import argparse
import sys
import time
from functools import partial
from pathlib import Path

import psutil
from msgspec.structs import replace

from harness import QQ, race, scratch_world, timed
from observe import fill, traces
from qq.core import files, paths
from qq.core.git import Commit
from qq.delivery import changes
from qq.dispatch.envelope import Envelope
from qq.dispatch.events import Event
from support.studio import repository, start_studio, store_change, store_run

OPEN_CHANGES = 30
ROUNDS = 5
SPANS_PER_RUN = 42
SOURCE = Path(argparse.__file__).read_text().splitlines(keepends=True)
NAMES = [f"src/package/module_{n}.py" for n in range(12)]


def store_history(world, repo, runs, days):
    """A Change for each two runs. The open ones have long transcripts and a diff of their own.

    Returns one of those long runs.
    """
    base = world.git("rev-parse", "HEAD")
    said = Envelope("complete", "What was done, and why. " * 30, files_changed=NAMES)
    common = {"envelope": said, "files_changed": NAMES, "commits": [Commit(base, "A step")] * 5}
    talk = [Event("tool_start", "bash", "pytest -q"), Event("tool_end", "bash", "a line\n" * 300)]
    retired = store_change(repo, f"T-{OPEN_CHANGES}", "retired", "succeeded")
    for number in reversed(range(runs // 2)):
        task = f"T-{number}"
        is_open = number < OPEN_CHANGES
        more = common | {"task": task, "days": number * days / (runs // 2)}
        pair = [store_run(repo, events=talk * (200 if is_open else 2), **more) for _ in range(2)]
        if is_open:
            commit_code(world, f"qq/t-{number}", first_line=number)
            store_change(repo, task, "ready", "succeeded", *pair)
        else:
            changes.save(repo, replace(retired, task=task, branch=f"qq/t-{number}"))
    return pair[0]


def commit_code(world, branch, first_line):
    world.git("checkout", "-q", "-b", branch)
    lines = SOURCE[first_line:]
    world.commit({name: "".join(lines[n * 150 :][:150]) for n, name in enumerate(NAMES)})
    world.git("checkout", "-q", "main")


def wait_until_idle(pid):
    """Returns the processor seconds that a process has used by then."""
    process = psutil.Process(pid)
    while process.cpu_percent(interval=0.5):
        pass
    return sum(process.cpu_times()[:4])


def time_pages(world, repo, run, add_spans):
    trace_id = add_spans(SPANS_PER_RUN)
    log = repo.state.run(run.run_id).logs / "1-ci.log"
    files.write_atomic(log, "".join(SOURCE) * 50)
    server, client = start_studio(world)
    print(f"Start-up, with a new search index: {wait_until_idle(server.pid):.1f} processor seconds")

    def visit(address, expected):
        started = time.perf_counter()
        assert expected in client.get(address).raise_for_status().text
        return time.perf_counter() - started

    def new_charts():
        add_spans(1)
        return visit("charts?days=0", "Cost by day")

    unseen = (f"{repo.id}/changes/T-{number}" for number in range(OPEN_CHANGES))
    at_run = f"{repo.id}/runs/{run.run_id}"
    pages = {
        "the board": partial(visit, "", "things need you"),
        "a new Change, of 1,800 lines": lambda: visit(next(unseen), "module_0.py"),
        "the same Change again": partial(visit, f"{repo.id}/changes/T-0", "module_0.py"),
        "a run of 200 calls": partial(visit, at_run, "pytest -q"),
        "a log of 5 MB": partial(visit, f"{at_run}/logs/{log.name}", "A job in CI"),
        "the list of runs": partial(visit, "runs", "on record"),
        "a search that finds nothing": partial(visit, "runs?q=absent", "No transcript"),
        "a search that finds every run's summary": partial(visit, "runs?q=done", "<mark>"),
        "a search that finds every command": partial(visit, "runs?q=pytest", "<mark>"),
        "a trace": partial(visit, f"{repo.id}/traces/{trace_id}", "Waterfall"),
        "charts, after a new span": new_charts,
    }
    visit("static/icon.svg", "svg")
    print("Each page, at the server's first visit")
    for name, page in pages.items():
        print(f"  {name:<44}{page() * 1000:9.0f} ms")
    race("Each page, later", pages, ROUNDS)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=float, default=60)
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--spans", type=int, help=f"{SPANS_PER_RUN} a run, unless given")
    options = parser.parse_args()
    stored_spans = options.spans or options.runs * SPANS_PER_RUN
    with scratch_world() as world:
        paths.state_dir = lambda: world.state
        repo = repository(world.repo)
        run = store_history(world, repo, options.runs, options.days)
        store = world.write(world.state / "spans/shop/spans.jsonl", "")
        source = traces(repo.id, full=True, flat=False)
        fill(store, source, stored_spans)

        def add_spans(most):
            spans = next(source)[-most:]
            fill(store, iter([spans]), len(spans))
            return spans[0].trace_id

        here = {"cwd": world.repo, "env": world.env}
        contenders = {
            'python -c "import typer"': timed([sys.executable, "-c", "import typer"], **here),
            "qq status": timed([QQ, "status"], **here),
            "qq status --all --json": timed([QQ, "status", "--all", "--json"], **here),
        }
        race(f"{options.runs:,} runs, {stored_spans:,} spans", contenders)
        try:
            time_pages(world, repo, run, add_spans)
        finally:
            world.close()


if __name__ == "__main__":
    main()
