"""The one credential that a model needs. It stays outside the sandbox, with the relay."""

import base64
import json
import os
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from qq.core.errors import QQError
from qq.core.text import digest_of
from qq.models import addresses, logins, pi_models
from qq.models.key_commands import KeyCommand
from qq.models.pi_models import Choice, agent_folder, only, operator_file
from qq.models.protocols import PROTOCOLS

_REFERENCE = re.compile(r"\$(?:([$!])|\{(\w+)\}|([A-Za-z_]\w*))")
_SECRET_HEADER = re.compile(r"(?i)auth|key|token|secret|cookie|passw|credential")
_CHATGPT_CLAIM = "https://api.openai.com/auth"
_NEVER_USED = {
    "amazon-bedrock": "AWS profiles, roles and access keys sign each request, so no relay can "
    "carry them.",
    "google-vertex": "Application Default Credentials open more than a model, and are never used.",
}

Secret = str | KeyCommand


@dataclass(frozen=True, repr=False)
class Secrets:
    """What one call is sent with."""

    token: str
    headers: dict[str, str]

    @property
    def values(self) -> list[str]:
        values = [self.token]
        for value in self.headers.values():
            values += [value, value.rpartition(" ")[2]]  # the token of a "Bearer ..." header
        return values


@dataclass(frozen=True)
class Credential:
    """How to reach a model, and with what. The fields that a `repr` shows hold no secret."""

    choice: Choice
    url: str
    key: Secret | None = field(repr=False)  # None for a login, whose token changes
    secret_headers: dict[str, Secret] = field(repr=False)
    headers: dict[str, str]
    account_id: str | None  # a ChatGPT login's
    variable: str | None  # where the key was found, if in the environment
    env: dict[str, str]  # the provider's other settings
    custom: dict[str, Any]  # its entry in models.json

    @property
    def is_login(self) -> bool:
        return self.key is None

    @property
    def account(self) -> str:
        """A name for whoever pays. A limit belongs to an account, and holds up no other."""
        headers = {name: _source(secret) for name, secret in self.secret_headers.items()}
        return digest_of(self.choice.provider, _source(self.key), self.account_id, headers)

    @property
    def has_own_address(self) -> bool:
        """Whether the operator wrote its address, or a part of it."""
        entries = [self.custom, *self.custom.get("models", [])]
        return bool(self.env) or any("baseUrl" in entry for entry in entries)

    def secrets(self, refused: Collection[str] = ()) -> Secrets:
        """The token and secret headers as they are now. A command renews what was `refused`."""
        if self.key is None:
            token = str(logins.fresh(self.choice.provider)["access"])
        else:
            token = _text(self.key, refused)
        headers = {name: _text(secret, refused) for name, secret in self.secret_headers.items()}
        return Secrets(token, headers)

    def _last_token(self) -> str:
        """The token, perhaps expired. Its shape can be had with no network."""
        if self.key is None:
            return str(logins.stored(self.choice.provider).get("access", ""))
        return _text(self.key)

    def new_placeholder(self) -> str:
        """Returns a random stand-in, shaped like the token as far as an agent looks at that."""
        placeholder = f"qq-placeholder-{os.urandom(16).hex()}"
        if self.choice.api == "openai-codex-responses":
            claims = {_CHATGPT_CLAIM: {"chatgpt_account_id": self._chatgpt_account()}}
            return f"qq.{base64.b64encode(json.dumps(claims).encode()).decode()}.{placeholder}"
        token = self._last_token()
        for kind in ("sk-ant-oat", "sk"):
            if token.startswith(kind):
                return f"{kind}-{placeholder}"
        return placeholder

    def _chatgpt_account(self) -> str | None:
        try:
            claims = json.loads(base64.urlsafe_b64decode(self._last_token().split(".")[1] + "=="))
            return str(claims[_CHATGPT_CLAIM]["chatgpt_account_id"])
        except (ValueError, LookupError, TypeError):
            return self.account_id


