"""Finds a model in the operator's Pi settings, and the one credential a delegate needs for it.

Asking Pi itself would cost as long again as starting the delegate.
"""

import os
import re
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec

from qq.core import files, process, programs
from qq.core.errors import QQError, suggestion
from qq.models import pi_files, pi_install
from qq.sandbox.proxy import Address

_THINKING = ("off", "minimal", "low", "medium", "high", "xhigh", "max")
_SETTINGS = (
    "retry", "compaction", "transport", "httpIdleTimeoutMs", "defaultThinkingLevel",
    "modelThinkingLevels", "thinkingBudgets",
)  # fmt: skip
# What some providers read from the environment besides their key.
_PROVIDER_VARIABLES = {
    "azure": ("AZURE_OPENAI_BASE_URL", "AZURE_OPENAI_RESOURCE_NAME", "AZURE_OPENAI_API_VERSION",
              "AZURE_OPENAI_DEPLOYMENT_NAME_MAP"),
    "cloudflare-ai-gateway": ("CLOUDFLARE_ACCOUNT_ID", "CLOUDFLARE_GATEWAY_ID"),
    "cloudflare-workers-ai": ("CLOUDFLARE_ACCOUNT_ID",),
}  # fmt: skip
_LOGIN_FIELDS = ("type", "access", "expires", "accountId", "projectId", "enterpriseUrl")
_STRING = r'"(?:\\.|[^"\\])*"'
_REFERENCE = re.compile(r"\$(?:([$!])|\{(\w+)\}|([A-Za-z_]\w*))")


@dataclass(frozen=True)
class Choice:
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
        return f"{self.provider}/{self.id}" + (f":{self.thinking}" if self.thinking else "")


@dataclass(frozen=True)
class Access:
    files: dict[str, Any]  # the content of the delegate's agent folder
    env: dict[str, str]
    endpoints: list[Address]
    secrets: list[str]
    expires: float | None
    # The same, for an agent other than Pi.
    token: str
    login: dict[str, Any]  # empty unless the token is a subscription's
    variable: str | None  # where the token was found, if in the environment
    headers: dict[str, str]


