"""The one credential that a delegate needs for its model.

It is resolved outside the sandbox, where the operator's environment and key commands work.
"""

import os
import re
import time
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from qq.core import process, programs
from qq.core.errors import QQError
from qq.models import pi_install, pi_models
from qq.models.pi_models import Choice, agent_folder, only, operator_file
from qq.sandbox.proxy import Address

_SETTINGS = (
    "retry",
    "compaction",
    "transport",
    "httpIdleTimeoutMs",
    "defaultThinkingLevel",
    "modelThinkingLevels",
    "thinkingBudgets",
)
# What some providers read from the environment besides their key.
_PROVIDER_VARIABLES = {
    "azure": (
        "AZURE_OPENAI_BASE_URL",
        "AZURE_OPENAI_RESOURCE_NAME",
        "AZURE_OPENAI_API_VERSION",
        "AZURE_OPENAI_DEPLOYMENT_NAME_MAP",
    ),
    "cloudflare-ai-gateway": ("CLOUDFLARE_ACCOUNT_ID", "CLOUDFLARE_GATEWAY_ID"),
    "cloudflare-workers-ai": ("CLOUDFLARE_ACCOUNT_ID",),
}
_LOGIN_FIELDS = ("type", "access", "expires", "accountId", "projectId", "enterpriseUrl")
_REFERENCE = re.compile(r"\$(?:([$!])|\{(\w+)\}|([A-Za-z_]\w*))")
_SECRET_HEADER = re.compile(r"(?i)auth|key|token|secret")


@dataclass(frozen=True)
class Credential:
    """A model's credential, in the forms that the agents take it."""

    files: dict[str, Any]  # the content of the delegate's Pi folder
    env: dict[str, str]
    endpoints: list[Address]
    secrets: list[str]
    expires: float | None
    # The same, for an agent other than Pi.
    token: str
    login: dict[str, Any]  # empty unless the token is a subscription's
    variable: str | None  # where the token was found, if in the environment
    headers: dict[str, str]


@dataclass
class _Resolver:
    """Resolves Pi's value syntax, and keeps the secrets that it meets."""

    variables: dict[str, str]
    secrets: set[str] = field(default_factory=set)

    def value(self, template: str) -> str:
        """The value of `!command`, or of text with `$NAME` in it."""
        if template.startswith("!"):
            return _key_command(template[1:])
        return _REFERENCE.sub(self._variable, template)

    def secret(self, template: str) -> str:
        value = self.value(template)
        self.secrets.add(value)
        self.secrets.add(value.rpartition(" ")[2])  # the token of a "Bearer ..." header
        return value

    def _variable(self, match: re.Match[str]) -> str:
        escaped, braced, bare = match.groups()
        if found := escaped or self.variables.get(braced or bare):
            return found
        raise QQError(f"Pi's settings in {agent_folder()} use {match[0]}, which is not set.")


def resolve(choice: Choice, seconds: float) -> Credential:
    """Returns a credential for `choice`. A login is refreshed if it would not last `seconds`."""
    provider = choice.provider
    login = operator_file("auth.json").get(provider, {})
    resolver = _Resolver(os.environ | login.get("env", {}))
    env = only(resolver.variables, *_PROVIDER_VARIABLES.get(provider, ()))
    custom = _narrowed(pi_models.custom_providers().get(provider, {}), choice.id)
    headers = _resolve_headers(custom, resolver)

    custom_key = custom.pop("apiKey", None)
    auth = {}
    subscription = {}
    expires = None
    variable = None
    if login.get("type") == "oauth":
        subscription = _fresh_login(provider, login, seconds)
        token = subscription["access"]
        expires = float(subscription["expires"]) / 1000
        auth[provider] = subscription
    elif login.get("key"):
        token = resolver.secret(login["key"])
        auth[provider] = {"type": "api_key", "key": _escaped(token)}
    elif custom_key:
        token = resolver.secret(custom_key)
        custom["apiKey"] = _escaped(token)
    elif variable := pi_models.key_variable(provider):
        token = os.environ[variable]
        env[variable] = token
    else:
        raise _no_credential(provider)

    files = {
        "auth.json": auth,
        "models.json": {"providers": {provider: custom} if custom else {}},
        "models-store.json": only(operator_file("models-store.json"), provider),
        "settings.json": only(operator_file("settings.json"), *_SETTINGS),
    }
    return Credential(
        files=files,
        env=env,
        endpoints=[_endpoint(choice, env)],
        secrets=sorted({token, *resolver.secrets}, key=len, reverse=True),
        expires=expires,
        token=token,
        login=subscription,
        variable=variable,
        headers=headers,
    )


