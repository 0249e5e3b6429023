"""The relay as a confined delegate, and the checks after it, meet it."""

import json
from types import SimpleNamespace

import pytest

from fakes.provider import Provider, events, reply
from qq.core.errors import QQError
from qq.dispatch.budget import Budget
from qq.dispatch.events import Event
from qq.dispatch.relaying import SIGN_OFF_CALLS, Meter
from qq.models.scripted import Reply, bash, envelope
from qq.observe.usage import Usage
from support.agents import offer
from support.world import KEY, commit

# A repository's test that has been given the delegate's own way to its model.
LIVE_TEST = """
import json, sys, urllib.request
url, placeholder = open("way.txt").read().split()
body = json.dumps({"messages": [], "live": "x" * 40_000}).encode()
headers = {"Authorization": f"Bearer {placeholder}"}
for _ in range(int(sys.argv[1])):
    urllib.request.urlopen(urllib.request.Request(f"{url}/chat/completions", body, headers)).read()
"""
NOTE_THE_WAY = (
    """echo $QQ_RELAY $(grep -o 'sk-qq-[a-z0-9-]*' "$PI_CODING_AGENT_DIR/auth.json") > way.txt"""
)


def play(world, *steps):
    """Scripts the delegate, and returns the list that the live test's calls will go in."""
    world.commit({"live_test.py": LIVE_TEST})
    remaining = iter(steps)
    live = []

    def script(request):
        if "live" in request.body:
            live.append(request)
            return Reply("Hello.")
        return next(remaining, steps[-1])

    world.model.script = script
    return live


def test_a_commands_own_calls_count_and_stop_at_the_budget(confined):
    live = play(confined, bash(f"{NOTE_THE_WAY}; python3 live_test.py 20"), envelope())
    result = confined.dispatch(flags=["--max-tokens", "25000"])
    assert result["outcome"] == "exhausted" and "budget" in result["reason"], result
    assert len(live) == 3 and result["usage"]["input"] > 30_000
    assert live[0].headers["authorization"] == f"Bearer {KEY}"


def test_a_check_cannot_reach_the_relay_even_with_the_placeholder(confined):
    confined.gate(checks=["test -s way.txt", "! python3 live_test.py 1"])
    live = play(confined, bash(f"{NOTE_THE_WAY}; python3 live_test.py 1"), commit(), envelope())
    result = confined.dispatch()
    assert (result["outcome"], len(live)) == ("succeeded", 1), result


def test_bedrock_is_reached_with_its_bearer_token(confined):
    model = "amazon-bedrock/amazon.nova-2-lite-v1:0"
    with Provider(lambda _: reply("bedrock-converse-stream")) as provider:
        moved = {"providers": {"amazon-bedrock": {"baseUrl": provider.origin}}}
        confined.write(confined.pi / "models.json", json.dumps(moved))
        env = {"AWS_BEARER_TOKEN_BEDROCK": KEY, "AWS_REGION": "eu-west-1"}
        flags = ["--model", model, "--max-tokens", "1"]
        result = confined.dispatch(role="researcher", flags=flags, env=env)
    assert result["usage"]["output"] == 50, result
    [asked] = provider.requests
    assert asked.target == "/model/amazon.nova-2-lite-v1%3A0/converse-stream"
    assert asked.headers["authorization"] == f"Bearer {KEY}"


def test_calls_with_no_count_cost_an_unknown_sum_and_still_meet_the_budget(world):
    choice = {"index": 0, "delta": {"content": "Hmm."}, "finish_reason": "stop"}
    with Provider(lambda _: events({"choices": [choice]})) as provider:
        offer(world, "mute", "openai-completions", provider.origin, "m")
        result = world.dispatch(
            role="researcher", flags=["--model", "mute/m", "--budget", "0.0001"]
        )
    assert "budget" in result["reason"] and len(provider.requests) == 1
    assert (result["usage"]["cost_usd"], result["usage"]["unpriced_calls"]) == (None, 1)


def test_a_provider_that_quotes_the_key_leaks_it_nowhere(world):
    result = world.dispatch(Reply(f"Incorrect key {KEY}", status=401), role="researcher")
    assert f"401 Incorrect key {'*' * len(KEY)}. Check the key" in result["reason"]
    kept = [path for path in world.state.rglob("*") if path.is_file()]
    assert [path for path in kept if KEY.encode() in path.read_bytes()] == []


def test_a_relay_that_cannot_start_says_why(world):
    junk = world.write(world.root / "junk.pem", "no certificate")
    result = world.dispatch(role="researcher", env={"NODE_EXTRA_CA_CERTS": str(junk)})
    assert result["outcome"] == "failed" and "NODE_EXTRA_CA_CERTS" in result["reason"]


def test_envelopes_do_not_lift_a_budget_for_good():
    budget = Budget("run", tokens=1, spent=Usage(input=1))
    meter = Meter(SimpleNamespace(budgets=(budget,)))
    assert not meter.may_call()
    for _ in range(SIGN_OFF_CALLS):
        meter.see(Event("envelope"))
        assert meter.may_call()
        meter.check()
    meter.see(Event("envelope"))
    assert not meter.may_call()
    with pytest.raises(QQError, match="budget"):
        meter.check()
