"""The page's forms. Each calls an action, and shows a refusal on the page that it came from."""

from collections.abc import Awaitable, Callable
from urllib.parse import parse_qsl

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from qq.core.errors import QQError
from qq.dispatch.admission import LARGEST_ORDER
from qq.studio import actions, change_page, run_page, web

Fields = dict[str, str]
Handler = Callable[[Request], Awaitable[Response]]


def _on_run(request: Request, fields: Fields) -> None:
    repo, run = web.named_run(request)
    match request.path_params["action"]:
        case "cancel":
            actions.cancel_run(repo, run)
        case "steer":
            actions.steer(repo, run, fields.get("text", ""))
        case "resume":
            turn = str(run.progress.turns)
            if fields.get("turn", turn) != turn:
                raise QQError("The run has gone on since you began to write. Read it, then send.")
            actions.resume(repo, run, fields.get("text", ""))
        case _:
            raise HTTPException(404, "A run has no such action.")


def _on_change(request: Request, fields: Fields) -> None:
    repo, change = web.named_change(request)
    match request.path_params["action"]:
        case "cancel" | "land" as action:
            actions.change_command(repo, action, change.task)
        case "deliver":
            actions.deliver(repo, change)
        case "comment":
            place = fields.get("place", "")
            text = fields.get("text", "")
            actions.comment(repo, change, text, place=place, commit=fields.get("commit", ""))
        case _:
            raise HTTPException(404, "A Change has no such action.")


def _handler(
    act: Callable[[Request, Fields], None], page: Callable[[Request, str, str], Response]
) -> Handler:
    def respond(request: Request, fields: Fields) -> Response:
        try:
            act(request, fields)
        except (QQError, OSError) as error:
            return page(request, str(error), fields.get("text", ""))
        return RedirectResponse(request.url.path.rpartition("/")[0], 303)

    async def handle(request: Request) -> Response:
        return await run_in_threadpool(respond, request, await _fields(request))

    return handle


async def _fields(request: Request) -> Fields:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > 3 * LARGEST_ORDER:  # a form spells a byte with up to three
            raise HTTPException(413, "The text is larger than the limit of 4 MB.")
    return dict(parse_qsl(body.decode(errors="replace")))


on_run = _handler(_on_run, run_page.page)
on_change = _handler(_on_change, change_page.page)
