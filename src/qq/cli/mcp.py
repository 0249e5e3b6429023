"""`qq mcp`"""

import os
import signal

from qq.cli import output

app = output.new_app()


@app.command()
def main(folder: output.Folder = None) -> None:
    """Serve dispatch, deliver, Tasks and runs to an MCP client, over stdin and stdout.

    Example: qq mcp ~/src/shop
    """
    from qq.cli.mcp_tools import server

    os.chdir(folder or ".")
    # KeyboardInterrupt would wait for the SDK's thread, which is blocked reading stdin.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    server.run("stdio")
