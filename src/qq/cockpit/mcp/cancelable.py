"""Runs qq, and sends it TERM when the MCP server's end of a pipe closes.

A cancelled call closes it, and so does any death of the server, `kill -9` included.
Usage: python -m qq.cockpit.mcp.cancelable PIPE_FD ARGUMENT...
"""

import os
import runpy
import signal
import sys
import threading


def _terminate_when_closed(pipe: int) -> None:
    os.read(pipe, 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    pipe = int(sys.argv.pop(1))
    threading.Thread(target=_terminate_when_closed, args=[pipe], daemon=True).start()
    runpy.run_module("qq", run_name="__main__")
