"""Each real agent, set up to talk to the world's scripted model."""

import json

from support.supplies import install
from support.world import KEY

AGENTS = ("pi", "codex", "claude", "opencode")
MODELS = {
    "pi": "scripted/model",
    "codex": "responses/gpt-6.2-sol",  # a name that Codex knows, so it offers its real tools
    "claude": "messages/claude-opus-5-5",
    "opencode": "scripted/model",
}
PRICE = {"input": 1, "output": 5, "cacheRead": 0.1, "cacheWrite": 0}


def offer(world, name, api, url, model, **more):
    path = world.pi / "models.json"
    providers = json.loads(path.read_text())["providers"]
    models = [{"id": model, "cost": PRICE}]
    providers[name] = {"baseUrl": url, "api": api, "apiKey": KEY, "models": models} | more
    path.write_text(json.dumps({"providers": providers}))


def grant_token(world):
    """Grants every role the variable SHOP_TOKEN, and returns its value."""
    world.env["SHOP_TOKEN"] = "shop-dummy-9876543210zyxwvutsrq"
    world.configure(repositories={str(world.repo): {"env": ["SHOP_TOKEN"]}})
    return world.env["SHOP_TOKEN"]


def opencode():
    """The declaration in docs/reference/agents.md, with the scripted model as its provider."""
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": "${QQ_RELAY_URL}", "apiKey": "{env:SCRIPTED_KEY}"},
        "models": {
            "model": {
                "cost": {"input": 1, "output": 5},
                "limit": {"context": 900_000, "output": 9000},
            }
        },
    }
    settings = {
        "provider": {"scripted": provider},
        "enabled_providers": ["scripted"],
        "agent": {"title": {"disable": True}},
        "snapshot": False,
    }
    return {
        "command": ["opencode", "acp", "--pure"],
        "relay": "scripted/model",
        "credential": "SCRIPTED_KEY",
        "sessions": "~/.local/share/opencode",
        "loads": [".opencode", "opencode.json", "opencode.jsonc"],
        "needs_bubblewrap": True,
        "env": {
            "npm_config_offline": "true",  # or it asks a registry for its plugin package
            "OPENCODE_DISABLE_CLAUDE_CODE": "1",
            "OPENCODE_DISABLE_EXTERNAL_SKILLS": "1",
            "OPENCODE_DISABLE_PROJECT_CONFIG": "1",
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "OPENCODE_CONFIG_CONTENT": json.dumps(settings),
        },
    }


def use(world, agent, roles=("implementer", "reviewer", "researcher")):
    install(agent)
    url, (provider, model) = world.model.url, MODELS[agent].split("/")
    if agent == "codex":
        offer(world, provider, "openai-responses", url, model)
    elif agent == "claude":
        offer(world, provider, "anthropic-messages", url.removesuffix("/v1"), model)
    elif agent == "opencode":
        world.configure(agents={"opencode": opencode()})
    world.configure(roles={role: {"agent": agent, "model": [MODELS[agent]]} for role in roles})
    world.agent = agent
    return world
