"""The pages that span runs: their list and search, a trace, and the charts."""

import heapq
from collections import defaultdict
from datetime import timedelta
from operator import itemgetter

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from qq.core.errors import QQError
from qq.core.git.repository import Repository
from qq.dispatch import recovery, runs
from qq.observe import reading, waterfall
from qq.observe.usage import Usage
from qq.search import finding
from qq.search.finding import Mentions
from qq.studio import charts, records, transcripts, web
from qq.studio.paging import Page

RUNS_PAGE = 50
TRACE_PAGE = 400
NOTES_SHOWN = 8


def runs_page(request: Request) -> Response:
    words = request.query_params.get("q", "").strip()
    start = web.number(request) or 0
    notes = []
    latest_of_each = []
    for repo in web.repositories(request):
        # One more than the page holds tells whether there is another page.
        mentions = _mentions(repo, words, start + RUNS_PAGE + 1)
        notes += [(repo, hit) for hit in finding.hits(mentions.notes, words) if not start]
        latest_of_each.append([(id, repo, places) for id, places in mentions.runs.items()])
    # A run's id starts with its time.
    found = list(heapq.merge(*latest_of_each, key=itemgetter(0), reverse=True))
    page = Page(start, min(start + RUNS_PAGE, len(found)), len(found), RUNS_PAGE)
    shown = found[page.start : page.end]
    hits = defaultdict(list)
    for hit in finding.hits([place for *_, places in shown for place in places], words):
        hits[hit.place].append(hit)
    rows = []
    problems = []
    for run_id, repo, _ in shown:
        try:
            rows.append((repo, recovery.current(repo, run_id), hits[run_id]))
        except (QQError, OSError) as error:
            problems.append(str(error))
    return web.show(
        request, "runs", rows=rows, notes=notes, page=page, words=words, problems=problems
    )


def _mentions(repo: Repository, words: str, most: int) -> Mentions:
    """Returns what has the words or, with none, every run."""
    if words:
        return finding.mentions(repo, words, runs=most, notes=NOTES_SHOWN)
    return Mentions({run_id: [] for run_id in reversed(runs.ids(repo))}, [])


def trace_page(request: Request) -> Response:
    repo = web.named_repository(request)
    trace_id = request.path_params["trace"]
    spans = [span for span in reading.Reader().spans(repo, trace_id) if span.trace_id == trace_id]
    if not spans:
        raise HTTPException(404, "This trace has no spans yet. The first comes when a call ends.")
    trace = waterfall.build(spans)
    page = Page.at(web.number(request) or 0, len(trace.rows), TRACE_PAGE)
    shown = trace.rows[page.start : page.end]
    # A span holds no command, so that comes from its run's own events.
    run_ids = {row.run_id for row in shown if row.run_id}
    calls = {run_id: transcripts.Calls(repo, run_id) for run_id in run_ids}
    rows = []
    for row in shown:
        started = trace.start_time + timedelta(milliseconds=row.offset_ms)
        is_call = row.run_id and row.kind in ("tools", "checks")
        rows.append((row, calls[row.run_id].at(started) if row.run_id and is_call else None))
    return web.show(request, "trace", repo=repo, trace=trace, page=page, rows=rows)


def charts_page(request: Request) -> Response:
    repos = web.repositories(request)
    repo = next(iter(repos), None)
    if "repo" in request.path_params:
        repo = web.named_repository(request)
    days = web.number(request, "days")
    if days is None or days not in charts.PERIODS:
        days = 30
    found = charts.summary(repo, days) if repo else None
    real = [other for other in repos if not records.is_demo(other)]
    total = None
    if len(real) > 1:
        total = sum((charts.summary(other, days).usage.total for other in real), Usage())
    return web.show(
        request,
        "charts",
        repos=charts.distinct_names(repos),
        repo=repo,
        days=days,
        periods=charts.PERIODS,
        found=found,
        total=total,
        daily=charts.daily(found) if found else [],
    )