def agent_folder() -> Path:
    return Path(os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent").expanduser()


def _operators(name: str) -> dict[str, Any]:
    """One of Pi's JSON files, in which Pi allows `//` comments and trailing commas."""
    path = agent_folder() / name
    text = files.read_text(path, 64 * files.MB) if path.exists() else ""
    for ignored in (r"//[^\n]*", r",(?=\s*[}\]])"):
        text = re.sub(f"({_STRING})|{ignored}", lambda match: match[1] or "", text)
    try:
        content = msgspec.json.decode(text.strip() or "{}", type=dict[str, Any])
        msgspec.convert(content, pi_files.SHAPES.get(name, Any))
    except msgspec.DecodeError as error:
        raise QQError(f"{path} is not valid: {error}.") from None
    return content


@cache
def _catalog() -> dict[str, Any]:
    return msgspec.json.decode((pi_install.warmed() / "catalog.json").read_bytes(), type=dict)


def _custom() -> dict[str, Any]:
    return dict(_operators("models.json").get("providers", {}))


def _models(provider: str) -> dict[str, dict[str, Any]]:
    custom = _custom().get(provider, {})
    shared = {key: custom[key] for key in ("baseUrl", "api") if key in custom}
    known = _catalog().get(provider, {}).get("models", [])
    known = [*known, *_operators("models-store.json").get(provider, {}).get("models", [])]
    moved = {key: value for key, value in shared.items() if key == "baseUrl"}
    usual = {key: known[0][key] for key in ("baseUrl", "api")} if known else {}
    own = [usual | shared | model for model in custom.get("models", [])]
    found = {model.get("id", ""): model for model in (*(m | moved for m in known), *own)}
    for name, override in custom.get("modelOverrides", {}).items():
        if name in found and "cost" in override:
            found[name] = found[name] | {"cost": override["cost"]}
    return found


def choose(reference: str | None) -> Choice:
    """`PROVIDER/ID[:THINKING]`, or Pi's default. Pi would only warn about a mistyped one."""
    reference = reference or default()
    provider, _, name = reference.partition("/")
    base, _, level = name.rpartition(":")
    name, thinking = (base, level) if base and level in _THINKING else (name, None)
    providers = _catalog() | _custom()
    if not name:
        raise QQError(f"'{reference}' is not a model. Write PROVIDER/ID; see `pi --list-models`.")
    if provider not in providers:
        raise QQError(f"Unknown provider '{provider}'. {suggestion(provider, providers)}")
    if name not in (models := _models(provider)):
        raise QQError(f"{provider} has no model '{name}'. {suggestion(name, models)}")
    model = models[name]
    price = model.get("cost") or {}
    return Choice(provider, name, thinking, model.get("api", ""), model.get("baseUrl", ""), price)


def default(apis: tuple[str, ...] = (), otherwise: str | None = None) -> str:
    """Pi's own default, or the first model with a credential, of those that speak `apis`."""

    def speaking(provider: str) -> list[str]:
        return [name for name, m in _models(provider).items() if not apis or m.get("api") in apis]

    settings = _operators("settings.json")
    provider, name = settings.get("defaultProvider"), settings.get("defaultModel")
    if provider and name and (not apis or name in speaking(provider)):
        return f"{provider}/{name}"
    logins, custom = _operators("auth.json"), _custom()
    for provider in _catalog() | custom:
        usable = (
            provider in logins or _key_variable(provider) or "apiKey" in custom.get(provider, {})
        )
        if usable and (models := speaking(provider)):
            preferred = _catalog().get(provider, {}).get("default")
            return f"{provider}/{preferred if preferred in models else models[0]}"
    if otherwise:
        return otherwise
    raise QQError(
        "No model is configured. Set a provider's key, such as ANTHROPIC_API_KEY or "
        "OPENAI_API_KEY, or log in with Pi's /login. `qq demo` needs neither."
    )


def _key_variable(provider: str) -> str | None:
    variables = _catalog().get(provider, {}).get("variables", [])
    return next((name for name in variables if os.environ.get(name)), None)


def access(choice: Choice, seconds: float) -> Access:
    """Everything is resolved out here, where the operator's environment and key commands work."""
    provider, secrets = choice.provider, []
    login = _operators("auth.json").get(provider, {})
    wanted = _PROVIDER_VARIABLES.get(provider, ())
    known = os.environ | login.get("env", {})
    env = {name: known[name] for name in wanted if name in known}

    def literal(template: str) -> str:
        secrets.append(value := _resolve(template, known))
        secrets.append(value.rpartition(" ")[2])  # the token of a "Bearer ..." header
        return re.sub(r"\$|^!", lambda match: f"${match[0]}", value)

    headers: dict[str, str] = {}
    custom = _narrowed(_custom().get(provider, {}), choice.id)
    entries = [custom, *custom.get("models", []), *custom.get("modelOverrides", {}).values()]
    for entry in (entry for entry in entries if "headers" in entry):
        for name, value in entry["headers"].items():
            if re.search(r"(?i)auth|key|token|secret", name) or "$" in value or value[:1] == "!":
                entry["headers"][name] = literal(value)
            headers[name] = _resolve(value, known)
    own_key, stored, variable, at = custom.pop("apiKey", None), {}, None, len(secrets)
    if login.get("type") == "oauth":
        stored = _fresh_login(provider, login, seconds)
        secrets.append(stored["access"])
    elif login.get("key"):
        stored = {"type": "api_key", "key": literal(login["key"])}
    elif own_key:
        custom["apiKey"] = literal(own_key)
    elif variable := _key_variable(provider):
        env[variable] = os.environ[variable]
        secrets.append(env[variable])
    else:
        variables = _catalog().get(provider, {}).get("variables", [])
        how = f"Set {variables[-1]}" if variables else "Give it an `apiKey` in Pi's models.json"
        raise QQError(f"No credential for {provider}. {how}, or log in with Pi's /login.")
    content = {
        "auth.json": {provider: stored} if stored else {},
        "models.json": {"providers": {provider: custom} if custom else {}},
        "models-store.json": {
            k: v for k, v in _operators("models-store.json").items() if k == provider
        },
        "settings.json": {k: v for k, v in _operators("settings.json").items() if k in _SETTINGS},
    }
    expires = float(stored["expires"]) / 1000 if "expires" in stored else None
    longest_first = sorted(set(secrets), key=len, reverse=True)
    return Access(
        content, env, _endpoints(choice, env), longest_first, expires,
        secrets[at], stored if expires else {}, variable, headers,
    )  # fmt: skip


def _narrowed(custom: dict[str, Any], model: str) -> dict[str, Any]:
    """Another model's headers may hold another credential."""
    if "models" in custom:
        custom["models"] = [entry for entry in custom["models"] if entry.get("id") == model]
    if "modelOverrides" in custom:
        custom["modelOverrides"] = {k: v for k, v in custom["modelOverrides"].items() if k == model}
    return {key: value for key, value in custom.items() if value != [] and value != {}}


def _resolve(template: str, known: dict[str, str]) -> str:
    """Pi's value syntax: `!command`, or text with `$NAME` in it."""
    if template.startswith("!"):
        return _key_command(template[1:])

    def value(match: re.Match[str]) -> str:
        if found := match[1] or known.get(match[2] or match[3]):
            return found
        raise QQError(f"Pi's settings in {agent_folder()} use {match[0]}, which is not set.")

    return _REFERENCE.sub(value, template)


@cache
def _key_command(command: str) -> str:
    env = programs.safe_search(os.environ)
    done = process.run(
        ["/bin/sh", "-c", command], cwd=Path.home(), env=env, timeout=60, check=False
    )
    if done.returncode or not done.stdout.strip():
        raise QQError(f"A key command in {agent_folder()} gave no key (exit {done.returncode}).")
    return done.stdout.decode().strip()


def _fresh_login(provider: str, login: dict[str, Any], seconds: float) -> dict[str, Any]:
    """An access token and no refresh token: refreshing a copy would log the operator out."""
    # Pi stores the new token even where it is too short-lived to meet this.
    minutes = int(seconds / 60 + 6)
    if login.get("expires", 0) < (time.time() + minutes * 60) * 1000:
        refresh = ["auth", "print-bearer-token", "--provider", provider, f"--min-expiry={minutes}m"]
        argv: process.Argv = [*pi_install.command()[0], *refresh]
        env = programs.safe_search(os.environ)
        process.run(argv, cwd=agent_folder(), env=env, timeout=90, check=False)
        login = _operators("auth.json").get(provider, {})
    if login.get("expires", 0) < (time.time() + 5 * 60) * 1000:
        raise QQError(
            f"The {provider} login has expired and could not be refreshed. Use Pi's /login."
        )
    return {key: login[key] for key in _LOGIN_FIELDS if key in login} | {"refresh": "withheld"}


def _endpoints(choice: Choice, env: dict[str, str]) -> list[Address]:
    url = env.get("AZURE_OPENAI_BASE_URL") or choice.url
    if not env.get("AZURE_OPENAI_BASE_URL") and (resource := env.get("AZURE_OPENAI_RESOURCE_NAME")):
        url = f"https://{resource}.openai.azure.com"
    try:
        parts = urlsplit(url.replace("{location}-", ""))
        port = parts.port or (443 if parts.scheme == "https" else 80)
    except ValueError:
        raise QQError(f"The address of {choice.provider} has a bad host or port.") from None
    if not parts.hostname:
        raise QQError(f"{choice.provider} has no address. Give it a `baseUrl` in Pi's models.json.")
    # Copilot's host depends on the subscription.
    host = re.sub(r".*(?=\.githubcopilot\.com$)", "*", parts.hostname, count=1)
    return [(host, port)]
