"""The tools of `qq mcp`. Each returns what its command prints with --json."""

import asyncio
import io
import itertools
import json
import threading
from collections.abc import Callable
from contextlib import redirect_stdout
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

from mcp.server.mcpserver import Context, MCPServer
from mcp.types import CallToolResult, TextContent, ToolAnnotations
from pydantic import Field

from qq.cli import change as change_command
from qq.cli import output
from qq.cli import runs as runs_command
from qq.cli import search as search_command
from qq.cli import task as task_command
from qq.cockpit.mcp import calls
from qq.cockpit.mcp.calls import Line
from qq.core import config
from qq.core.errors import Outcome, QQError

server = MCPServer(
    "qq",
    version=version("qq"),
    log_level="WARNING",
    instructions="qq runs confined coding agents, and checks their claims itself. Trust `outcome`, "
    "`gate` and `proof`, which qq measured, over `envelope`, which the delegate wrote. `unchecked` "
    "is not green. Pass `attention` on. The operator merges; never do it for them.",
)
Model = Annotated[str | None, Field(description="PROVIDER/ID[:THINKING], instead of the role's.")]
Dollars = Annotated[float | None, Field(ge=0, description="Stop at this cost, in US dollars.")]
Tokens = Annotated[int | None, Field(ge=0, description="Stop at this many tokens.")]
Detach = Annotated[bool, Field(description="Return at once; follow the run with run_status.")]
RunId = Annotated[str, Field(description="A run's id, or the end of it.")]
_READ_ONLY = ToolAnnotations(read_only_hint=True)
# A list has to fit in a model's context; `task` and `run_status` give the rest.
_LISTED_KEYS = {
    "tasks": ("id", "title", "status", "priority", "waiting_on"),
    "runs": ("run_id", "role", "title", "task", "outcome", "gate", "branch", "started", "usage"),
}
_stdout = threading.Lock()


@server.tool()
async def dispatch(
    role: Annotated[str, Field(description="implementer, reviewer, researcher, or a custom one.")],
    order: Annotated[str, Field(description="All that the delegate is told: goal, bounds, done.")],
    context: Context,
    checkout: Annotated[str, Field(description="The checkout to start in.")] = ".",
    model: Model = None,
    timeout: Annotated[str | None, Field(description="Such as 10m.")] = None,
    budget: Dollars = None,
    max_tokens: Tokens = None,
    detach: Detach = False,
) -> CallToolResult:
    """Hand a work order to a confined delegate, and check what it claims. A writer started in the
    primary checkout gets a new branch and worktree. Cancelling the call cancels the run."""
    flags = _flags(
        model=model, timeout=timeout, budget=budget, max_tokens=max_tokens, detach=detach
    )
    return await _work(context, ["dispatch", *flags, role, "-"], stdin=order, cwd=checkout)


@server.tool()
async def deliver(
    context: Context,
    tasks: Annotated[tuple[str, ...], Field(description="Task ids, or issues as #12.")] = (),
    new: Annotated[str | None, Field(description="Create a Task from this text first.")] = None,
    ready: Annotated[bool, Field(description="Every Task that is ready.")] = False,
    labels: Annotated[tuple[str, ...], Field(description="Narrows `ready`.")] = (),
    stack: Annotated[bool, Field(description="Build on unmerged dependencies.")] = False,
    jobs: Annotated[int | None, Field(ge=1, description="How many Tasks at a time.")] = None,
    model: Model = None,
    budget: Dollars = None,
    max_tokens: Tokens = None,
) -> CallToolResult:
    """Take Tasks through implementer, checks and review to green pull requests. Give one of
    `tasks`, `new` and `ready`. After any stop, call it again with the Tasks' ids to continue."""
    source = None if new is None else "-"
    flags = _flags(
        new=source,
        ready=ready,
        label=labels,
        stack=stack,
        jobs=jobs,
        model=model,
        budget=budget,
        max_tokens=max_tokens,
    )
    return await _work(context, ["deliver", *flags, *tasks], stdin=new or "")


@server.tool()
async def plan(
    context: Context,
    text: Annotated[str, Field(description="A goal or a Task; with `run`, a reply.")] = "",
    run: Annotated[str | None, Field(description="The run of a plan to go on with.")] = None,
    accept: Annotated[bool, Field(description="Create the Tasks of `run`'s plan.")] = False,
    model: Model = None,
    budget: Dollars = None,
    max_tokens: Tokens = None,
) -> CallToolResult:
    """Have a read-only planner split a goal into Tasks. Show the operator the `plan`, and once
    they agree, call this again with `run` and `accept`."""
    if accept and (text or not run):
        return _refusal(QQError("Only a plan that was shown can be accepted. Give `run` alone."))
    flags = _flags(run=run, yes=accept, model=model, budget=budget, max_tokens=max_tokens)
    arguments = ["plan", *flags]
    if text:
        arguments.append("-")
    return await _work(context, arguments, stdin=text, failed=lambda result: "plan" not in result)


@server.tool()
async def cancel_change(task: str, context: Context) -> CallToolResult:
    """Stop a Task's delivery at any step. Its work is kept, and `deliver` continues it."""
    return await _work(context, ["change", "cancel", *_flags(), task])


@server.tool()
async def finish_changes(context: Context) -> CallToolResult:
    """Land and retire every Change that the operator has merged."""
    return await _work(context, ["change", "finish", "--json"])


