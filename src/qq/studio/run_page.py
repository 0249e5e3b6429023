"""A run's page, the events that it follows, and its logs."""

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from qq.core import files
from qq.core.errors import Outcome
from qq.delivery import changes, survey
from qq.dispatch import attention, partial_output, steering
from qq.dispatch.admission import LARGEST_ORDER
from qq.studio import actions, paging, transcripts, web
from qq.studio.paging import Page

LOG_PAGE = 200_000


def page(request: Request, refusal: str = "", draft: str = "") -> Response:
    repo, run = web.named_run(request)
    start = web.number(request)
    if start is None and run.progress.outcome is not Outcome.RUNNING:
        start = 0
    window, events = transcripts.page(repo, run.run_id, start)
    change = changes.find(repo, run.asked.task) if run.asked.task else None
    folder = repo.state.run(run.run_id)
    diff = web.diff(request, repo, run.asked.base, run.measured.head) if run.asked.writes else None
    asks = run.progress.outcome is Outcome.BLOCKED
    shown_apart = attention.questions(run) if asks else []
    return web.show(
        request,
        "run",
        409 if refusal else 200,
        repo=repo,
        run=run,
        page=window,
        rows=transcripts.rows(folder, events),
        undelivered=steering.undelivered(folder),
        unfinished=partial_output.read(folder),
        task=change.task if change else None,
        delivering=change and run.run_id in survey.of(repo, change).relies_on,
        asks=asks,
        attention=[one for one in attention.of_run(run) if one not in shown_apart],
        sought=request.query_params.get("q", ""),
        found_at=web.number(request, "at"),
        refusal=refusal,
        draft=draft,
        order=files.read_text(folder.order, 2 * LARGEST_ORDER) if folder.order.exists() else "",
        obstacle=actions.obstacle(repo, run),
        logs=transcripts.logs(repo, run),
        diff=diff,
        diff_asked="diff" in request.query_params,
    )


def new_events(request: Request) -> Response:
    repo, run = web.named_run(request)
    events = transcripts.events(repo, run.run_id, web.number(request) or 0)
    rows = transcripts.rows(repo.state.run(run.run_id), events)
    return web.show(request, "events", run=run, rows=rows, found_at=None)


def log(request: Request) -> Response:
    repo, run = web.named_run(request)
    by_name = {found.path.name: found for found in transcripts.logs(repo, run)}
    wanted = by_name.get(request.path_params["log"])
    if not wanted:
        raise HTTPException(404, f"Run {run.run_id} has no such log.")
    with wanted.path.open("rb") as file:
        window = Page.at(web.number(request), file.seek(0, 2), LOG_PAGE)
        text = paging.read(file, window)[1].decode(errors="replace")
    return web.show(request, "log", repo=repo, log=wanted, text=text, page=window)
