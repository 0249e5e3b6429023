"""The same dispatch and Task listing through the command line, Pi's tools and MCP.

Pi and the MCP server are already running, as they are all day; their own start is timed apart.
"""

import time
from contextlib import contextmanager
from functools import partial

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from harness import QQ, race, scratch_world, timed
from support.backlog import write_task
from support.pi import operator_pi

ORDER = {"role": "researcher", "order": "Look around"}


@contextmanager
def mcp_client(world):
    """Yields a maker of contenders, each of which calls one tool."""
    server = StdioServerParameters(command=str(QQ), args=["mcp"], env=world.env, cwd=world.repo)
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(server)) as client,
    ):

        def call(tool, arguments):
            started = time.perf_counter()
            reply = portal.call(client.call_tool, tool, arguments)
            assert not reply.is_error, reply
            return time.perf_counter() - started

        yield lambda tool, **arguments: partial(call, tool, arguments)


def in_pi(pi, tool, **arguments):
    """A contender timed from the tool's start to its end, without the model's turns around it."""

    def run():
        pi.begin(tool, **arguments)
        pi.until("tool_execution_start")
        started = time.perf_counter()
        ended = pi.until("tool_execution_end")
        seconds = time.perf_counter() - started
        assert not ended["isError"], ended
        pi.until("agent_settled")
        return seconds

    return run


def start_of_mcp(world):
    started = time.perf_counter()
    with mcp_client(world):
        return time.perf_counter() - started


def start_of_pi(world, *flags):
    started = time.perf_counter()
    with operator_pi(world, *flags) as pi:
        pi.ask("get_state")
        return time.perf_counter() - started


with scratch_world() as world:
    where = {"cwd": world.repo, "env": world.env}
    with mcp_client(world) as over_mcp, operator_pi(world) as pi:
        contenders = {
            "qq dispatch": timed([QQ, "dispatch", *ORDER.values(), "--json"], **where),
            "Pi: delegate": in_pi(pi, "delegate", orders=[ORDER]),
            "MCP: dispatch": over_mcp("dispatch", **ORDER),
        }
        race("A read-only dispatch whose model answers at once", contenders, 5)
        for number in (50, 1000):
            for n in range(1, number + 1):
                write_task(world, f"T-{n}", f"Handle refund case {n}", criteria=["It has a test"])
            world.commit({})
            contenders = {
                "qq task list --json": timed([QQ, "task", "list", "--json"], **where),
                "Pi: the same, through its bash tool": in_pi(pi, "bash", command=f"'{QQ}' task list --json"),
                "MCP: tasks": over_mcp("tasks"),
            }  # fmt: skip
            race(f"Listing {number:,} Tasks", contenders, 5)
    contenders = {
        "Pi without extensions": partial(start_of_pi, world, "--no-extensions"),
        "Pi with qq's extensions": partial(start_of_pi, world),
        "qq mcp": partial(start_of_mcp, world),
    }
    race("Starting, until the first answer", contenders, 3)
