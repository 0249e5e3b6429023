"""What every page does: find what its address names, and render a template."""

import re
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse

from qq.core import config
from qq.core.errors import QQError
from qq.core.git import repository
from qq.core.git.repository import Repository
from qq.delivery import changes
from qq.delivery.change import Change
from qq.dispatch import recovery, runs
from qq.dispatch.record import Run
from qq.studio import diffs


def show(request: Request, template: str, code: int = 200, **values: Any) -> HTMLResponse:
    page = request.app.state.templates.get_template(f"{template}.html")
    return HTMLResponse(page.render(values), code)


def number(request: Request, name: str = "from") -> int | None:
    text = request.query_params.get(name)
    if text is None:
        return None
    if not re.fullmatch(r"[0-9]{1,15}", text):
        raise HTTPException(400, f"`{name}` must be a whole number.")
    return int(text)


def repositories(request: Request) -> list[Repository]:
    """Returns every repository, and first the one that `qq studio` was started in."""
    config.reload()  # every page starts here, and the operator may have edited the config
    return list(dict.fromkeys(filter(None, [request.app.state.home, *repository.known()])))


def named_repository(request: Request) -> Repository:
    for repo in repositories(request):
        if repo.id == request.path_params["repo"]:
            return repo
    raise HTTPException(404, "qq knows no such repository. It may have been moved or deleted.")


def named_run(request: Request) -> tuple[Repository, Run]:
    repo = named_repository(request)
    run_id = request.path_params["run"]
    if not runs.exists(repo, run_id):
        raise HTTPException(404, f"{repo.name} has no run {run_id}. It may have been reaped.")
    return repo, recovery.current(repo, run_id)


def named_change(request: Request) -> tuple[Repository, Change]:
    repo = named_repository(request)
    task = request.path_params["task"]
    if change := changes.find(repo, task[:200]):
        return repo, change
    raise HTTPException(404, f"{repo.name} has no Change for {task}.")


def diff(request: Request, repo: Repository, old: str, new: str) -> diffs.Diff | None:
    """Returns the page of a diff that the address asks for. None once git has lost its commits."""
    try:
        return diffs.page(repo, old, new, number(request, "diff") or 0)
    except QQError:
        return None
