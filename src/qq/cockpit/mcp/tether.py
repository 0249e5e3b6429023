"""qq, sending itself TERM when the MCP server's end of a pipe closes.

A cancelled call closes it, and so does any death of the server, `kill -9` included.
Usage: python -m qq.cockpit.mcp.tether TETHER_FD ARGUMENT...
"""

import os
import runpy
import signal
import sys
import threading


def _watch(tether: int) -> None:
    os.read(tether, 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_watch, args=[int(sys.argv.pop(1))], daemon=True).start()
    runpy.run_module("qq", run_name="__main__")