def _no_credential(provider: str) -> QQError:
    how = "Give it an `apiKey` in Pi's models.json"
    if variables := pi_models.key_variables(provider):
        how = f"Set {variables[-1]}"
    return QQError(f"No credential for {provider}. {how}, or log in with Pi's /login.")


def _escaped(value: str) -> str:
    """`value`, written so that Pi takes it literally."""
    return re.sub(r"\$|^!", lambda match: f"${match[0]}", value)


def _narrowed(custom: dict[str, Any], model: str) -> dict[str, Any]:
    """A provider's settings without its other models, whose headers may hold other credentials."""
    custom["models"] = [entry for entry in custom.get("models", []) if entry.get("id") == model]
    custom["modelOverrides"] = only(custom.get("modelOverrides", {}), model)
    return {key: value for key, value in custom.items() if value not in ([], {})}


def _resolve_headers(custom: dict[str, Any], resolver: _Resolver) -> dict[str, str]:
    """Returns the headers to send, and writes the secret ones into `custom` as literals."""
    resolved = {}
    for entry in (custom, *custom.get("models", []), *custom.get("modelOverrides", {}).values()):
        headers = entry.get("headers", {})
        for name, template in headers.items():
            if _SECRET_HEADER.search(name) or "$" in template or template.startswith("!"):
                resolved[name] = resolver.secret(template)
                headers[name] = _escaped(resolved[name])
            else:
                resolved[name] = template
    return resolved


@cache
def _key_command(command: str) -> str:
    env = programs.safe_search(os.environ)
    argv = ["/bin/sh", "-c", command]
    done = process.run(argv, cwd=Path.home(), env=env, timeout=60, check=False)
    if done.returncode or not done.stdout.strip():
        raise QQError(f"A key command in {agent_folder()} gave no key (exit {done.returncode}).")
    return done.stdout.decode().strip()


def _fresh_login(provider: str, login: dict[str, Any], seconds: float) -> dict[str, Any]:
    """An access token and no refresh token: refreshing a copy would log the operator out."""
    # Pi stores the new token even where it is too short-lived to meet this.
    minutes = int(seconds / 60 + 6)
    if _expires_within(login, minutes):
        pi, _ = pi_install.command()
        refresh = ["auth", "print-bearer-token", "--provider", provider, f"--min-expiry={minutes}m"]
        env = programs.safe_search(os.environ)
        process.run([*pi, *refresh], cwd=agent_folder(), env=env, timeout=90, check=False)
        login = operator_file("auth.json").get(provider, {})
    if _expires_within(login, minutes=5):
        raise QQError(
            f"The {provider} login has expired and could not be refreshed. Use Pi's /login."
        )
    return only(login, *_LOGIN_FIELDS) | {"refresh": "withheld"}


def _expires_within(login: dict[str, Any], minutes: int) -> bool:
    return float(login.get("expires", 0)) / 1000 < time.time() + minutes * 60


def _endpoint(choice: Choice, env: dict[str, str]) -> Address:
    url = choice.url
    if resource := env.get("AZURE_OPENAI_RESOURCE_NAME"):
        url = f"https://{resource}.openai.azure.com"
    url = env.get("AZURE_OPENAI_BASE_URL") or url
    try:
        parts = urlsplit(url.replace("{location}-", ""))
        port = parts.port or (443 if parts.scheme == "https" else 80)
    except ValueError:
        raise QQError(f"The address of {choice.provider} has a bad host or port.") from None
    if not parts.hostname:
        raise QQError(f"{choice.provider} has no address. Give it a `baseUrl` in Pi's models.json.")
    if parts.hostname.endswith(".githubcopilot.com"):  # its host depends on the subscription
        return "*.githubcopilot.com", port
    return parts.hostname, port
