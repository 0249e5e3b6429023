"""The pages: each finds what its address names, calls what the commands call, and renders."""

import re
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qs

from msgspec.structs import replace
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from qq.core import config, files
from qq.core.errors import Outcome, QQError
from qq.core.git import repository
from qq.core.git.repository import Repository
from qq.delivery import changes, next_step, observer, orders, status, survey
from qq.delivery.facts import CiSeen
from qq.dispatch import attention, recovery, runs
from qq.dispatch.admission import LARGEST_ORDER
from qq.dispatch.record import Run
from qq.observe import reading, waterfall
from qq.search import finding
from qq.studio import actions, charts, diffs, overview, paging, records, render, transcripts
from qq.studio.paging import Page

COLUMNS = {
    "Implementing": ("starting", "started", "implementing"),
    "Reviewing": ("reviewing",),
    "Waiting for CI": ("publishing", "waiting for CI"),
    "Ready": ("ready", "stacked"),
    "Merged": ("merged", "landed"),
}
RUNS_PAGE = 50
TRACE_PAGE = 400
LOG_PAGE = 200_000
NOTES_SHOWN = 8


def _show(request: Request, template: str, code: int = 200, **values: Any) -> HTMLResponse:
    page = request.app.state.templates.get_template(f"{template}.html")
    return HTMLResponse(page.render(values), code)


def _number(request: Request, name: str = "from") -> int | None:
    text = request.query_params.get(name)
    if text is not None and not re.fullmatch(r"[0-9]{1,15}", text):
        raise HTTPException(400, f"`{name}` must be a whole number.")
    return None if text is None else int(text)


def _repositories(request: Request) -> list[Repository]:
    """The one that `qq studio` was started in comes first."""
    config.reload()  # every page starts here, and the operator may have edited the config
    return list(dict.fromkeys(filter(None, [request.app.state.home, *repository.known()])))


def _repo(request: Request) -> Repository:
    for repo in _repositories(request):
        if repo.id == request.path_params["repo"]:
            return repo
    raise HTTPException(404, "qq knows no such repository. It may have been moved or deleted.")


def _run(request: Request) -> tuple[Repository, Run]:
    repo, run_id = _repo(request), request.path_params["run"]
    if not runs.exists(repo, run_id):
        raise HTTPException(404, f"{repo.name} has no run {run_id}. It may have been reaped.")
    return repo, recovery.current(repo, run_id)


def _diff(request: Request, repo: Repository, old: str, new: str) -> diffs.Diff | None:
    with suppress(QQError):  # git has since collected the commits
        return diffs.page(repo, old, new, _number(request, "diff") or 0)
    return None


def board(request: Request) -> Response:
    found = overview.gather(_repositories(request))
    items = [*found.running, *found.waiting, *found.landed]
    columns = {name: [i for i in items if i.stage in stages] for name, stages in COLUMNS.items()}
    most = None if "all" in request.query_params else 8
    return _show(request, "board", found=found, columns=columns, most=most)


def change_page(request: Request) -> Response:
    repo, task = _repo(request), request.path_params["task"]
    if not (change := changes.find(repo, task[:200])):
        raise HTTPException(404, f"{repo.name} has no Change for {task}.")
    observed = observer.observe(repo, change)
    found = status.status(change, observed)
    head = observed.head or found.commit or change.base
    fork = change.base
    with suppress(QQError):
        # From where it forks now, since the base may have been merged in. Once the branch itself
        # is merged, that is its own head.
        point = repo.fork_point(head, change.branch)
        fork = fork if point == head else point
    reviews = list(next_step.reviews(change, replace(observed, head=head)).values())
    ci = change.latest(CiSeen)
    logs = []
    denials = []
    for run in observed.runs.values():
        logs += transcripts.logs(repo, run.run_id)
        denials += run.measured.denials
    return _show(
        request,
        "change",
        repo=repo,
        change=found,
        item=overview.of_change(overview.place(repo), found),
        writer=next_step.implementer(change, observed),
        reviews=reviews,
        findings=next_step.findings(reviews),
        earlier_findings=orders.earlier_findings(change),
        ci_checks=ci.checks if ci and ci.commit == head else (),
        tree=[(run, transcripts.steps(repo, run.run_id)) for run in observed.runs.values()],
        logs=logs,
        denials=list(dict.fromkeys(denials)),
        diff=_diff(request, repo, fork, head),
        head=head,
    )


def runs_page(request: Request) -> Response:
    words = request.query_params.get("q", "").strip()
    problems: list[str] = []
    notes = []
    known = []
    start = _number(request) or 0
    for repo in _repositories(request):
        where = overview.place(repo)
        hits = {}
        if words:
            # One more than the page holds tells whether there is another page.
            hits = finding.in_runs(repo, words, start + RUNS_PAGE + 1)
            notes += [(where, hit) for hit in finding.in_notes(repo, words, NOTES_SHOWN)]
        for run in records.all_runs(repo, problems):
            named = f"{run.run_id} {run.asked.task or ''} {run.asked.title}"
            if run.run_id in hits or words.lower() in named.lower():
                known.append((where, run, hits.get(run.run_id, [])))
    known.sort(key=lambda row: row[1].progress.started, reverse=True)
    rows = known[start : start + RUNS_PAGE]
    page = Page(start, start + len(rows), len(known), RUNS_PAGE)
    return _show(request, "runs", rows=rows, notes=notes, page=page, words=words, problems=problems)


