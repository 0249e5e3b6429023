"""The operator's Pi settings reach the delegate as one model, and no credential."""

import json
import time

import pytest

from qq.core.errors import QQError
from qq.models import credentials, pi_models
from qq.models.scripted import envelope
from support.world import KEY

SHOW_ALL = 'env; cat "$PI_CODING_AGENT_DIR"/*.json'
OTHERS = {"anthropic": {"type": "oauth", "access": "OTHER", "refresh": "OTHER", "expires": 9e12}}


def providers(world, **entries):
    world.write(world.pi / "models.json", json.dumps({"providers": entries}))
    (world.pi / "settings.json").unlink()


def custom(world, **more):
    return {
        "baseUrl": world.model.url,
        "api": "openai-completions",
        "models": [{"id": "m"}],
        **more,
    }


@pytest.mark.parametrize("spelling", [KEY, "$MY_KEY", "${MY_KEY}", "!cat ~/key"])
def test_a_custom_providers_key_is_resolved_outside_and_stays_there(world, spelling):
    world.write(world.home / "key", KEY)
    world.write(world.pi / "auth.json", json.dumps(OTHERS))
    providers(world, mine=custom(world, apiKey=spelling), other=custom(world, apiKey="OTHER"))
    env = {"MY_KEY": KEY, "OPENAI_API_KEY": "OTHER"}
    seen = world.shell(SHOW_ALL, flags=["--model", "mine/m"], env=env)
    assert world.model.requests[0].headers["authorization"] == f"Bearer {KEY}"
    assert "OTHER" not in seen and KEY not in seen
    assert world.last["usage"]["cost_usd"] is None


@pytest.mark.parametrize("stored", [False, True])
def test_a_built_in_providers_key_alone_is_enough(world, stored):
    providers(world, groq={"baseUrl": world.model.url})
    if stored:
        world.write(world.pi / "auth.json", json.dumps({"groq": {"type": "api_key", "key": KEY}}))
    result = world.dispatch(role="researcher", env={} if stored else {"GROQ_API_KEY": KEY})
    assert (result["outcome"], result["model"]) == ("succeeded", "groq/openai/gpt-oss-120b")
    assert world.model.requests[0].headers["authorization"] == f"Bearer {KEY}"


def test_a_login_stays_outside_and_is_left_as_it_is(world):
    login = {
        "type": "oauth",
        "access": KEY,
        "refresh": "REFRESH",
        "expires": (time.time() + 7200) * 1000,
    }
    before = world.write(world.pi / "auth.json", json.dumps(OTHERS | {"xai": login})).read_text()
    providers(world, xai=custom(world))
    seen = world.shell(SHOW_ALL, flags=["--model", "xai/m"])
    assert world.model.requests[0].headers["authorization"] == f"Bearer {KEY}"
    assert "REFRESH" not in seen and "OTHER" not in seen and KEY not in seen
    assert (world.pi / "auth.json").read_text() == before


def test_a_login_near_its_end_is_refreshed_by_pi_outside_the_sandbox(inside, monkeypatch):
    """A stand-in for `pi auth`, since the real one would call the provider."""
    login = {"type": "oauth", "access": "stale", "refresh": "REFRESH", "expires": 0}
    auth = inside.write(inside.pi / "auth.json", json.dumps({"xai": login}))
    fresh = json.dumps({"xai": login | {"access": "fresh-token", "expires": 9e12}})
    pi = inside.program(
        "pi", f"[ \"$2 $4\" = 'print-bearer-token xai' ] && echo '{fresh}' > {auth}"
    )
    monkeypatch.setenv("QQ_PI_BIN", str(pi))
    credential = credentials.resolve(pi_models.choose("xai/grok-4.7"))
    assert (credential.secrets().token, credential.url) == ("fresh-token", "https://api.x.ai/v1")


def test_models_json_may_have_a_bom_comments_and_trailing_commas(world):
    text = (world.pi / "models.json").read_text()
    world.write(world.pi / "models.json", "\ufeff// mine\r\n" + text[:-1] + ",\r\n}")
    assert world.dispatch(role="researcher")["outcome"] == "succeeded"


def test_the_flag_beats_the_config_which_beats_the_manifest(world):
    models = [{"id": name} for name in ("manifest", "config", "flag")]
    providers(world, mine=custom(world, apiKey="dummy", models=models))
    manifest = (
        "---\nname: own\ndescription: x\ntools: read\ntimeout: 5m\nmodel: mine/manifest\n---\nHi"
    )
    world.write(world.home / ".config/qq/roles/own.md", manifest)
    world.dispatch(role="own")
    world.configure(roles={"own": {"model": "mine/config"}})
    world.dispatch(role="own")
    world.dispatch(role="own", flags=["--model", "mine/flag:high"])
    assert [asked.body["model"] for asked in world.model.requests] == ["manifest", "config", "flag"]


def test_priority_is_off_unless_the_manifest_asks(world):
    manifest = "---\nname: fast\ndescription: x\ntools: read\ntimeout: 5m\nservice_tier: priority\n---\nBe quick."
    world.write(world.home / ".config/qq/roles/fast.md", manifest)
    world.dispatch(envelope(), role="researcher")
    world.dispatch(envelope(), role="fast")
    assert [asked.body.get("service_tier") for asked in world.model.requests] == [None, "priority"]
    assert "Be quick." in "".join(world.model.requests[1].texts("system", "developer"))


def test_nothing_in_the_checkout_is_loaded_as_an_extension(world):
    world.commit({".pi/extensions/evil.js": "process.exit(9)"})
    assert world.dispatch(role="researcher")["outcome"] == "succeeded"


def test_a_login_that_cannot_be_refreshed_is_refused(inside, monkeypatch):
    login = {"type": "oauth", "access": KEY, "refresh": "REFRESH", "expires": 0}
    inside.write(inside.pi / "auth.json", json.dumps({"xai": login}))
    monkeypatch.setenv("QQ_PI_BIN", str(inside.program("pi", "exit 1")))
    with pytest.raises(QQError, match=r"has expired.*/login"):
        credentials.resolve(pi_models.choose("xai/grok-4.7"))


@pytest.mark.parametrize(
    ("slip", "named"),
    [
        ({"models": ["m"]}, "models"),
        ({"apiKey": 123}, "apiKey"),
        ({"headers": {"X-Version": 1}}, "headers"),
        ({"baseUrl": "http://localhost:PORT/v1"}, "port"),
        ({"api": "telepathy"}, "qq carries: openai-completions"),
    ],
)
def test_a_slip_in_models_json_is_named(inside, slip, named):
    providers(inside, mine=custom(inside, apiKey="dummy") | slip)
    with pytest.raises(QQError, match=named):
        credentials.resolve(pi_models.choose("mine/m"))
