"""The numbers behind the charts."""

from collections import Counter
from datetime import date, timedelta
from functools import cache

from qq.core.git.repository import Repository
from qq.observe.ledger import Ledger
from qq.observe.summary import Share, Summary
from qq.observe.usage import Usage

PERIODS = {7: "7 days", 30: "30 days", 90: "90 days", 0: "All time"}
MOST_DAYS = 90


def summary(repo: Repository, days: int) -> Summary:
    """Returns the summary of the last `days` local days, today included; with 0, of all time."""
    first = date.today() - timedelta(days - 1) if days else None
    return _ledger(repo).summary(first)


@cache
def _ledger(repo: Repository) -> Ledger:
    return Ledger(repo)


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