def run_page(request: Request, refusal: str = "", answer: str = "") -> Response:
    repo, run = _run(request)
    start = _number(request)
    if start is None and run.progress.outcome is not Outcome.RUNNING:
        start = 0
    page, events = transcripts.page(repo, run.run_id, start)
    change = changes.find(repo, run.asked.task) if run.asked.task else None
    order = repo.state.run(run.run_id).order
    diff = _diff(request, repo, run.asked.base, run.measured.head) if run.asked.writes else None
    return _show(
        request,
        "run",
        409 if refusal else 200,
        repo=repo,
        run=run,
        page=page,
        events=events,
        task=change.task if change else None,
        delivering=change and run.run_id in survey.of(repo, change).relies_on,
        attention=attention.of_run(run),
        sought=request.query_params.get("q", ""),
        found_at=_number(request, "at"),
        refusal=refusal,
        answer=answer,
        order=files.read_text(order, 2 * LARGEST_ORDER) if order.exists() else "",
        obstacle=actions.obstacle(repo, run),
        logs=transcripts.logs(repo, run.run_id),
        diff=diff,
        diff_asked="diff" in request.query_params,
    )


def new_events(request: Request) -> Response:
    repo, run = _run(request)
    events = transcripts.events(repo, run.run_id, _number(request) or 0)
    return _show(request, "events", run=run, events=events, found_at=None)


def log_page(request: Request) -> Response:
    repo, run = _run(request)
    logs = {log.path.name: log for log in transcripts.logs(repo, run.run_id)}
    if not (log := logs.get(request.path_params["log"])):
        raise HTTPException(404, f"Run {run.run_id} has no such log.")
    with log.path.open("rb") as file:
        page = Page.at(_number(request), file.seek(0, 2), LOG_PAGE)
        text = paging.read(file, page)[1].decode(errors="replace")
    return _show(request, "log", repo=repo, log=log, text=text, page=page)


def trace_page(request: Request) -> Response:
    repo, trace_id = _repo(request), request.path_params["trace"]
    spans = [span for span in reading.Reader().spans(repo, trace_id) if span.trace_id == trace_id]
    if not spans:
        raise HTTPException(404, "This trace has no spans yet. The first comes when a call ends.")
    trace = waterfall.build(spans)
    page = Page.at(_number(request) or 0, len(trace.rows), TRACE_PAGE)
    return _show(request, "trace", repo=repo, trace=trace, page=page)


def charts_page(request: Request) -> Response:
    repos, days = _repositories(request), _number(request, "days")
    repo = _repo(request) if "repo" in request.path_params else next(iter(repos), None)
    days = days if days in charts.PERIODS else 30
    found = charts.summary(repo, days or 0) if repo else None
    return _show(
        request, "charts", repos=repos, repo=repo, days=days, periods=charts.PERIODS,
        found=found, daily=charts.daily(found) if found else [],
    )  # fmt: skip


def _back_to_run(request: Request) -> Response:
    return RedirectResponse(request.url.path.rpartition("/")[0], 303)


def cancel(request: Request) -> Response:
    repo, run = _run(request)
    recovery.cancel(repo, run.run_id)
    return _back_to_run(request)


async def resume(request: Request) -> Response:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > 3 * LARGEST_ORDER:  # a form spells a byte with up to three
            raise HTTPException(413, "The answer is larger than the limit of 4 MB.")
    text = parse_qs(body.decode(errors="replace")).get("text", [""])[0]

    def act() -> Response:
        try:
            actions.resume(*_run(request), text)
        except (QQError, OSError) as error:
            return run_page(request, str(error), text)
        return _back_to_run(request)

    return await run_in_threadpool(act)


def _problem(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return _show(request, "problem", error.status_code, message=error.detail)
    return _show(request, "problem", 500, message=str(error))


def app(root: str, home: Repository | None) -> Starlette:
    run = "/{repo}/runs/{run}"
    routes = [
        Route("/", board),
        Route("/runs", runs_page),
        Route("/charts", charts_page),
        Mount("/static", StaticFiles(directory=render.FOLDER / "static")),
        Route("/{repo}/charts", charts_page),
        Route("/{repo}/changes/{task:path}", change_page),
        Route("/{repo}/traces/{trace}", trace_page),
        Route(run, run_page),
        Route(run + "/events", new_events),
        Route(run + "/logs/{log}", log_page),
        Route(run + "/cancel", cancel, methods=["POST"]),
        Route(run + "/resume", resume, methods=["POST"]),
    ]
    handlers = dict.fromkeys((HTTPException, QQError, OSError), _problem)
    made = Starlette(routes=[Mount(root, routes=routes)], exception_handlers=handlers)
    made.state.templates, made.state.home = render.environment(root), home
    return made
