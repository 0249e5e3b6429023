"""The relay between a plain HTTP client and a provider on loopback."""

import json
import random
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager

import httpx
import pytest

from fakes.provider import Provider, events, reply
from qq.models import metering
from qq.models.pi_models import Choice
from qq.observe.usage import Usage
from support.agents import PRICE, offer
from support.relay import relay_to
from support.world import KEY, need, wait_for

CHAT = reply("openai-completions")


@contextmanager
def connected(answer, model="scripted/model"):
    with Provider(answer) as provider, relay_to(provider, model) as relay:
        headers = {"Authorization": f"Bearer {relay.placeholder}"}
        with httpx.Client(
            base_url=relay.url, headers=headers, trust_env=False, timeout=60
        ) as client:
            yield client, relay, provider.requests


def test_a_call_gets_the_key_and_is_otherwise_untouched(inside):
    secret = {"X-Gateway-Token": "gateway-secret", "X-Team": "shop"}
    offer(inside, "mine", "openai-completions", inside.model.url, "m", headers=secret)
    status, headers, chunks = CHAT
    limits = {"x-ratelimit-remaining-tokens": "12"}
    with connected(lambda _: (status, headers | limits, chunks), "mine/m") as (
        client,
        relay,
        asked,
    ):
        own = {"X-Request-Id": relay.placeholder}
        answer = client.post(
            "/chat/completions?v=1", content=iter([b"\x28\xb5", b"\xff"]), headers=own
        )
    [request] = asked
    assert (request.target, request.body) == ("/v1/chat/completions?v=1", b"\x28\xb5\xff")
    assert request.headers["authorization"] == f"Bearer {KEY}"
    assert request.headers["x-gateway-token"] == "gateway-secret"
    assert request.headers["x-request-id"] == relay.placeholder
    assert answer.content == b"".join(chunks)
    assert answer.headers["x-ratelimit-remaining-tokens"] == "12"
    assert "gateway-secret" not in repr(relay.credential) and KEY not in repr(relay.credential)


def test_only_a_model_call_with_this_turns_placeholder_passes(inside):
    with connected(lambda _: CHAT) as (client, relay, asked):
        for path in ("/files", "/chat/completions/1", "/chat/completions/%2e%2e/%2e%2e/files"):
            assert client.post(path).status_code == 404
        assert client.get("/chat/completions").status_code == 404
        other = {"Authorization": "Bearer qq-placeholder-of-another-turn"}
        assert client.post("/chat/completions", headers=other).status_code == 401
        relay.close()
        assert client.post("/chat/completions").status_code == 401
    assert not asked and not relay.spent


def test_a_reply_streams(inside):
    seen = threading.Event()

    def chunks():
        yield b"first"
        yield b"second" if seen.wait(60) else b"held back"

    with connected(lambda _: (200, {}, chunks())) as (client, _, _):
        answer = client.send(client.build_request("POST", "/chat/completions"), stream=True)
        parts = answer.iter_bytes()
        assert next(parts) == b"first"
        seen.set()
        assert list(parts) == [b"second"]


def test_an_error_keeps_its_status_and_reset_and_loses_the_key(inside):
    limit = 429, {"Retry-After": "600", "X-Key": KEY}, [f"Slow down, {KEY}".encode()]
    with connected(lambda _: limit) as (client, relay, _):
        answer = client.post("/chat/completions")
    assert (answer.status_code, answer.headers["retry-after"]) == (429, "600")
    assert (
        "Slow down" in answer.text
        and KEY not in f"{answer.text} {answer.headers.raw} {relay.refusal}"
    )
    assert 500 < relay.refusal.retry_at - time.time() <= 600
    assert [spent.usage for spent in relay.spent] == [None]


def test_a_redirect_is_followed_by_nobody(inside):
    with connected(lambda _: (307, {"Location": "/elsewhere"}, [])) as (client, _, asked):
        answer = client.post("/chat/completions", follow_redirects=True)
    assert (answer.status_code, len(asked)) == (421, 1) and "baseUrl" in answer.text


def test_a_login_refreshed_elsewhere_during_a_call_is_used_at_once(inside):
    def log_in(token):
        login = {"type": "oauth", "access": token, "expires": 9e12}
        inside.write(inside.pi / "auth.json", json.dumps({"scripted": login}))

    def answer(asked):
        if asked.headers["authorization"] == "Bearer new-token":
            return CHAT
        log_in("new-token")
        return 401, {}, [b"revoked"]

    log_in("old-token")
    with connected(answer) as (client, _, asked):
        assert [client.post("/chat/completions").status_code for _ in range(2)] == [200, 200]
    assert len(asked) == 3


def test_a_reply_that_breaks_off_does_so_for_the_agent_and_costs_an_unknown_sum(inside):
    with connected(lambda _: (200, {}, [b"data: {", None])) as (client, relay, _):
        with pytest.raises(httpx.RemoteProtocolError):
            client.post("/chat/completions")
        [spent] = wait_for(lambda: relay.spent)
    assert spent.usage.cost == "cost unknown"


