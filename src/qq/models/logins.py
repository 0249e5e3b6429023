"""The operator's logins, which Pi stores and refreshes."""

import os
import re
import threading
import time
from pathlib import Path
from typing import Any

from qq.core import process, programs
from qq.core.errors import Outcome, QQError
from qq.models import pi_install
from qq.models.pi_models import agent_folder, operator_file

_REPORTER = Path(__file__).with_name("pi_requests.mjs")
_REPORT = re.compile(r"(?m)^qq-request: (.+)$")
_LASTING = re.compile(r"status (?!5|408|429)|CERT|SIGNATURE")
_refreshing = threading.Lock()


class RefreshOutage(QQError):
    """The login may well be good, but its server could not be asked."""


def stored(provider: str) -> dict[str, Any]:
    return dict(operator_file("auth.json").get(provider, {}))


def fresh(provider: str) -> dict[str, Any]:
    """The login as Pi has stored it. Pi refreshes it first if it is about to end."""
    met = ""
    with _refreshing:
        if _expires_within(stored(provider), minutes=5):
            met = _refresh(provider)
    login = stored(provider)
    if login.get("access") and not _expires_within(login, minutes=0):
        return login
    if met and not _LASTING.search(met):
        message = f"The server that refreshes the {provider} login is unavailable ({met})."
        raise RefreshOutage(message, Outcome.PAUSED)
    cause = f" ({met})" if met else ""
    raise QQError(
        f"The {provider} login has expired and could not be refreshed{cause}. Use Pi's /login."
    )


def _refresh(provider: str) -> str:
    """Has Pi refresh a login, and returns how its last request fared, if it made one."""
    pi, _ = pi_install.command()
    refresh = ["auth", "print-bearer-token", "--provider", provider, "--min-expiry", "6m"]
    env = dict(programs.safe_search(os.environ))
    env["NODE_OPTIONS"] = f"{env.get('NODE_OPTIONS', '')} --import={_REPORTER.as_uri()}"
    done = process.run([*pi, *refresh], cwd=agent_folder(), env=env, timeout=90, check=False)
    reports = _REPORT.findall(done.stderr.decode(errors="replace"))
    return reports[-1] if reports else ""


def _expires_within(login: dict[str, Any], minutes: int) -> bool:
    return float(login.get("expires", 0)) / 1000 < time.time() + minutes * 60
