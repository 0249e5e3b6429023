"""Budgets, provider limits, outages and fallback models."""

import json
import time
from types import SimpleNamespace

import pytest

from fakes.provider import Provider, reply
from qq.core.errors import Outcome, QQError
from qq.dispatch import outages
from qq.models import pauses, providers
from qq.models.scripted import Reply, bash, envelope
from support.agents import offer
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


def test_a_retry_after_header_is_a_stated_reset(world):
    slow_retries(world)
    limit = Reply("No.", status=429, headers={"Retry-After": str(3 * 86400)})
    result = world.dispatch(limit, role="researcher")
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
    "answer", [Reply("Prose."), Reply("bad connection key", status=401), envelope(status="failed")]
)
def test_a_bad_result_never_falls_back(world, answer):
    two_models(world)
    assert world.dispatch(answer, role="researcher")["outcome"] != "succeeded"
    assert {request.body["model"] for request in world.model.requests} == {"first"}


def no_quick_retries(world):
    settings = json.loads((world.pi / "settings.json").read_text())
    settings["retry"]["maxRetries"] = 0
    world.write(world.pi / "settings.json", json.dumps(settings))


def test_an_outage_is_waited_out_with_growing_pauses_in_the_same_session(world):
    no_quick_retries(world)
    down = Reply("Overloaded", status=529)
    in_order(world, commit(), down, down, down, envelope())
    result = world.dispatch()
    assert (result["outcome"], result["turns"]) == ("succeeded", 4), result
    *_, refused, last = world.model.requests
    [pause] = world.state.glob("pauses/*.json")
    assert last.arrived - refused.arrived >= 0.64 and json.loads(pause.read_text())["until"]
    assert len(last.texts("tool")) == 1


def test_pauses_grow_to_a_quarter_of_an_hour_unless_pi_is_not_to_retry(inside):
    inside.write(inside.pi / "settings.json", "{}")
    assert [pauses.length(failures) for failures in range(1, 6)] == [8, 32, 128, 512, 900]
    inside.write(inside.pi / "settings.json", '{"retry": {"enabled": false}}')
    assert pauses.length(1) is None


@pytest.mark.parametrize(("hint", "calls"), [("", 1), (" Retry in 10ms.", 3)])
def test_a_quota_that_will_not_reset_is_soon_given_up(world, hint, calls):
    spent = Reply(
        f"You exceeded your quota.{hint}", status=429, error={"code": "insufficient_quota"}
    )
    result = world.dispatch(spent, role="researcher")
    assert (result["outcome"], len(world.model.requests)) == ("paused", calls)
    assert "429 You exceeded your quota." in result["reason"] and "{" not in result["reason"]


def test_chatgpts_usage_limit_is_waited_out(world):
    """The scripted model reads no zstd, so this provider is the plain stand-in."""

    def answer(_):
        if len(provider.requests) > 1:
            return reply("openai-codex-responses")
        error = {"type": "usage_limit_reached", "resets_at": int(time.time()) + 2}
        return 429, {}, [json.dumps({"error": error}).encode()]

    login = {"type": "oauth", "access": "dummy-token", "expires": 9e12, "accountId": "7"}
    world.write(world.pi / "auth.json", json.dumps({"openai-codex": login}))
    with Provider(answer) as provider:
        offer(world, "openai-codex", "openai-codex-responses", provider.origin, "m")
        flags = ["--model", "openai-codex/m", "--max-tokens", "1"]
        done = world.qq("dispatch", "researcher", "Look", "--json", *flags)
    assert "paused until" in done.err and done.result["usage"]["output"] == 50, done


@pytest.mark.parametrize(
    ("said", "passing", "shown"),
    [
        ("Error reading response: malformed server-sent event JSON.", True, "Error reading"),
        (
            '{"type":"error","error":{"type":"api_error","message":"Try again"}}',
            True,
            ": Try again.",
        ),
        ("The model is at capacity", True, "when the provider is back"),
        ("502 <!DOCTYPE html><title>Bad gateway</title><p>Sorry", True, "502 Bad gateway."),
        ('401 {"error":{"message":"bad connection key"}}', False, "401 bad connection key. Check"),
        (
            '404 [{"error":{"message":"{\\"detail\\":\\"No model\\"}"}}]',
            False,
            "404 No model. Check",
        ),
        ('429 {"error":{"message":"No","code":"insufficient_quota"}}', False, "add credit"),
        ('429 {"error":{"code":"1113","message":"Insufficient balance"}}', False, "add credit"),
        ("429 Request too large for m on tokens per min: Limit 30000", False, "raise the quota"),
        ('400 {"error": {"message": "Unexpected { in a tool"}}', False, "Unexpected { in a tool"),
        ('401 {"errors":[{"code":10000,"message":"Bad token"}]}', False, "401 Bad token. Check"),
        (
            '422 {"message":{"detail":[{"loc":["body","store"],"msg":"Not permitted"}]},"type":"x"}',
            False,
            "422 body.store: Not permitted.",
        ),
        (
            '400 {"error":{"message":"Provider returned error","metadata":{"raw":"No tools"}}}',
            False,
            "400 No tools.",
        ),
        ('400 {"message":"Bad {\\"type\\":\\"object\\"} in bash"}', False, '"object"} in bash'),
        ('400 {"error":{"code":"too_long"}}', False, "400 too_long."),
        ("stream disconnected before completion: max_output_tokens", False, "max_output_tokens"),
    ],
)
def test_an_error_is_judged_and_shown_as_a_cause_and_a_remedy(inside, said, passing, shown):
    error = providers.ProviderError(said)
    assert error.passing == passing and shown in str(error)


def test_a_limit_of_days_does_not_lock_the_account_out(inside):
    job = SimpleNamespace(agent=SimpleNamespace(provider="mine", account="one"))
    error = providers.ProviderError("429 Weekly limit", retry_at=time.time() + 3 * 86400)
    with pytest.raises(QQError, match=r"lasts until .*Weekly limit") as raised:
        outages.prepare_retry(job, error, failures=1)
    assert raised.value.outcome is Outcome.PAUSED
    assert pauses.paused_until("one") == 0
