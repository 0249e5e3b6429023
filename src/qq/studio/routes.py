"""Which page each address leads to."""

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from qq.core.errors import QQError
from qq.core.git.repository import Repository
from qq.studio import board, change_page, forms, pages, render, run_page, web


def _problem(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return web.show(request, "problem", error.status_code, message=error.detail)
    return web.show(request, "problem", 500, message=str(error))


def app(root: str, home: Repository | None) -> Starlette:
    run = "/{repo}/runs/{run}"
    change = "/{repo}/changes/{task:path}"
    routes = [
        Route("/", board.page),
        Route("/runs", pages.runs_page),
        Route("/charts", pages.charts_page),
        Mount("/static", StaticFiles(directory=render.FOLDER / "static")),
        Route("/{repo}/charts", pages.charts_page),
        Route("/{repo}/traces/{trace}", pages.trace_page),
        Route(change, change_page.page),
        Route(change + "/{action}", forms.on_change, methods=["POST"]),
        Route(run, run_page.page),
        Route(run + "/events", run_page.new_events),
        Route(run + "/logs/{log}", run_page.log),
        Route(run + "/{action}", forms.on_run, methods=["POST"]),
    ]
    handlers = dict.fromkeys((HTTPException, QQError, OSError), _problem)
    made = Starlette(routes=[Mount(root, routes=routes)], exception_handlers=handlers)
    made.state.templates = render.environment(root)
    made.state.home = home
    return made
