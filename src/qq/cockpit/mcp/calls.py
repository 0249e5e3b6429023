"""Long qq commands for the MCP server. Each has its own process, since TERM is what cancels one."""

import asyncio
import json
import os
import tempfile
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from qq.core import paths, process
from qq.core.errors import Outcome, QQError
from qq.core.files import MB

Line = dict[str, Any]
_workers = ThreadPoolExecutor(max_workers=64)


async def call(
    arguments: list[str], stdin: str, cwd: Path, report: Callable[[Line], Awaitable[None]]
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

    theirs, ours = os.pipe()
    ended = loop.run_in_executor(_workers, _run, arguments, stdin, cwd, tell, os.fdopen(theirs))
    ended.add_done_callback(lambda _: progress.put_nowait(None))
    try:
        while line := await progress.get():
            await report(line)
        return await ended
    finally:
        os.close(ours)
        ended.cancel()


def _run(
    arguments: list[str], stdin: str, cwd: Path, tell: Callable[[Line], None], tether: IO[str]
) -> Line:
    argv = [*paths.python_module("qq.cockpit.mcp.tether"), str(end := tether.fileno()), *arguments]
    result = None
    with tether, tempfile.TemporaryFile() as feed, tempfile.TemporaryFile() as notes:
        feed.write(stdin.encode())
        feed.seek(0)
        with process.spawn(argv, cwd=cwd, stdin=feed, stderr=notes, pass_fds=[end]) as child:
            for raw in process.lines(child, lambda: None, longest=256 * MB):
                with suppress(json.JSONDecodeError):
                    line: Line = json.loads(raw)
                    if "event" in line:
                        tell(line)
                    else:
                        result = line
        if result is None:
            notes.seek(0)
            said = notes.read()[-2000:].decode(errors="replace").strip()
            raise QQError(f"No result came from qq ({child.returncode}). {said}", Outcome.FAILED)
    return result