@server.tool()
async def steer_run(run: RunId, text: str, context: Context) -> CallToolResult:
    """Give a running delegate a message. Returns once it has it."""
    return await _work(context, ["runs", "steer", *_flags(), run, "-"], stdin=text)


@server.tool()
async def resume_run(
    run: RunId,
    context: Context,
    text: Annotated[str, Field(description="An answer, or more work.")] = "",
    budget: Dollars = None,
    max_tokens: Tokens = None,
    detach: Detach = False,
) -> CallToolResult:
    """Continue a run in its own session and worktree."""
    flags = _flags(budget=budget, max_tokens=max_tokens, detach=detach)
    arguments = ["runs", "resume", *flags, run]
    if text:
        arguments.append("-")
    return await _work(context, arguments, stdin=text)


@server.tool()
async def cancel_run(run: RunId, context: Context) -> CallToolResult:
    """Stop a run. Its commits and edits are kept, and it can be resumed."""
    return await _work(context, ["runs", "cancel", *_flags(), run], failed=_names_no_run)


@server.tool(annotations=_READ_ONLY)
async def tasks(
    ready: Annotated[bool, Field(description="Only those that can start, by priority.")] = False,
) -> CallToolResult:
    """List the repository's Tasks, with what each waits on."""
    command = task_command.ready if ready else task_command.list_tasks
    return await _read(command, listed="tasks")


@server.tool(annotations=_READ_ONLY)
async def task(id: str) -> CallToolResult:
    """Show one Task, with its description, acceptance criteria and plan."""
    return await _read(task_command.show, id=id)


@server.tool(annotations=_READ_ONLY)
async def runs(limit: Annotated[int, Field(ge=1)] = 30) -> CallToolResult:
    """List the repository's runs, newest first."""
    return await _read(runs_command.list_runs, listed="runs", limit=limit)


@server.tool(annotations=_READ_ONLY)
async def run_status(run: RunId = "") -> CallToolResult:
    """Show a run's outcome and what qq measured; by default, the latest run's."""
    return await _read(runs_command.show, run=run)


@server.tool(annotations=_READ_ONLY)
async def change_status(task: str = "") -> CallToolResult:
    """Show where a Task's delivery stands, and what comes `next`; by default, every open one."""
    return await _read(change_command.status, task=task)


@server.tool(annotations=_READ_ONLY)
async def search(words: str, limit: Annotated[int, Field(ge=1, le=500)] = 10) -> CallToolResult:
    """Search the repository's runs, Tasks, decisions, solutions and review findings."""
    return await _read(search_command.main, words=[words], limit=limit)


def _flags(**values: str | float | tuple[str, ...] | None) -> list[str]:
    """Returns the options that are set, then `--`, so that no client's text is read as one."""
    flags = []
    for key, value in values.items():
        name = key.replace("_", "-")
        if value is True:
            flags.append(f"--{name}")
        elif isinstance(value, tuple):
            flags += [f"--{name}={each}" for each in value]
        elif value is not False and value not in (None, ""):
            flags.append(f"--{name}={value}")
    return [*flags, "--json", "--"]


def _did_not_succeed(result: Line) -> bool:
    return result["outcome"] not in (Outcome.SUCCEEDED, Outcome.RUNNING)


def _names_no_run(result: Line) -> bool:
    return "run_id" not in result


async def _work(
    context: Context,
    arguments: list[str],
    *,
    stdin: str = "",
    cwd: str = ".",
    failed: Callable[[Line], bool] = _did_not_succeed,
) -> CallToolResult:
    """Runs a long command in a process of its own, and passes its progress on."""
    steps = itertools.count(1)

    async def report(line: Line) -> None:
        subject = line.get("task") or line.get("run_id") or "qq"
        await context.report_progress(next(steps), message=f"{subject}: {line.get('text', '')}")

    try:
        result = await calls.call(arguments, stdin=stdin, cwd=Path(cwd), report=report)
    except (QQError, OSError) as error:
        return _refusal(error)
    return _reply(result, failed=failed(result))


async def _read(command: Callable[..., None], listed: str = "", **values: Any) -> CallToolResult:
    """Calls a quick command in this process, which saves starting Python."""

    def capture() -> Line:
        with _stdout, redirect_stdout(io.StringIO()) as printed:
            config.reload()  # the operator may have edited it since the last request
            command(**values, as_json=True)
        result: Line = json.loads(printed.getvalue())
        if listed:
            result[listed] = [_only(_LISTED_KEYS[listed], row) for row in result[listed]]
        return result

    try:
        return _reply(await asyncio.to_thread(capture), failed=False)
    except (QQError, OSError) as error:
        return _refusal(error)


def _only(keys: tuple[str, ...], row: Line) -> Line:
    return {key: row[key] for key in keys}


def _refusal(error: QQError | OSError) -> CallToolResult:
    return _reply(output.error_result(error), failed=True)


def _reply(result: Line, failed: bool) -> CallToolResult:
    # A file name that is not UTF-8 would otherwise break the protocol's encoder.
    text = json.dumps(result, ensure_ascii=False).encode(errors="replace").decode()
    content = TextContent(type="text", text=text)
    return CallToolResult(content=[content], structured_content=json.loads(text), is_error=failed)
