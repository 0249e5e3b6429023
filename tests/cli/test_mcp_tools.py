import asyncio

from mcp import Client, StdioServerParameters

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
