"""Each everyday command through the command line, Pi and MCP, at a usual size and ten times that.

Pi and the MCP server are already running, as they are all day; their own start is timed apart.
The model answers at once. `--rounds N` repeats each command N times, after a warm-up.
"""

import argparse
import json
import shlex
import statistics
import time
from contextlib import contextmanager
from functools import partial

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from harness import QQ, add_files, race, scratch_world, timed
from qq.core import paths
from qq.models import scripted
from studio import store_history
from support.backlog import write_task
from support.pi import operator_pi
from support.studio import repository
from support.world import wait_for

PART = {"key": "a", "title": "Do it", "description": "All of it.", "criteria": ["It works"]}
PLAN = {"title": "Gift cards", "approach": "Keep a ledger.", "tasks": [PART]}
ANSWER = scripted.envelope(f"```json\n{json.dumps(PLAN)}\n```")
COUNCIL = f"--model {scripted.MODEL}:low --model {scripted.MODEL}:high"
# Each command, with its MCP tool and that tool's arguments if it has one.
COMMANDS = {
    "task list": ("tasks", {}),
    "task ready": ("tasks", {"ready": True}),
    "change status": ("change_status", {}),
    "change finish": ("finish_changes", {}),
    "runs list": ("runs", {}),
    "search refund": ("search", {"words": "refund"}),
    "learn --dry-run": None,
    "check": None,
    "shell -c true": None,
    "doctor --live": None,
    "dispatch researcher Look": ("dispatch", {"role": "researcher", "order": "Look"}),
    "plan Cards": ("plan", {"text": "Cards"}),
    f"ask --council {COUNCIL} Why": None,
}
# qq is not installed in the scratch home, and a plan waits to be accepted.
EXITS = {"doctor": 1, "plan": 2}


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


def fill(world, scale):
    add_files(world, 1000 * scale)
    world.gate(checks=["true"])
    paths.state_dir = lambda: world.state
    store_history(world, repository(world.repo), runs=200 * scale, days=60)
    for n in range(10_001, 10_001 + 100 * scale):
        write_task(world, f"T-{n}", f"Handle refund case {n}", criteria=["It has a test"])


def on_command_line(world, words):
    arguments = shlex.split(words)
    expected = EXITS.get(arguments[0], 0)
    return timed([QQ, *arguments], expected=expected, cwd=world.repo, env=world.env)


def row(name, contenders, rounds):
    cells = ""
    for contender in contenders:
        times = [contender() for _ in range(rounds + 1)]
        cells += f"{statistics.median(times[1:]) * 1000:9.0f}"
    print(f"  {name.partition(' --model')[0]:<28}{cells}", flush=True)


def time_commands(world, rounds):
    world.script(ANSWER)
    with mcp_client(world) as over_mcp, operator_pi(world) as pi:
        for words, tool in COMMANDS.items():
            contenders = [on_command_line(world, words)]
            if tool:
                name, arguments = tool
                in_bash = in_pi(pi, "bash", command=f"'{QQ}' {words} --json; true")
                contenders += [in_bash, over_mcp(name, **arguments)]
            row(words, contenders, rounds)


def time_interruptions(world, rounds):
    """Steers and cancels a delivery whose delegate runs one short command after another."""
    world.script(lambda request: scripted.bash(f"sleep 0.2; echo {len(request.messages)}"))

    def during_a_delivery(interrupt):
        seen = len(world.model.requests)
        delivery = world.start("deliver", "T-10001")
        wait_for(lambda: len(world.model.requests) > seen)
        [run] = world.qq("runs", "list", "--limit", "1", "--json").result["runs"]
        seconds = interrupt(run["run_id"])()
        delivery.terminate()
        world.finish(delivery)
        return seconds

    with mcp_client(world) as over_mcp:
        steers = (
            lambda run: on_command_line(world, f"runs steer {run} Hurry"),
            lambda run: over_mcp("steer_run", run=run, text="Hurry"),
        )
        cancels = (
            lambda _: on_command_line(world, "change cancel T-10001"),
            lambda _: over_mcp("cancel_change", task="T-10001"),
        )
        for name, ways in {"runs steer": steers, "change cancel": cancels}.items():
            row(name, [partial(during_a_delivery, way) for way in ways], rounds)


def time_starts(world):
    contenders = {
        "Pi without extensions": partial(start_of_pi, world, "--no-extensions"),
        "Pi with qq's extensions": partial(start_of_pi, world),
        "qq mcp": partial(start_of_mcp, world),
    }
    race("Starting, until the first answer", contenders, 3)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rounds", type=int, default=3)
options = parser.parse_args()
for scale in (1, 10):
    with scratch_world() as world:
        fill(world, scale)
        size = f"{1000 * scale:,} files, {100 * scale:,} Tasks, {200 * scale:,} runs"
        print(f"{size}: milliseconds on the command line, through Pi's bash and through MCP")
        time_commands(world, options.rounds)
        print("  The same on the command line and through MCP, during a delivery")
        time_interruptions(world, rounds=1)
with scratch_world() as world:
    time_starts(world)
