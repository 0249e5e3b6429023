"""The numbers behind the charts.

A summary splits a large store between forked processes, which a server with threads cannot do.
So it is made by running this module, and kept until the store changes.
"""

import sys
from collections import Counter
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from pathlib import Path

import msgspec

from qq.core import paths, process
from qq.core.git.repository import Repository
from qq.observe import reading, store
from qq.observe.summary import Share, Summary, summarize
from qq.observe.times import Window
from qq.observe.usage import Usage

PERIODS = {7: "7 days", 30: "30 days", 90: "90 days", 0: "All time"}
MOST_DAYS = 90


def summary(repo: Repository, days: int) -> Summary:
    """Of the last `days` local days, today included; with 0, of everything."""
    first = date.today() - timedelta(days - 1) if days else None
    return _summary(repo, first, reading.size(store.path(repo)))


@lru_cache(maxsize=16)
def _summary(repo: Repository, first: date | None, _size: int) -> Summary:
    argv = [*paths.python_module(__name__), str(repo.common), str(first or "")]
    return msgspec.json.decode(process.run(argv, name="The summary").stdout, type=Summary)


def distinct_names(repos: list[Repository]) -> dict[Repository, str]:
    """Returns each repository's name, or its whole path where another has the same name."""
    uses = Counter(repo.name for repo in repos)
    return {repo: repo.name if uses[repo.name] == 1 else str(repo.primary) for repo in repos}


def daily(found: Summary) -> list[Share]:
    """Every day up to today, the idle ones too. Of all time, the last days that had calls."""
    spent = {share.name or "": share.usage for share in found.usage.by_day}
    if not spent:
        return []
    since = found.window.since
    last = date.today() if since else date.fromisoformat(max(spent))
    first = since.date() if since else date.fromisoformat(min(spent))
    length = min((last - first).days + 1, MOST_DAYS)
    days = (str(last - timedelta(back)) for back in reversed(range(length)))
    return [Share(day, spent.get(day, Usage(cost_usd=0))) for day in days]


def _print_summary(common: str, first: str) -> None:
    since = datetime.combine(date.fromisoformat(first), time()).astimezone() if first else None
    found = summarize(Repository(Path(common)), Window(since))
    found.span_statuses, found.recurrence, found.usage.by_task = [], [], []  # long, and not drawn
    sys.stdout.buffer.write(msgspec.json.encode(found))


if __name__ == "__main__":
    _print_summary(*sys.argv[1:])
