import asyncio

from mcp import Client, StdioServerParameters

from qq.cli import mcp_tools
from qq.core import config
from qq.models import scripted
from support.world import QQ


def test_a_run_and_its_resumption_can_be_capped_in_tokens(world):
    world.script(scripted.bash("true"))

    async def main():
        server = StdioServerParameters(
            command=QQ[0], args=[*QQ[1:], "mcp"], env=world.env, cwd=world.repo
        )
        async with Client(server) as client:
            order = {"role": "researcher", "order": "Look", "max_tokens": 1}
            first = (await client.call_tool("dispatch", order)).structured_content
            again = {"run": first["run_id"], "max_tokens": 2}
            return first, (await client.call_tool("resume_run", again)).structured_content

    for cap, result in enumerate(asyncio.run(asyncio.wait_for(main(), 240)), 1):
        assert result["outcome"] == "exhausted" and f"budget of {cap} token" in result["reason"]


def test_each_request_goes_by_the_config_as_it_is_then(inside):
    async def sandbox_at_a_request(client, chosen):
        inside.write(config.operator_file(), f"sandbox: {chosen}")
        assert not (await client.call_tool("runs", {})).is_error
        return config.operator_config().sandbox

    async def main():
        async with Client(mcp_tools.server) as client:
            assert await sandbox_at_a_request(client, "landstrip") == "landstrip"
            assert await sandbox_at_a_request(client, "bubblewrap") == "bubblewrap"

    asyncio.run(main())
