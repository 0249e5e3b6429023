"""The settings of a delegate's Pi: the operator's own for one model, with a placeholder."""

import copy
from pathlib import Path
from typing import Any

import msgspec

from qq.core import files
from qq.models.pi_models import only, operator_file
from qq.models.relay import Relay

_SETTINGS = (
    "retry",
    "compaction",
    "cacheWarming",
    "httpIdleTimeoutMs",
    "defaultThinkingLevel",
    "modelThinkingLevels",
    "thinkingBudgets",
)
_NEVER = 9e12  # in epoch milliseconds: the relay renews the real token


def point_at(relay: Relay, folder: Path) -> dict[str, str]:
    """Writes Pi's files into `folder`, and returns the variables that go with them."""
    credential = relay.credential
    provider = credential.choice.provider
    custom = copy.deepcopy(credential.custom)
    env = credential.env | {"QQ_RELAY": relay.url}
    auth: dict[str, Any] = {}
    if credential.is_login:
        login = {"type": "oauth", "access": relay.placeholder, "refresh": "withheld"}
        auth[provider] = login | {"expires": _NEVER, "accountId": credential.account_id}
    elif credential.variable == "ANTHROPIC_AUTH_TOKEN":  # only from there is it sent as a bearer
        env[credential.variable] = relay.placeholder
    else:
        auth[provider] = {"type": "api_key", "key": relay.placeholder}
    if credential.choice.api == "bedrock-converse-stream":  # whose client does not use `fetch`
        for entry in (custom, *custom.get("models", [])):
            entry["baseUrl"] = relay.url
        env["AWS_BEDROCK_FORCE_HTTP1"] = "1"

    contents = {
        "auth.json": auth,
        "models.json": {"providers": {provider: custom} if custom else {}},
        "models-store.json": only(operator_file("models-store.json"), provider),
        "settings.json": only(operator_file("settings.json"), *_SETTINGS) | {"transport": "sse"},
    }
    for name, content in contents.items():
        files.write_atomic(folder / name, msgspec.json.encode(content))
    return env
