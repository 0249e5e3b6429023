"""Takes one turn with an ACP agent, and prints what it says. Runs inside the sandbox.

Usage: acp_driver.py PLAN.json < PROMPT
"""

import asyncio
import json
import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import Any

PLAN: dict[str, Any] = json.loads(Path(sys.argv[1]).read_bytes()) if __name__ == "__main__" else {}
sys.path += PLAN.get("libraries", [])

import acp  # noqa: E402
from acp import schema  # noqa: E402

_BEFORE_EACH_COMMAND = """
[ -n "${{BASH_EXECUTION_STRING-}}" ] && [ "$PPID" != {driver} ] || return 0
[ -n "${{{variable}+set}}" ] || return 0
unset {variable}
"""
_START_AGAIN_SHIELDED = """
(: < "/proc/$PPID/environ") 2>/dev/null || return 0
qq_words=()
while IFS= read -r -d '' qq_word; do qq_words+=("$qq_word"); done < "/proc/$$/cmdline"
exec -- {shield} "$BASH" "${{qq_words[@]:1}}"
"""


def say(kind: str, value: Any = None) -> None:
    print(json.dumps({kind: value}), flush=True)


class Client:
    """Offers no files and no terminal: the agent uses its own, and the sandbox bounds those."""

    def __init__(self) -> None:
        self.live = False  # loading a session replays it
        self.totals: dict[str, float] = {}  # for the whole session, earlier turns included

    def spent(self) -> dict[str, float]:
        """Returns what this turn added to the session's totals, and stores the new totals."""
        path = Path(PLAN["totals_file"])
        before = json.loads(path.read_bytes()) if path.exists() else {}
        path.write_text(json.dumps(before | self.totals))
        added = dict(self.totals)
        for kind, total in self.totals.items():
            earlier = before.get(kind, 0)
            if earlier <= total:  # a total that has shrunk was counted afresh
                added[kind] = total - earlier
        return added

    async def session_update(self, session_id: str, update: Any, **_: Any) -> None:
        if not self.live:
            return
        say("update", update.model_dump(mode="json", by_alias=True, exclude_none=True))
        if update.session_update == "usage_update":
            counts = dict(update.cumulative_usage or ())
            self.totals |= {kind: n for kind, n in counts.items() if isinstance(n, int)}
            if update.cost and update.cost.currency == "USD":
                self.totals["usd"] = update.cost.amount
        submitted = Path(PLAN["envelope"])
        if getattr(update, "status", None) == "completed" and submitted.exists():
            say("envelope", json.loads(submitted.read_bytes()))
            submitted.unlink()

    async def request_permission(self, options: list[Any], **_: Any) -> Any:
        outcome = {"outcome": "cancelled"}
        for option in options:
            if option.kind.startswith("allow"):
                outcome = {"outcome": "selected", "optionId": option.option_id}
                break
        return schema.RequestPermissionResponse.model_validate({"outcome": outcome})


def _text(text: str) -> Any:
    return schema.TextContentBlock(type="text", text=text)


class Unfit(Exception):
    """The agent lacks something that the run needs."""


async def choose_model(agent: Any, session: str, options: list[Any]) -> None:
    model = PLAN["model"]
    option = next((option for option in options if option.category == "model"), None)
    if not option:
        raise Unfit("it offers no choice of model")
    try:
        await agent.set_config_option(session_id=session, config_id=option.id, value=model)
    except acp.RequestError as error:
        raise Unfit(f"it turned down the model '{model}' ({error})") from None


async def open_session(agent: Any, remembered: Path) -> str:
    can = (await agent.initialize(protocol_version=acp.PROTOCOL_VERSION)).agent_capabilities
    resumes = can and can.session_capabilities and can.session_capabilities.resume is not None
    if not (resumes or (can and can.load_session)):
        raise Unfit("it cannot continue a session, which repairs and resuming need")
    servers = [
        schema.McpServerStdio(name=name, command=argv[0], args=argv[1:], env=[])
        for name, argv in PLAN["servers"].items()
    ]
    place = {"cwd": os.getcwd(), "mcp_servers": servers}
    if remembered.exists():
        session = remembered.read_text()
        reopen = agent.resume_session if resumes else agent.load_session
        opened = await reopen(session_id=session, **place)
    else:
        opened = await agent.new_session(**place)
        session = opened.session_id
    if PLAN["model"]:
        await choose_model(agent, session, opened.config_options or [])
    return session


async def take_turn() -> None:
    client = Client()
    remembered = Path(PLAN["session_file"])
    prompt = [_text(sys.stdin.buffer.read().decode())]
    if not remembered.exists():  # few agents take a system prompt
        prompt.insert(0, _text(PLAN["briefing"] + "\n\n"))
    spawned = acp.spawn_agent_process(client, *PLAN["argv"], env=os.environ)  # type: ignore[arg-type]
    async with spawned as (agent, _):
        session = await open_session(agent, remembered)
        remembered.write_text(session)
        client.live = True
        error = reason = None
        try:
            reason = (await agent.prompt(session_id=session, prompt=prompt)).stop_reason
        except acp.RequestError as failure:
            error = str(failure)
            if failure.data:
                error += f" {json.dumps(failure.data)}"
    say("ended", {"spent": client.spent(), "error": error, "reason": reason})
    say("settled")  # only now has the agent closed its session files


def keep_sessions() -> None:
    """Links the agent's sessions to a lasting folder, since the home folder is thrown away."""
    link = Path.home() / PLAN["sessions"]
    link.parent.mkdir(parents=True, exist_ok=True)
    if link.is_symlink():
        link.unlink()
    shutil.rmtree(link, ignore_errors=True)
    Path(PLAN["kept"]).mkdir(exist_ok=True)
    link.symlink_to(PLAN["kept"])


def keep_from_commands(variable: str) -> None:
    """Has bash drop `variable` before each command. The agent's own launcher keeps it."""
    script = Path(sys.argv[1]).with_name("commands.sh")
    text = _BEFORE_EACH_COMMAND.format(driver=os.getpid(), variable=variable)
    if PLAN["shield"]:
        text += _START_AGAIN_SHIELDED.format(shield=shlex.join(PLAN["shield"]))
    script.write_text(text)
    os.environ["BASH_ENV"] = str(script)
    os.environ["SHELL"] = "/bin/bash"


if __name__ == "__main__":
    keep_sessions()
    if PLAN["credential"]:
        keep_from_commands(PLAN["credential"])
    try:
        asyncio.run(take_turn())
    except Unfit as reason:
        say("unfit", str(reason))
    except (acp.RequestError, OSError) as error:
        sys.exit(f"{error} {getattr(error, 'data', None) or ''}")
