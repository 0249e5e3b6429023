"""Tokens that end, addresses that are wrong, and streams that fail or break off."""

import json
import random
import socket
from contextlib import contextmanager

import httpx
import pytest

from fakes.provider import Provider, events, reply
from qq.core.errors import QQError
from qq.models import credentials, logins, pi_models, providers
from qq.models.masking import StreamMask
from support.agents import offer
from support.relay import relay_to
from support.world import KEY, wait_for

CHAT = reply("openai-completions")


@contextmanager
def calling(answer, model="scripted/model"):
    with Provider(answer) as provider, relay_to(provider, model) as relay:

        def call(path="/chat/completions"):
            headers = {"x-api-key": relay.placeholder}
            return httpx.post(relay.url + path, headers=headers, trust_env=False, timeout=120)

        yield call, relay


@pytest.mark.parametrize("status", [400, 401, 403])
def test_commands_are_run_again_only_when_their_tokens_are_refused(inside, status):
    token = inside.write(inside.root / "token", "first-token")
    runs = inside.root / "runs"
    more = {"apiKey": f"!echo >> {runs}; cat {token}", "headers": {"X-Gate": f"!cat {token}"}}
    offer(inside, "mine", "openai-completions", inside.model.url, "m", **more)

    def answer(asked):
        if asked.headers["x-api-key"] == asked.headers["x-gate"] == token.read_text():
            return CHAT
        return status, {}, [b"The key has expired."]

    with calling(answer, "mine/m") as (call, relay):
        account = relay.credential.account
        assert call().status_code == 200
        token.write_text("second-token")
        assert [call().status_code, call().status_code] == [200, 200]
    assert runs.read_text() == "\n\n"
    assert credentials.resolve(pi_models.choose("mine/m")).account == account


def expired_login(world, origin):
    """A login whose refresh real Pi sends to `origin`."""
    offer(world, "mine", "openai-completions", origin, "m", oauth="radius")
    login = {"type": "oauth", "access": KEY, "refresh": "REFRESH", "expires": 0}
    world.write(world.pi / "auth.json", json.dumps({"mine": login}))


def test_real_pi_refreshes_a_login(inside):
    renewed = {"access_token": "new-token", "refresh_token": "NEXT", "expires_in": 3600}
    with Provider(lambda _: (200, {}, [json.dumps(renewed).encode()])) as server:
        expired_login(inside, server.origin)
        assert logins.fresh("mine")["access"] == "new-token"


def test_a_refresh_with_no_network_is_an_outage(inside):
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        expired_login(inside, f"http://127.0.0.1:{unlistening.getsockname()[1]}")
        with calling(lambda _: CHAT, "mine/m") as (call, relay):
            assert call().status_code == 503
    error = providers.ProviderError(relay.refusal.said)
    assert error.passing and "ECONNREFUSED" in str(error)


@pytest.mark.parametrize(("status", "words"), [(503, "unavailable"), (400, "has expired")])
def test_only_a_refresh_that_is_refused_ends_a_login(inside, status, words):
    with Provider(lambda _: (status, {}, [b'{"error": "no"}'])) as server:
        expired_login(inside, server.origin)
        with pytest.raises(QQError, match=f"{words}.*status {status}"):
            logins.fresh("mine")


@pytest.mark.parametrize(
    ("code", "has_answered", "passing"),
    [
        (socket.EAI_NONAME, False, False),
        (socket.EAI_NONAME, True, True),
        (socket.EAI_AGAIN, False, True),
    ],
)
def test_only_a_name_that_never_existed_fails_at_once(
    inside, monkeypatch, code, has_answered, passing
):
    look_up = socket.getaddrinfo
    name = f"name{abs(code)}-{has_answered}.invalid".lower()
    known = {"127.0.0.1", name}

    def resolver(host, *more, **named):
        if host not in known:
            raise socket.gaierror(code, "No such name")
        return look_up("127.0.0.1", *more, **named)

    monkeypatch.setattr(socket, "getaddrinfo", resolver)
    with calling(lambda _: (200, {"Connection": "close"}, [b"{}"])) as (call, relay):
        relay.upstream = relay.upstream.replace("127.0.0.1", name)
        if has_answered:
            assert call().status_code == 200
        known.remove(name)
        call()
    error = providers.ProviderError(relay.refusal.said)
    assert error.passing == passing and f"{name}: [Errno {code}] No such name" in str(error)