def resolve(choice: Choice) -> Credential:
    """Returns the credential for `choice`, or says why that model cannot be used."""
    provider = choice.provider
    if choice.api not in PROTOCOLS:
        known = ", ".join(PROTOCOLS)
        raise QQError(f"{choice.reference} has the `api` '{choice.api}'. qq carries: {known}.")
    stored = operator_file("auth.json").get(provider, {})
    variables = os.environ | stored.get("env", {})
    custom = _narrowed(pi_models.custom_providers().get(provider, {}), choice.id)
    headers, secret_headers = _take_secret_headers(custom, variables)

    custom_key = custom.pop("apiKey", None)
    login = {}
    key: Secret | None = None
    variable = None
    if stored.get("type") == "oauth":
        login = stored
        with suppress(logins.RefreshOutage):  # the first call meets it, and waits it out
            login = logins.fresh(provider)
    elif template := stored.get("key") or custom_key:
        key = _secret(template, variables)
    elif variable := pi_models.key_variable(provider):
        key = os.environ[variable].strip()
    if not (key or login):
        raise _no_credential(provider)

    kind = "azure" if choice.api == "azure-openai-responses" else provider
    env = only(variables, *addresses.PROVIDER_VARIABLES.get(kind, ()))
    return Credential(
        choice=choice,
        url=addresses.base_url(choice, env, login),
        key=key,
        secret_headers=secret_headers,
        headers=headers,
        account_id=login.get("accountId"),
        variable=variable,
        env=env,
        custom=custom,
    )


def _no_credential(provider: str) -> QQError:
    how = "Log in with Pi's /login."
    if variables := pi_models.key_variables(provider):
        how = f"Set {variables[-1]}, or log in with Pi's /login."
    elif provider in pi_models.custom_providers():
        how = "Give it an `apiKey` in Pi's models.json, or log in with Pi's /login."
    return QQError(f"No credential for {provider}. {how} {_NEVER_USED.get(provider, '')}".strip())


def _narrowed(custom: dict[str, Any], model: str) -> dict[str, Any]:
    """A provider's settings without its other models, whose headers may hold other credentials."""
    custom["models"] = [entry for entry in custom.get("models", []) if entry.get("id") == model]
    custom["modelOverrides"] = only(custom.get("modelOverrides", {}), model)
    return {key: value for key, value in custom.items() if value not in ([], {})}


def _take_secret_headers(
    custom: dict[str, Any], variables: dict[str, str]
) -> tuple[dict[str, str], dict[str, Secret]]:
    """Returns a provider's plain headers, and its secret ones, which are removed from `custom`."""
    plain = {}
    secret = {}
    for entry in (custom, *custom.get("models", []), *custom.get("modelOverrides", {}).values()):
        headers = entry.get("headers", {})
        for name, template in list(headers.items()):
            if _SECRET_HEADER.search(name) or "$" in template or template.startswith("!"):
                secret[name] = _secret(headers.pop(name), variables)
            else:
                plain[name] = template
    return plain, secret


def _secret(template: str, variables: dict[str, str]) -> Secret:
    """Pi's `!command`, or the value of text with `$NAME` in it."""

    def variable(match: re.Match[str]) -> str:
        escaped, braced, bare = match.groups()
        if found := escaped or variables.get(braced or bare):
            return found
        raise QQError(f"Pi's settings in {agent_folder()} use {match[0]}, which is not set.")

    if template.startswith("!"):
        command = KeyCommand(template[1:])
        command.value()  # one that fails is refused before any work
        return command
    return _REFERENCE.sub(variable, template).strip()


def _text(secret: Secret, refused: Collection[str] = ()) -> str:
    return secret.value(refused) if isinstance(secret, KeyCommand) else secret


def _source(secret: Secret | None) -> str | None:
    """What stays the same when a token is renewed."""
    return secret.command if isinstance(secret, KeyCommand) else secret
