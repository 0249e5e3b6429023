"""Every provider in the pinned Pi's catalog: real Pi calls it through the relay, or qq refuses."""

import base64
import json
import subprocess

import pytest

from fakes.provider import Provider, reply
from qq.core.errors import QQError
from qq.models import credentials, pi_folder, pi_install, pi_models
from qq.models.protocols import PROTOCOLS
from support.relay import relay_to
from support.world import KEY

SETTINGS = {
    "AZURE_OPENAI_RESOURCE_NAME": "shop",
    "CLOUDFLARE_ACCOUNT_ID": "account",
    "CLOUDFLARE_GATEWAY_ID": "gateway",
    "AWS_REGION": "eu-west-1",
}
CLAIMS = json.dumps({"https://api.openai.com/auth": {"chatgpt_account_id": "account-7"}})
JWT = f"head.{base64.urlsafe_b64encode(CLAIMS.encode()).decode().rstrip('=')}.signature"


def catalog():
    return json.loads((pi_install.warmed() / "catalog.json").read_text())


def log_in(world, provider, token):
    login = {"type": "oauth", "access": token, "refresh": "REFRESH", "expires": 9e12}
    world.write(world.pi / "auth.json", json.dumps({provider: login}))


def call_through_pi(world, model):
    """Returns the one request that the provider got, having compared qq's count with Pi's."""
    api = pi_models.choose(model).api
    with Provider(lambda _: reply(api)) as provider, relay_to(provider, model) as relay:
        folder = world.root / "delegate" / model.replace("/", "-")
        warmed = pi_install.warmed()
        env = world.env | pi_install.environment(folder, warmed) | pi_folder.point_at(relay, folder)
        # Whatever missed the relay would end at the stand-in, which tunnels nothing.
        env |= {"HTTPS_PROXY": provider.origin, "NO_PROXY": "127.0.0.1"}
        flags = ["--no-session", "--model", model, "--extension", warmed / "envelope.mjs"]
        argv = [*pi_install.command()[0], *pi_install.FLAGS, *flags]
        done = subprocess.run(argv, env=env, input=b"Hi", capture_output=True, timeout=200)
    ends = [json.loads(line) for line in done.stdout.splitlines() if b'"message_end"' in line[:30]]
    assert ends, (model, done.stderr)
    message = ends[-1]["message"]
    assert message["stopReason"] == "stop", (model, message.get("errorMessage"))
    [spent] = relay.spent
    usage = spent.usage
    assert (usage.input, usage.cache_read, usage.output) == (700, 300, 50), model
    assert (usage.cost_usd or 0) == pytest.approx(message["usage"]["cost"]["total"]), model
    [asked] = provider.requests
    assert relay.placeholder not in str(asked), model
    return asked


@pytest.mark.parametrize("api", PROTOCOLS)
def test_each_provider_gets_its_key_and_is_counted_as_pi_counts(inside, monkeypatch, api):
    for name, value in SETTINGS.items():
        monkeypatch.setenv(name, value)
    tried = 0
    for provider, entry in catalog().items():
        models = [model["id"] for model in entry["models"] if model["api"] == api]
        if not models:
            continue
        token = JWT if provider == "openai-codex" else KEY
        if variables := pi_models.key_variables(provider):
            monkeypatch.setenv(variables[-1], token)
        else:
            log_in(inside, provider, token)
        asked = call_through_pi(inside, f"{provider}/{models[0]}")
        assert {token, f"Bearer {token}"} & set(asked.headers.values()), provider
        tried += 1
    assert tried


def test_the_relay_carries_every_protocol_in_the_catalog(inside):
    used = {model["api"] for entry in catalog().values() for model in entry["models"]}
    assert used == set(PROTOCOLS)


@pytest.mark.parametrize(
    ("provider", "token", "header", "holds"),
    [
        ("anthropic", "sk-ant-oat01-dummy", "anthropic-beta", "oauth"),
        ("openai-codex", JWT, "chatgpt-account-id", "account-7"),
        ("openai", JWT, "content-type", "json"),
        ("github-copilot", "tid=1;proxy-ep=proxy.business.githubcopilot.com", "editor-version", ""),
    ],
)
def test_a_login_is_sent_as_a_login(inside, provider, token, header, holds):
    log_in(inside, provider, token)
    asked = call_through_pi(inside, f"{provider}/{catalog()[provider]['default']}")
    assert asked.headers["authorization"] == f"Bearer {token}"
    assert holds in asked.headers[header]


def first_model(provider):
    return pi_models.choose(f"{provider}/{catalog()[provider]['models'][0]['id']}")


@pytest.mark.parametrize(
    ("provider", "env", "url"),
    [
        (
            "amazon-bedrock",
            {"AWS_REGION": "eu-west-1"},
            "https://bedrock-runtime.eu-west-1.amazonaws.com",
        ),
        ("azure", {"AZURE_OPENAI_RESOURCE_NAME": "a"}, "https://a.openai.azure.com/openai/v1"),
        (
            "azure",
            {"AZURE_OPENAI_BASE_URL": "https://a.ai.azure.com/openai/"},
            "https://a.ai.azure.com/openai/v1",
        ),
        ("google-vertex", {}, "https://aiplatform.googleapis.com"),
    ],
)
def test_an_address_is_completed_as_pi_completes_it(inside, monkeypatch, provider, env, url):
    for name, value in (env | {pi_models.key_variables(provider)[-1]: KEY}).items():
        monkeypatch.setenv(name, value)
    assert credentials.resolve(first_model(provider)).url == url


def test_a_copilot_login_goes_to_its_own_plan(inside):
    log_in(inside, "github-copilot", "tid=1;proxy-ep=proxy.business.githubcopilot.com;exp=2")
    url = credentials.resolve(first_model("github-copilot")).url
    assert url == "https://api.business.githubcopilot.com"


@pytest.mark.parametrize(
    ("provider", "env", "why"),
    [
        (
            "amazon-bedrock",
            {"AWS_PROFILE": "work"},
            "Set AWS_BEARER_TOKEN_BEDROCK.*sign each request",
        ),
        ("amazon-bedrock", {"AWS_BEARER_TOKEN_BEDROCK": KEY, "AWS_REGION": "a/b"}, "AWS_REGION"),
        ("google-vertex", {}, "Set GOOGLE_CLOUD_API_KEY.*Default Credentials"),
        ("azure", {"AZURE_OPENAI_API_KEY": KEY}, "Set AZURE_OPENAI_BASE_URL"),
        ("cloudflare-workers-ai", {"CLOUDFLARE_API_KEY": KEY}, "needs CLOUDFLARE_ACCOUNT_ID"),
        ("openai-codex", {}, "openai-codex. Log in"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(inside, monkeypatch, provider, env, why):
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(QQError, match=why):
        credentials.resolve(first_model(provider))
