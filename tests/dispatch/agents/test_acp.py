"""Declaring an ACP agent, and the corners of the protocol that the contract does not reach."""

import sys
from pathlib import Path

import pytest

from support.world import KEY, ROOT

SMALL = str(ROOT / "tests/fakes/small_acp_agent.py")


def dispatch(world, *arguments, name="small", flags=(), role="researcher", **changes):
    declared = {
        "command": [str(Path(sys.executable).resolve()), SMALL, *arguments],
        "read": [SMALL],
        "endpoints": [f"localhost:{world.model.server_port}"],
        "sessions": "~/.small",
        "loads": [],
    }
    world.configure(agents={name: declared | changes})
    return world.dispatch(role=role, flags=["--agent", "small", *flags])


def test_a_loaded_session_is_not_counted_twice_and_a_cost_of_zero_stays_unknown(confined):
    result = dispatch(confined)
    assert result["outcome"] == "succeeded", result["reason"]
    assert result["envelope"]["summary"] == "allow_once"
    usage = result["usage"]
    assert (usage["input"], usage["cache_read"], usage["output"]) == (120, 80, 20)
    assert usage["cost_usd"] is None
    tools = [
        s["attributes"]["gen_ai.tool.name"] for s in confined.spans() if s["name"] == "execute_tool"
    ]
    assert tools == ["structured_output"] * 2


@pytest.mark.parametrize(
    ("arguments", "options", "why"),
    [
        (["forgetful"], {}, "cannot continue a session"),
        ([], {"flags": ["--model", "big"]}, "no choice of model"),
        ([], {"role": "looker"}, "cannot take its shell away"),
        ([], {"credential": "SMALL_KEY"}, "Set SMALL_KEY"),
        ([], {"command": ["~/nowhere"]}, "not an executable file"),
        ([], {"command": ["bin/agent"]}, "relative"),
        ([], {"sessions": "~/../elsewhere"}, "sessions"),
        ([], {"endpoints": ["*"]}, "endpoints"),
        ([], {"name": "codex"}, "agents"),
        ([], {"endpoints": []}, "needs a `relay`, or else `endpoints`"),
        ([], {"relay": "scripted/model"}, "${QQ_RELAY_URL}"),
        ([], {"flags": ["--max-tokens", "9"]}, "only time can be capped"),
    ],
)
def test_an_unfit_or_misdeclared_agent_is_refused_saying_why(world, arguments, options, why):
    manifest = "---\nname: looker\ndescription: Looks.\ntools: [read]\ntimeout: 5m\n---\nLook.\n"
    world.write(world.home / ".config/qq/roles/looker.md", manifest)
    result = dispatch(world, *arguments, **options)
    assert result["outcome"] == "refused" and why in result["reason"], result


def test_a_key_that_no_relay_carries_is_kept_from_commands_and_masked(world):
    world.env["SMALL_KEY"] = KEY
    agent = """echo "agent=$SMALL_KEY" "$("$SHELL" -c 'echo command=${SMALL_KEY-none}')" >&2; :"""
    result = dispatch(world, command=["bash", "-c", agent], credential="SMALL_KEY")
    assert f"agent={'*' * len(KEY)} command=none" in result["reason"]
    world.configure(roles={"researcher": {"agent": "small"}})
    assert "SMALL_KEY (no relay" in world.qq("roles", "explain", "researcher").out
    assert "credential stays outside" in world.qq("roles", "explain", "reviewer").out


def test_a_command_cannot_read_the_agents_key_in_proc(confined):
    confined.env["SMALL_KEY"] = KEY
    look = "cat /proc/*/environ 2>/dev/null | grep -c SMALL_KEY=; cd; mkdir a; touch b; ln b a"
    agent = f"""echo "found=$("$SHELL" -c '{look} && echo "$0"' "and works")" >&2; :"""
    result = dispatch(confined, command=["bash", "-c", agent], credential="SMALL_KEY")
    assert "found=0 and works" in " ".join(result["reason"].split())


def test_the_protocols_word_for_any_failure_is_not_taken_for_an_outage(world):
    result = dispatch(world, "fail", "no such tool")
    assert (result["outcome"], result["turns"]) == ("failed", 1)
    assert "small failed: no such tool" in result["reason"]


def test_a_program_that_is_no_agent_fails_in_its_own_words(world):
    result = dispatch(world, command=["sh", "-c", "echo 'no such flag' >&2"])
    assert result["outcome"] == "failed" and "no such flag" in result["reason"]
    assert "Traceback" not in result["reason"]


@pytest.mark.parametrize(
    ("reason", "outcome", "turns", "why"),
    [("refusal", "failed", 1, "refused to go on"), ("max_tokens", "exhausted", 3, "output limit")],
)
def test_a_turn_that_stops_early_says_why(world, reason, outcome, turns, why):
    result = dispatch(world, "stop", reason)
    assert (result["outcome"], result["turns"]) == (outcome, turns) and why in result["reason"]
