"""The one credential that a model needs. It stays outside the sandbox, with the relay."""

import base64
import json
import os
import re
import threading
import time
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from qq.core import process, programs
from qq.core.errors import QQError
from qq.core.text import digest_of
from qq.models import addresses, pi_install, pi_models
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
_refreshing = threading.Lock()


@dataclass(frozen=True)
class Credential:
    """How to reach a model, and with what. The fields that a `repr` shows hold no secret."""

    choice: Choice
    url: str
    key: str | None = field(repr=False)  # None for a login, whose token changes
    secret_headers: dict[str, str] = field(repr=False)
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
        return digest_of(self.choice.provider, self.key, self.account_id, self.secret_headers)

    def token(self) -> str:
        """The key, or the login's token as it is now, whoever refreshed it."""
        return self.key or str(_fresh_login(self.choice.provider)["access"])

    def new_placeholder(self) -> str:
        """Returns a random stand-in, shaped like the token as far as an agent looks at that."""
        placeholder = f"qq-placeholder-{os.urandom(16).hex()}"
        if self.choice.api == "openai-codex-responses":
            claims = {_CHATGPT_CLAIM: {"chatgpt_account_id": self._chatgpt_account()}}
            return f"qq.{base64.b64encode(json.dumps(claims).encode()).decode()}.{placeholder}"
        token = self.token()
        for kind in ("sk-ant-oat", "sk"):
            if token.startswith(kind):
                return f"{kind}-{placeholder}"
        return placeholder

    def _chatgpt_account(self) -> str | None:
        try:
            claims = json.loads(base64.urlsafe_b64decode(self.token().split(".")[1] + "=="))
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
    key = None
    variable = None
    if stored.get("type") == "oauth":
        login = _fresh_login(provider)
    elif template := stored.get("key") or custom_key:
        key = _value(template, variables).strip()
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
) -> tuple[dict[str, str], dict[str, str]]:
    """Returns a provider's plain headers, and its secret ones, which are removed from `custom`."""
    plain = {}
    secret = {}
    for entry in (custom, *custom.get("models", []), *custom.get("modelOverrides", {}).values()):
        headers = entry.get("headers", {})
        for name, template in list(headers.items()):
            if _SECRET_HEADER.search(name) or "$" in template or template.startswith("!"):
                secret[name] = _value(headers.pop(name), variables).strip()
            else:
                plain[name] = template
    return plain, secret


def _value(template: str, variables: dict[str, str]) -> str:
    """The value of Pi's `!command`, or of text with `$NAME` in it."""

    def variable(match: re.Match[str]) -> str:
        escaped, braced, bare = match.groups()
        if found := escaped or variables.get(braced or bare):
            return found
        raise QQError(f"Pi's settings in {agent_folder()} use {match[0]}, which is not set.")

    if template.startswith("!"):
        return _key_command(template[1:])
    return _REFERENCE.sub(variable, template)


@cache
def _key_command(command: str) -> str:
    env = programs.safe_search(os.environ)
    argv = ["/bin/sh", "-c", command]
    done = process.run(argv, cwd=Path.home(), env=env, timeout=60, check=False)
    if done.returncode or not done.stdout.strip():
        raise QQError(f"A key command in {agent_folder()} gave no key (exit {done.returncode}).")
    return done.stdout.decode().strip()


def _fresh_login(provider: str) -> dict[str, Any]:
    """The operator's login as Pi has stored it. Pi refreshes it first if it is about to end."""
    with _refreshing:
        if _expires_within(_stored_login(provider), minutes=5):
            pi, _ = pi_install.command()
            refresh = ["auth", "print-bearer-token", "--provider", provider, "--min-expiry=6m"]
            env = programs.safe_search(os.environ)
            process.run([*pi, *refresh], cwd=agent_folder(), env=env, timeout=90, check=False)
    login = _stored_login(provider)
    if _expires_within(login, minutes=0) or not login.get("access"):
        raise QQError(
            f"The {provider} login has expired and could not be refreshed. Use Pi's /login."
        )
    return login


def _stored_login(provider: str) -> dict[str, Any]:
    return dict(operator_file("auth.json").get(provider, {}))


def _expires_within(login: dict[str, Any], minutes: int) -> bool:
    return float(login.get("expires", 0)) / 1000 < time.time() + minutes * 60