def test_a_call_is_priced_as_the_model_that_it_names(inside):
    models = [{"id": "small", "cost": PRICE}, {"id": "large", "cost": {"input": 1000}}]
    offer(inside, "mine", "openai-completions", inside.model.url, "", models=models)
    with connected(lambda _: CHAT, "mine/small") as (client, relay, _):
        client.post("/chat/completions", json={"model": "large"})
    [spent] = relay.spent
    assert (spent.model, spent.usage.cost_usd) == ("mine/large", 0.7)


@pytest.mark.parametrize(("trusted", "status"), [(True, 200), (False, 421)])
def test_the_key_goes_only_to_a_provider_with_a_trusted_certificate(
    inside, monkeypatch, trusted, status
):
    pem = inside.root / "provider.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=provider"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", f"{pem}.key", "-out", pem]
    subprocess.run([need("openssl"), *request.split(), *names], check=True, capture_output=True)
    if trusted:
        monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(pem))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem, f"{pem}.key")
    provider = Provider(lambda _: CHAT)
    provider.socket = tls.wrap_socket(provider.socket, server_side=True)
    provider.origin = provider.origin.replace("http:", "https:")
    with provider, relay_to(provider, "scripted/model") as relay:
        answer = httpx.post(
            f"{relay.url}/chat/completions", headers={"x-api-key": relay.placeholder}
        )
    assert (answer.status_code, len(provider.requests)) == (status, trusted), answer.text
    assert trusted or "NODE_EXTRA_CA_CERTS" in relay.refusal.said


def usage_of(text, api="anthropic-messages", price=PRICE, **more):
    model = Choice(provider="p", id="m", thinking=None, api=api, url="", price=price)
    return metering.usage_of(text, model, **more)


def test_cached_tokens_and_long_prompts_have_their_own_prices():
    tier = {"inputTokensAbove": 1000, "input": 2, "output": 10, "cacheRead": 1, "cacheWrite": 3}
    price = PRICE | {"tiers": [tier]}
    usage = {"input_tokens": 100, "output_tokens": 10, "cache_read_input_tokens": 900}
    assert usage_of(json.dumps({"usage": usage}), price=price).cost_usd == pytest.approx(240e-6)
    usage |= {
        "cache_creation_input_tokens": 30,
        "cache_creation": {"ephemeral_1h_input_tokens": 10},
    }
    whole = json.dumps({"usage": usage}, indent=2)
    assert usage_of(whole, price=price).cost_usd == pytest.approx(1300e-6)
    assert usage_of(whole, price=price, priority=True).cost_usd == pytest.approx(2600e-6)


def test_what_a_provider_bills_beats_the_list_price():
    usage = {"prompt_tokens": 10, "cost": 0.5, "is_byok": False}
    assert usage_of(json.dumps({"usage": usage}), "openai-completions").cost_usd == 0.5


@pytest.mark.parametrize(
    "usage", ["null", "{}", '{"input_tokens": 0}', '{"input_tokens": NaN}', '{"in']
)
def test_a_call_that_reports_no_usage_is_unknown_and_not_free(usage):
    assert usage_of(f'data: {{"usage": {usage}}}') == Usage(unpriced_calls=1)


def test_a_reply_cut_before_its_last_count_is_partial():
    _, _, [start, *_] = reply("anthropic-messages")
    assert usage_of(start.decode()).cost.endswith("(partial)")


@pytest.mark.parametrize("seed", range(10))
def test_neither_the_models_words_nor_the_chunks_change_the_count(seed):
    chance = random.Random(seed)
    _, _, [start, *end] = reply("anthropic-messages")
    words = '"usage": {"input_tokens": 1} é "message_start"' * chance.choice([1, 50, 20_000])
    _, _, middle = events({"type": "content_block_delta", "delta": {"text": words}})
    rest = b"".join([start, *middle, *end])
    excerpt = metering.Excerpt()
    while rest:
        size = chance.choice([1, 7, 5000, 300_000])
        excerpt.add(rest[:size])
        rest = rest[size:]
    assert usage_of(excerpt.text()) == Usage(700, 50, 300, cost_usd=980 / 1e6)


def test_a_partly_overridden_price_and_a_gateways_cookie(inside):
    overrides = {"m": {"cost": {"input": 2}}}
    more = {"modelOverrides": overrides, "headers": {"Cookie": "session=dummy-session"}}
    offer(inside, "mine", "openai-completions", inside.model.url, "m", **more)
    with connected(lambda _: CHAT, "mine/m") as (client, relay, asked):
        client.post("/chat/completions")
    assert relay.credential.choice.price == PRICE | {"input": 2}
    assert asked[0].headers["cookie"] == "session=dummy-session"
    assert "dummy-session" not in repr(relay.credential)
