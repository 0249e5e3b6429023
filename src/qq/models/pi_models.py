"""Finds a model in Pi's catalog and the operator's Pi settings.

Asking Pi itself would cost as long again as starting the delegate.
"""

import os
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from qq.core.errors import QQError, suggestion
from qq.models import pi_files, pi_install

_THINKING = ("off", "minimal", "low", "medium", "high", "xhigh", "max")


@dataclass(frozen=True)
class Choice:
    """A model that Pi knows, and how hard it is to think."""

    provider: str
    id: str
    thinking: str | None
    api: str
    url: str
    price: dict[str, Any]  # dollars for a million tokens of each kind

    @property
    def priced(self) -> bool:
        return bool(self.price.get("input") or self.price.get("output"))

    @property
    def reference(self) -> str:
        if self.thinking:
            return f"{self.provider}/{self.id}:{self.thinking}"
        return f"{self.provider}/{self.id}"


def agent_folder() -> Path:
    return Path(os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent").expanduser()


def operator_file(name: str) -> dict[str, Any]:
    """The content of one of the operator's own Pi files."""
    return pi_files.read(agent_folder() / name)


@cache
def _catalog() -> dict[str, Any]:
    return msgspec.json.decode((pi_install.warmed() / "catalog.json").read_bytes(), type=dict)


def custom_providers() -> dict[str, Any]:
    return dict(operator_file("models.json").get("providers", {}))


def key_variables(provider: str) -> list[str]:
    """The variables in which Pi looks for a provider's key."""
    if provider == "amazon-bedrock":  # Pi's own list leaves it out
        return ["AWS_BEARER_TOKEN_BEDROCK"]
    return list(_catalog().get(provider, {}).get("variables", []))


def key_variable(provider: str) -> str | None:
    """The first of the provider's key variables that is set."""
    return next(filter(os.environ.get, key_variables(provider)), None)


def only(entries: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in entries.items() if key in keys}


def _models(provider: str) -> dict[str, dict[str, Any]]:
    """A provider's models by id: those that Pi knows, as models.json moves and adds to them."""
    custom = custom_providers().get(provider, {})
    built_in = _catalog().get(provider, {}).get("models", [])
    stored = operator_file("models-store.json").get(provider, {}).get("models", [])
    known = built_in + stored
    found = {}
    for model in known:
        found[model.get("id", "")] = model | only(custom, "baseUrl")
    defaults = only(custom, "baseUrl", "api")
    if known:
        defaults = only(known[0], "baseUrl", "api") | defaults
    for model in custom.get("models", []):
        found[model.get("id", "")] = defaults | model
    for name, override in custom.get("modelOverrides", {}).items():
        if name in found:
            listed = found[name].get("cost") or {}
            found[name]["cost"] = listed | override.get("cost", {})
    return found


def choose(reference: str | None) -> Choice:
    """Finds `PROVIDER/ID[:THINKING]`, or Pi's default. Pi would only warn about a mistyped one."""
    reference = reference or default()
    provider, _, name = reference.partition("/")
    plain_name, _, level = name.rpartition(":")
    thinking = None
    if plain_name and level in _THINKING:
        name = plain_name
        thinking = level
    providers = _catalog() | custom_providers()
    if not name:
        raise QQError(f"'{reference}' is not a model. Write PROVIDER/ID; see `pi --list-models`.")
    if provider not in providers:
        raise QQError(f"Unknown provider '{provider}'. {suggestion(provider, providers)}")
    models = _models(provider)
    if name not in models:
        raise QQError(f"{provider} has no model '{name}'. {suggestion(name, models)}")
    model = models[name]
    return Choice(
        provider=provider,
        id=name,
        thinking=thinking,
        api=model.get("api", ""),
        url=model.get("baseUrl", ""),
        price=model.get("cost") or {},
    )


def sibling(choice: Choice, name: str | None) -> Choice:
    """The provider's model of that name. One that Pi does not know is taken for an alias."""
    if not name or name == choice.id:
        return choice
    if model := _models(choice.provider).get(name):
        return replace(choice, id=name, price=model.get("cost") or {})
    return choice


def default(apis: tuple[str, ...] = (), otherwise: str | None = None) -> str:
    """Pi's own default, or the first model with a credential, of those that speak `apis`."""
    settings = operator_file("settings.json")
    provider = settings.get("defaultProvider")
    name = settings.get("defaultModel")
    if provider and name and (not apis or name in _speaking(provider, apis)):
        return f"{provider}/{name}"
    for provider in _providers_with_credentials():
        models = _speaking(provider, apis)
        preferred = _catalog().get(provider, {}).get("default")
        if preferred in models:
            return f"{provider}/{preferred}"
        if models:
            return f"{provider}/{models[0]}"
    if otherwise:
        return otherwise
    raise QQError(
        "No model is configured. Set a provider's key, such as ANTHROPIC_API_KEY or "
        "OPENAI_API_KEY, or log in with Pi's /login. `qq demo` needs neither."
    )


def _speaking(provider: str, apis: tuple[str, ...]) -> list[str]:
    """The provider's models that speak one of `apis`. With none given, all of them."""
    models = _models(provider)
    return [name for name, model in models.items() if not apis or model.get("api") in apis]


def _providers_with_credentials() -> list[str]:
    logins = operator_file("auth.json")
    custom = custom_providers()
    found = []
    for provider in _catalog() | custom:
        if provider in logins or key_variable(provider) or "apiKey" in custom.get(provider, {}):
            found.append(provider)
    return found
