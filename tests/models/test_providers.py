"""Budgets, provider limits, expiring tokens and fallback models."""

import json
import time
from http.server import BaseHTTPRequestHandler

import pytest

from qq.models import providers
from qq.models.scripted import Reply, bash, envelope
from support.supplies import PINS
from support.world import commit, wait_for


def in_order(world, *replies):
    remaining = iter(replies)
    world.model.script = lambda _: next(remaining)


def slow_retries(world):
    """As in real use, Pi's own retry does not race qq's reading of the error."""
    settings = json.loads((world.pi / "settings.json").read_text())
    world.write(
        world.pi / "settings.json", json.dumps(settings | {"retry": {"baseDelayMs": 30000}})
    )


def two_models(world, **more):
    entry = {"baseUrl": world.model.url, "api": "openai-completions", "apiKey": "dummy"}
    entry["models"] = [{"id": "first"}, {"id": "second"}]
    world.write(world.pi / "models.json", json.dumps({"providers": {"mine": entry, **more}}))
    world.configure(roles={"researcher": {"model": ["mine/first", "xai/grok-4.7", "mine/second"]}})


@pytest.mark.parametrize("cap", [["--budget", "0.005"], ["--max-tokens", "4000"]])
def test_a_budget_stops_a_running_delegate_and_resuming_continues_its_session(world, cap):
    stopped = world.dispatch(
        commit(), bash("sleep 1"), bash("sleep 1"), bash("true"), envelope(), flags=cap
    )
    assert (stopped["outcome"], stopped["exit"]) == ("exhausted", 2) and "budget" in stopped[
        "reason"
    ]
    assert len(world.model.requests) < 5 and stopped["files_changed"] == ["feature.txt"]
    assert world.qq("runs", "resume", stopped["run_id"]).code == 0
    assert sum("Add a feature" in text for text in world.model.requests[-1].texts("user")) == 1


def test_an_envelope_that_has_been_paid_for_counts(world):
    assert world.dispatch(role="researcher", flags=["--max-tokens", "1"])["outcome"] == "succeeded"


def test_a_money_cap_on_a_model_with_no_price_is_refused(world):
    two_models(world)
    result = world.dispatch(role="researcher", flags=["--budget", "5"])
    assert result["outcome"] == "refused" and "no known price" in result["reason"]


def test_a_limit_pauses_every_run_on_the_provider_until_its_reset(world):
    slow_retries(world)
    limit = Reply("Rate limit reached. Please try again in 8s.", status=429)
    in_order(world, commit(), limit, envelope(), envelope())
    first = world.start("dispatch", "implementer", "Add a feature", "--json")
    [pause] = wait_for(lambda: list(world.state.glob("pauses/*.json")))
    second = world.start("dispatch", "researcher", "Look", "--json")
    done = [world.finish(process) for process in (first, second)]
    assert [d.result["outcome"] for d in done] == ["succeeded"] * 2 and "paused until" in done[
        0
    ].err
    _, refused, *later = world.model.requests
    assert all(request.arrived - refused.arrived >= 8 for request in later)
    assert any(len(request.texts("tool")) == 1 for request in later), "the same session"
    assert "key" not in pause.read_text()


def test_a_retry_after_header_is_a_stated_reset(world, monkeypatch):
    slow_retries(world)

    def end_headers(handler, end=BaseHTTPRequestHandler.end_headers):
        handler.send_header("Retry-After", str(3 * 86400))
        end(handler)

    monkeypatch.setattr(BaseHTTPRequestHandler, "end_headers", end_headers)
    result = world.dispatch(Reply("No.", status=429), role="researcher")
    assert (result["outcome"], result["exit"], len(world.model.requests)) == ("paused", 2, 1)
    assert "lasts until" in result["reason"]


@pytest.mark.parametrize(
    ("said", "seconds"),
    [
        ("You have hit your ChatGPT usage limit (plus plan). Try again in ~42 min.", 2520),
        ("429 Rate limit reached. Please try again in 6m0s.", 360),
        ("429 try again in 1h 2 minutes", 3720),
        ("429 Please try again in 750ms.", 0.75),
        ("429 slow down (retry after 30s)", 30),
        ("429 Please retry after 20 seconds.", 20),
        ('429 {"resets_at": 1000000600}', 600),
        ("Usage limit reached; resets at 2001-09-09T02:46:40Z", 3600),
        ("429 Too Many Requests", None),
        ("500 try again in 5s", None),
    ],
)
def test_stated_resets(said, seconds, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1e9)
    assert providers.stated_reset(said) == (seconds and 1e9 + seconds)


def test_an_outage_falls_back_in_the_same_session(world):
    two_models(world)
    world.model.script = lambda r: (
        Reply("down", status=503) if r.body["model"] == "first" else envelope()
    )
    result = world.dispatch(role="researcher")
    assert (result["outcome"], result["model"]) == ("succeeded", "mine/second")
    assert "Add a feature" in world.model.requests[-1].texts("user")[0]


def test_a_provider_that_times_out_falls_back(world):
    two_models(world)
    world.write(
        world.pi / "settings.json",
        json.dumps({"retry": {"enabled": False, "provider": {"timeoutMs": 3000}}}),
    )
    world.model.script = lambda r: Reply(delay=30) if r.body["model"] == "first" else envelope()
    assert world.dispatch(role="researcher")["model"] == "mine/second"


@pytest.mark.parametrize(
    "reply", [Reply("Prose."), Reply("bad connection key", status=401), envelope(status="failed")]
)
def test_a_bad_result_never_falls_back(world, reply):
    two_models(world)
    assert world.dispatch(reply, role="researcher")["outcome"] != "succeeded"
    assert {request.body["model"] for request in world.model.requests} == {"first"}


def test_a_token_that_expires_mid_run_is_renewed_outside(world):
    """`pi auth` is a stand-in, since the real one would call the provider. The rest is real Pi."""
    entry = {"baseUrl": world.model.url, "api": "openai-completions", "models": [{"id": "m"}]}
    world.write(world.pi / "models.json", json.dumps({"providers": {"xai": entry}}))
    expires = time.time() + 300 + 20
    login = {
        "type": "oauth",
        "access": "old-token",
        "refresh": "REFRESH",
        "expires": expires * 1000,
    }
    auth = world.write(world.pi / "auth.json", json.dumps({"xai": login}))
    fresh = json.dumps({"xai": login | {"access": "new-token", "expires": 9e12}})
    node, pi = next(PINS.glob("*/pins/node-*/*/bin/node")), next(PINS.glob("*/pins/pi-*/*/.bin/pi"))
    renewable = world.root / "renewable"
    script = f"[ $1 != auth ] && exec '{node}' '{pi}' \"$@\"; [ -e {renewable} ] && echo '{fresh}' > {auth}"

    def reply(request):
        if "new-token" in request.headers["authorization"]:
            return envelope()
        renewable.touch()
        return (
            bash("true") if len(world.model.requests) == 1 else Reply("token expired", status=401)
        )

    world.model.script = reply
    env = {"QQ_PI_BIN": str(world.program("pi", script))}
    result = world.dispatch(role="researcher", flags=["--model", "xai/m"], env=env)
    assert result["outcome"] == "succeeded", result
    assert len(world.model.requests[-1].texts("tool")) == 1


def test_a_connection_that_drops_inside_an_event_is_an_outage():
    said = "Error reading response: malformed server-sent event JSON."
    assert providers.ProviderError(said, prompt_delivered=True, expires=None).outage
