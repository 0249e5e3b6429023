"""`qq observe` beside DuckDB on a large store, and beside importing Typer on a small one.

The large store holds runs of about 40 calls, at 400 bytes a span. `--full` gives each span all the
attributes that dispatch writes (600 bytes), and `--flat` makes each span a trace of its own.
"""

import argparse
import json
import random
import subprocess
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import msgspec
import psutil

from harness import QQ, race, scratch_world, timed
from qq.core.git.repository import Repository
from qq.observe.spans import Context
from qq.observe.usage import Usage

DUCKDB = """
import duckdb, sys
db = duckdb.connect()
db.execute('''create temp table s as select * from read_json(?, format='newline_delimited', columns={
    name: 'varchar', phase: 'varchar', actor: 'varchar', status: 'varchar', duration_ms: 'double'})''', [sys.argv[1]])
for query in (
    "select phase, count(*), sum(duration_ms), avg(duration_ms), quantile_disc(duration_ms, [0.5, 0.95]) from s group by 1",
    "select name, actor, count(*), sum(duration_ms), avg(duration_ms) from s group by 1, 2",
    "select status, count(*) from s group by 1",
):
    print(db.execute(query).fetchall())
"""
ROLES = {"implementer": "implementation", "reviewer": "review", "researcher": "research"}


def traces(repo_id, full, flat):
    """Endless traces, each a list of spans."""
    chance, clock = random.Random(4), datetime(2026, 1, 1, tzinfo=UTC)

    def span(ids, name, start, role, attributes):
        status = "error" if chance.random() < 0.03 else "ok"
        return ids.span(name, start, clock, phase=ROLES[role], actor=role, status=status, source="qq-dispatch" if full else "qq", attributes=attributes)  # fmt: skip

    for number in range(sys.maxsize):
        run, role, began, spans = Context.start(), chance.choice(list(ROLES)), clock, []
        shared = {"gen_ai.agent.name": role, "run.id": f"{clock:%Y%m%d-%H%M%S}-3f9c", "task.id": f"T-{number // 20}"} if full else {}  # fmt: skip
        shared["repo.id"] = repo_id
        for call in range(0 if flat else chance.randrange(4, 80)):
            start, clock = clock, clock + timedelta(seconds=chance.expovariate(1 / 8))
            name, more = "execute_tool" if call % 2 else "chat", {}
            if name == "chat" and (full or not call):
                used = Usage(call * 900, 300, 20_000, 0, round(chance.random() / 20, 6))
                more = {"gen_ai.request.model": f"a/m{number % 3}"} | used.attributes()
            elif full:
                more = {"gen_ai.tool.name": "bash"}
            spans.append(span(run.child(), name, start, role, shared | more))
        clock += timedelta(seconds=chance.expovariate(1 / 8))
        yield [*spans, span(run, "invoke_agent", began, role, shared)]


def fill(path, source, count):
    with path.open("ab") as file:
        while count > 0:
            spans = next(source)[:count]
            file.write(msgspec.json.Encoder().encode_lines(spans))
            count -= len(spans)


def peak_memory(argv, **options):
    """The most megabytes that a command and its children held at one time."""
    process, peak = psutil.Popen(argv, stdout=subprocess.DEVNULL, **options), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children()]))
        time.sleep(0.005)
    return peak / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spans", type=int, default=1_000_000)
    parser.add_argument("--full", action="store_true")
    parser.add_argument("--flat", action="store_true")
    options = parser.parse_args()
    with scratch_world() as world:
        here = {"cwd": world.repo, "env": world.env}
        path = world.write(world.state / "spans" / "shop" / "spans.jsonl", "")
        source = traces(Repository(world.repo / ".git").id, options.full, options.flat)
        summarize = [QQ, "observe", "summarize"]
        record = [QQ, "observe", "record", "--name", "plan", "--phase", "alignment", "--actor", "operator", "--start", "5m", "--end", "now"]  # fmt: skip

        fill(path, source, 100)
        contenders = {
            'python -c "import typer"': timed([sys.executable, "-c", "import typer"], **here),
            "qq observe summarize": timed(summarize, **here),
            "qq observe summarize --json": timed([*summarize, "--json"], **here),
            "qq observe record": timed(record, **here),
        }
        start_up = race("100 spans", contenders, rounds=11)["qq observe summarize"]

        path.write_bytes(b"")
        stored, per_span = 0, []
        for size in (options.spans // 4, options.spans):
            fill(path, source, size - stored)
            stored = size
            assert json.loads(subprocess.check_output([*summarize, "--json"], **here))["spans"] == size  # fmt: skip
            contenders = {
                "DuckDB: phases, recurrence, statuses": timed([sys.executable, "-c", DUCKDB, path]),
                "qq observe summarize": timed(summarize, **here),
                "qq observe summarize --json": timed([*summarize, "--json"], **here),
            }
            medians = race(f"{size:,} spans, {path.stat().st_size / 1e6:.0f} MB", contenders, rounds=9)  # fmt: skip
            per_span.append((medians["qq observe summarize"] - start_up) / size)
        print(f"Peak memory, all processes: {peak_memory([*summarize, '--json'], **here):.0f} MB")
        print(f"Time a span after start-up, at four times the size: {per_span[1] / per_span[0]:.2f}x (1 is linear)")  # fmt: skip


if __name__ == "__main__":
    main()
