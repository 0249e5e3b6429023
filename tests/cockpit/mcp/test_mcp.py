import asyncio
import json
import os
import signal

import pytest
from mcp import Client, StdioServerParameters

from qq.models import scripted
from support import delivery
from support.backlog import write_task
from support.world import QQ, commit, sleeper, survivors, wait_for


def talk(world, conversation, folder=None):
    """Runs `conversation(client)` against `qq mcp`, through the SDK's client."""

    async def main():
        arguments = [*QQ[1:], "mcp", str(folder or world.repo)]
        server = StdioServerParameters(command=QQ[0], args=arguments, env=world.env, cwd=world.home)
        async with Client(server) as client:
            await asyncio.wait_for(conversation(client), 240)

    asyncio.run(main())


async def call(client, tool, failed=False, progress=None, **arguments):
    async def note(number, _total, message):
        progress.append((number, message))

    told = None if progress is None else note
    reply = await client.call_tool(tool, arguments, progress_callback=told)
    assert reply.is_error == failed, reply
    assert json.loads(reply.content[0].text) == reply.structured_content
    return reply.structured_content


def test_tasks_are_read_afresh_and_match_the_command_line(world):
    write_task(world, "T-1", "Größe", plan="Measure it.")
    write_task(world, "T-2", "Second", dependencies=["T-1"])

    async def conversation(client):
        tools = (await client.list_tools()).tools
        reading = {
            tool.name for tool in tools if tool.annotations and tool.annotations.read_only_hint
        }
        assert reading == {"tasks", "task", "runs", "run_status", "change_status", "search"}
        listed, ready, shown = await asyncio.gather(
            call(client, "tasks"), call(client, "tasks", ready=True), call(client, "task", id="1")
        )
        assert [(t["id"], t["waiting_on"]) for t in listed["tasks"]] == [
            ("T-1", []),
            ("T-2", ["T-1"]),
        ]
        assert [task["title"] for task in ready["tasks"]] == ["Größe"]
        assert shown == world.qq("task", "show", "T-1", "--json").result
        [hit] = (await call(client, "search", words="GRÖSSE measured"))["hits"]
        assert (hit["kind"], hit["title"]) == ("task", "T-1: Größe")
        write_task(world, "T-1", "Größe", status="Done")
        assert [t["id"] for t in (await call(client, "tasks", ready=True))["tasks"]] == ["T-2"]

    talk(world, conversation)


def test_bad_input_is_an_error_that_names_its_cause_and_the_server_goes_on(world):
    async def conversation(client):
        for tool, arguments, cause in [
            ("dispatch", {"role": "--help", "order": "Work"}, "Unknown role"),
            ("dispatch", {"role": "a\0b", "order": "Work"}, "NUL"),
            ("dispatch", {"role": "researcher", "order": "x" * 5_000_000}, "limit of 4 MB"),
            ("dispatch", {"role": "researcher", "order": "Work", "checkout": "gone"}, "gone"),
            ("deliver", {}, "Task"),
            ("task", {"id": "T-9"}, "T-9"),
            ("deliver", {"tasks": ["T-1"], "labels": ["--json"], "stack": True}, "--ready"),
            ("plan", {"text": "Unseen", "accept": True}, "shown"),
            ("change_status", {"task": "T-9"}, "T-9"),
            ("cancel_change", {"task": "T-9"}, "T-9"),
            ("steer_run", {"run": "nope", "text": "Stop"}, "No run is named"),
            ("run_status", {}, "no runs yet"),
            ("cancel_run", {"run": "../x"}, "No run is named"),
        ]:
            result = await call(client, tool, failed=True, **arguments)
            assert result["outcome"] == "refused" and cause in result["reason"], result

    talk(world, conversation)
    assert world.model.requests == []


def test_a_dispatch_reports_progress_and_a_blocked_run_can_be_answered(world):
    world.gate(checks=["test -f feature.txt"])
    world.script(scripted.envelope("Which name?", "blocked"), commit(), scripted.envelope())

    async def conversation(client):
        seen = []
        order = "-n $(touch owned)"
        asked = await call(client, "dispatch", True, seen, role="implementer", order=order)
        assert asked["outcome"] == "blocked" and order in world.model.requests[0].last
        assert [number for number, _ in seen] == list(range(1, len(seen) + 1))
        assert any(text.startswith(f"{asked['run_id']}: implementer on") for _, text in seen)
        done = await call(client, "resume_run", run=asked["run_id"], text="feature.txt")
        assert (done["gate"], done["files_changed"]) == ("green", ["feature.txt"])
        assert await call(client, "run_status") == done == world.qq("runs", "show", "--json").result
        assert [run["run_id"] for run in (await call(client, "runs"))["runs"]] == [done["run_id"]]

    talk(world, conversation)