@pytest.mark.parametrize(
    ("body", "passing", "shown"),
    [
        ("\n<!doctype html><title>Chat</title>", False, "a web page (Chat). Check its `baseUrl`"),
        (json.dumps({"error": f"No such path for {KEY}"}), False, "No such path for ***"),
        ('{"error": {"message": "Upstream failed", "code": 502}}', True, "Upstream failed."),
    ],
)
def test_a_failure_that_comes_as_a_success_is_shown_with_its_cause(inside, body, passing, shown):
    with calling(lambda _: (200, {}, [body.encode()])) as (call, relay):
        call()
    error = providers.ProviderError(relay.refusal.said)
    assert error.passing == passing and shown in str(error)


def test_an_error_inside_a_stream_loses_the_key(inside):
    _, _, [event] = events({"error": {"message": f"Bad key {KEY}"}})
    with calling(lambda _: (200, {}, [event[:-12], event[-12:], KEY[:3].encode()])) as (call, _):
        assert call().text == event.decode().replace(KEY, "*" * len(KEY)) + KEY[:3]


@pytest.mark.parametrize("seed", range(30))
def test_however_a_stream_is_cut_only_secrets_are_masked(seed):
    chance = random.Random(seed)
    long = "sk-sk-0123456789abcdefghij"
    words = 'data: {"error": null, "text": "anything sk-sk-01"}\n\n'
    rest = f'{words}{long} data: {{"error": "anything"}} sk-'.encode()
    mask = StreamMask([long, "anything"])
    passed = b""
    while rest:
        size = chance.choice([1, 2, 7])
        passed += mask.feed(rest[:size])
        rest = rest[size:]
    expected = f'{words}{"*" * len(long)} data: {{"error": "********"}} sk-'
    assert (passed + mask.held).decode() == expected


@pytest.mark.parametrize("pieces", [100, 10_000])
@pytest.mark.parametrize(
    ("api", "path", "piece"),
    [
        (
            "openai-completions",
            "/chat/completions",
            {"choices": [{"delta": {"content": "a" * 40}}]},
        ),
        (
            "openai-responses",
            "/responses",
            {"type": "response.output_text.delta", "delta": "a" * 40},
        ),
        ("anthropic-messages", "/v1/messages", {"delta": {"partial_json": "a" * 40}}),
    ],
)
def test_what_a_cut_stream_wrote_is_held_against_the_budget(inside, api, path, piece, pieces):
    offer(inside, "mine", api, inside.model.url, "m")
    start = reply(api)[2][:-1][:1]
    chunks = [*start, events(piece)[2][0] * pieces, None]
    with calling(lambda _: (200, {}, chunks), "mine/m") as (call, relay):
        with pytest.raises(httpx.RemoteProtocolError):
            call(path)
        [spent] = wait_for(lambda: relay.spent)
    assert spent.usage.output + spent.guess.output == pytest.approx(10 * pieces, rel=0.02)
    assert spent.guess.cost_usd > 0


@pytest.mark.parametrize(
    ("said", "limited"),
    [
        ('400 {"error": {"message": "messages.429.content: Field required"}}', False),
        ("400 The prompt is 429 tokens too long", False),
        ("400 tools[3].parameters.rate_limit is invalid", False),
        ("API Error: 400 messages.429.content.500 is empty", False),
        ("400 You have reached your specified API usage limits", True),
        ("API Error: 429 Slow down", True),
        ("429 messages.1.content", True),
    ],
)
def test_a_place_in_the_request_is_no_limit(inside, said, limited):
    error = providers.ProviderError(said)
    assert error.limited == limited
    assert limited or not error.passing
