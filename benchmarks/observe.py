"""`qq observe` beside DuckDB on a large store, and beside importing Typer on a small one.

`--spans N` sets the large store's size. `--flat` fills it with one-span traces, not whole runs.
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
from qq.core.repository import Repository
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


def traces(repo_id, flat):
    """Endless traces, each a list of spans as dispatch writes them."""
    chance, clock = random.Random(4), datetime(2026, 1, 1, tzinfo=UTC)

    def span(ids, name, start, role, attributes):
        status = "error" if chance.random() < 0.03 else "ok"
        attributes["repo.id"] = repo_id
        return ids.span(name, start, clock, phase=ROLES[role], actor=role, status=status, source="qq-dispatch", attributes=attributes)  # fmt: skip

    for number in range(sys.maxsize):
        run, role, began, spans = Context.start(), chance.choice(list(ROLES)), clock, []
        shared = {"gen_ai.agent.name": role, "run.id": f"{clock:%Y%m%d-%H%M%S}-3f9c", "task.id": f"T-{number // 20}"}  # fmt: skip
        for call in range(0 if flat else chance.randrange(4, 80)):
            start, clock = clock, clock + timedelta(seconds=chance.expovariate(1 / 8))
            if call % 2:
                name, more = "execute_tool", {"gen_ai.tool.name": "bash"}
            else:
                used = Usage(call * 900, 300, 20_000, 0, round(chance.random() / 20, 6))
                name, more = "chat", {"gen_ai.request.model": f"a/m{number % 3}"} | used.attributes()  # fmt: skip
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
    parser.add_argument("--flat", action="store_true")
    options = parser.parse_args()
    with scratch_world() as world:
        here = {"cwd": world.repo, "env": world.env}
        path = world.write(world.state / "spans" / "shop" / "spans.jsonl", "")
        source = traces(Repository(world.repo / ".git").id, options.flat)
        summarize = [QQ, "observe", "summarize"]
        record = [QQ, "observe", "record", "--name", "plan", "--phase", "alignment", "--actor", "operator", "--start", "5m", "--end", "now"]  # fmt: skip

        fill(path, source, 100)
        contenders = {
            'python -c "import typer"': timed([sys.executable, "-c", "import typer"], **here),
            "qq observe summarize": timed(summarize, **here),
            "qq observe summarize --json": timed([*summarize, "--json"], **here),
            "qq observe record": timed(record, **here),
        }
        race("100 spans", contenders, rounds=15)

        path.write_bytes(b"")
        stored = 0
        for size in (options.spans // 4, options.spans):
            fill(path, source, size - stored)
            stored = size
            assert json.loads(subprocess.check_output([*summarize, "--json"], **here))["spans"] == size  # fmt: skip
            contenders = {
                "DuckDB: phases, recurrence, statuses": timed([sys.executable, "-c", DUCKDB, path]),
                "qq observe summarize": timed(summarize, **here),
                "qq observe summarize --json": timed([*summarize, "--json"], **here),
            }
            race(f"{size:,} spans, {path.stat().st_size / 1e6:.0f} MB", contenders, rounds=5)
            print(f"  qq's peak memory, all processes: {peak_memory([*summarize, '--json'], **here):.0f} MB")  # fmt: skip


if __name__ == "__main__":
    main()