def test_a_plan_makes_tasks_only_once_it_is_accepted(world):
    write_task(world, "T-1", "Earlier")
    part = {"key": "a", "title": "Store cards", "description": "Now.", "criteria": ["Stored"]}
    plan = json.dumps({"title": "Gift cards", "approach": "A ledger.", "tasks": [part]})
    world.script(scripted.envelope(f"```json\n{plan}\n```"))

    async def conversation(client):
        proposed = await call(client, "plan", text="--yes, gift cards")
        assert proposed["outcome"] == "blocked" and proposed["plan"]["title"] == "Gift cards"
        assert len((await call(client, "tasks"))["tasks"]) == 1
        [made] = (await call(client, "plan", run=proposed["run_id"], accept=True))["tasks"]
        assert (await call(client, "task", id=made))["title"] == "Store cards"
        assert await call(client, "change_status") == {"changes": []}
        assert (await call(client, "finish_changes"))["retired"] == {}

    talk(world, conversation)


def test_named_new_and_ready_tasks_are_delivered(world):
    delivery.prepare(world)

    async def conversation(client):
        seen = []
        done = await call(client, "deliver", progress=seen, tasks=["T-1"])
        assert (done["outcome"], done["gate"]) == ("succeeded", "green")
        assert world.git("show", f"{done['branch']}:feature.txt") == "done"
        assert any(text.startswith("T-1: ") for _, text in seen)
        made = await call(client, "deliver", new="--add another")
        assert (made["task"], made["title"]) == ("T-2", "--add another")
        batch = await call(client, "deliver", ready=True, jobs=1, budget=5)
        assert [task["branch"] for task in batch["tasks"]] == [done["branch"], made["branch"]]

    talk(world, conversation)


@pytest.mark.parametrize("detach", [False, True])
def test_cancelling_the_call_or_the_run_stops_it_and_keeps_its_commits(world, detach):
    world.script(commit(), scripted.bash(sleep := sleeper()))

    async def conversation(client):
        order = {"role": "implementer", "order": "Work", "detach": detach}
        pending = asyncio.create_task(call(client, "dispatch", **order))
        await asyncio.to_thread(wait_for, lambda: survivors(sleep))
        if detach:
            await call(client, "cancel_run", run=(await pending)["run_id"])
        else:
            pending.cancel()
        while (run := await call(client, "run_status"))["outcome"] == "running":
            await asyncio.sleep(0.05)
        assert (run["outcome"], run["files_changed"]) == ("canceled", ["feature.txt"])
        assert not survivors(sleep)

    talk(world, conversation)


@pytest.mark.parametrize("ending", ["closed", signal.SIGINT, signal.SIGKILL])
def test_a_server_that_ends_cancels_its_runs_and_wrote_only_the_protocol(world, ending):
    world.script(scripted.bash(sleep := sleeper()))
    server = world.start("mcp")

    def send(method, **more):
        print(
            json.dumps({"jsonrpc": "2.0", "method": method, **more}), file=server.stdin, flush=True
        )

    client = {"name": "test", "version": "1"}
    send("initialize", id=1, params={"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client})  # fmt: skip
    assert json.loads(server.stdout.readline())["result"]["serverInfo"]["name"] == "qq"
    send("notifications/initialized")
    order = {"role": "researcher", "order": "Wait"}
    send("tools/call", id=2, params={"name": "dispatch", "arguments": order, "_meta": {"progressToken": 1}})  # fmt: skip
    wait_for(lambda: survivors(sleep))
    if ending != "closed":
        os.kill(server.pid, ending)
        server.wait()
    messages = [json.loads(line) for line in world.finish(server).out.splitlines()]
    assert messages and all(message["jsonrpc"] == "2.0" for message in messages)
    wait_for(lambda: world.qq("runs", "show", "--json").result["outcome"] == "canceled")
    assert not survivors(sleep)


def test_a_detached_run_can_be_steered(world):
    def script(request):
        steered = any("--use v2" in text for text in request.texts("user"))
        return scripted.envelope("Used v2.") if steered else scripted.bash("sleep 6")

    world.model.script = script

    async def conversation(client):
        started = await call(client, "dispatch", role="researcher", order="Look", detach=True)
        await call(client, "steer_run", run=started["run_id"], text="--use v2")
        while (run := await call(client, "run_status"))["outcome"] == "running":
            await asyncio.sleep(0.2)
        assert run["envelope"]["summary"] == "Used v2."

    talk(world, conversation)
