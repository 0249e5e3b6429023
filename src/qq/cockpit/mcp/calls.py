"""Long qq commands for the MCP server. Each has its own process, since TERM is what cancels one."""

import asyncio
import json
import os
import tempfile
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

from qq.core import paths, process
from qq.core.errors import Outcome, QQError
from qq.core.files import MB

Line = dict[str, Any]
_workers = ThreadPoolExecutor(max_workers=64)


async def call(
    arguments: list[str], *, stdin: str, cwd: Path, report: Callable[[Line], Awaitable[None]]
) -> Line:
    """Runs `qq ARGUMENTS`, which include --json. Reports its progress, and returns its result."""
    if any("\0" in part for part in arguments):
        raise QQError("An argument holds a NUL character.")
    if not cwd.is_dir():
        raise QQError(f"{cwd} is not a folder.")
    loop = asyncio.get_running_loop()
    progress: asyncio.Queue[Line | None] = asyncio.Queue()

    def tell(line: Line) -> None:
        with suppress(RuntimeError):  # the client has gone, and the loop has closed
            loop.call_soon_threadsafe(progress.put_nowait, line)

    read_end, write_end = os.pipe()
    run = partial(_run, arguments, stdin=stdin, cwd=cwd, tell=tell, cancel_pipe=os.fdopen(read_end))
    ended = loop.run_in_executor(_workers, run)
    ended.add_done_callback(lambda _: progress.put_nowait(None))
    try:
        while line := await progress.get():
            await report(line)
        return await ended
    finally:
        os.close(write_end)  # cancels the command, if it still runs
        ended.cancel()


def _run(
    arguments: list[str],
    *,
    stdin: str,
    cwd: Path,
    tell: Callable[[Line], None],
    cancel_pipe: IO[str],
) -> Line:
    """Runs qq until it ends or `cancel_pipe` closes. Tells each event, and returns the result."""
    pipe = cancel_pipe.fileno()
    argv = [*paths.python_module("qq.cockpit.mcp.cancelable"), str(pipe), *arguments]
    with cancel_pipe, tempfile.TemporaryFile() as feed, tempfile.TemporaryFile() as notes:
        feed.write(stdin.encode())
        feed.seek(0)
        with process.spawn(argv, cwd=cwd, stdin=feed, stderr=notes, pass_fds=[pipe]) as child:
            result = _last_result(process.lines(child, lambda: None, longest=256 * MB), tell)
        if result is None:
            notes.seek(0)
            said = notes.read()[-2000:].decode(errors="replace").strip()
            raise QQError(f"No result came from qq ({child.returncode}). {said}", Outcome.FAILED)
    return result


def _last_result(printed: Iterable[bytes], tell: Callable[[Line], None]) -> Line | None:
    result = None
    for raw in printed:
        try:
            line: Line = json.loads(raw)
        except json.JSONDecodeError:
            continue
        if "event" in line:
            tell(line)
        else:
            result = line
    return result
