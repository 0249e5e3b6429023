"""Why bubblewrap cannot be used on this Linux machine, and what would put that right."""

import shlex
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from qq.core import paths, programs

KERNEL_SETTINGS = Path("/proc/sys")
_APPARMOR = "kernel.apparmor_restrict_unprivileged_userns"
# The other settings that forbid user namespaces when they are 0, each with a value that works.
_SWITCHES = {"kernel.unprivileged_userns_clone": 1, "user.max_user_namespaces": 15000}
_PROFILE = "/etc/apparmor.d/qq-bwrap"


class Obstacle(Struct, frozen=True):
    cause: str
    remedy: str


def to_bubblewrap(error: str) -> Obstacle:
    """Explains `error`, with which bubblewrap failed."""
    program = programs.find("bwrap")
    restricted = _setting(_APPARMOR) == "1"
    if not program:
        remedy = "Install bubblewrap (`sudo apt install bubblewrap`, or the like)."
        if restricted:
            remedy += f" {_apparmor_remedy(Path('/usr/bin/bwrap'))}"
        return Obstacle("bubblewrap is not installed.", remedy)
    for name, working in _SWITCHES.items():
        if _setting(name) == "0":
            cause = f"bubblewrap is installed, but user namespaces are off ({error})."
            return Obstacle(cause, f"Turn them on: `sudo sysctl -w {name}={working}`")
    if restricted:
        cause = f"bubblewrap is installed, but AppArmor denies it user namespaces ({error})."
        return Obstacle(cause, _apparmor_remedy(paths.real(program)))
    return Obstacle(
        f"bubblewrap is installed, but does not work here ({error}).",
        "It needs unprivileged user namespaces, which most containers forbid.",
    )


def _setting(name: str) -> str | None:
    with suppress(OSError):
        return (KERNEL_SETTINGS / name.replace(".", "/")).read_text().strip()
    return None


def _apparmor_remedy(program: Path) -> str:
    profile = f'abi <abi/4.0>, profile qq-bwrap "{program}" flags=(unconfined) {{ userns, }}'
    write = f"echo {shlex.quote(profile)} | sudo tee {_PROFILE}"
    return f"Give it an AppArmor profile: `{write} && sudo apparmor_parser -r {_PROFILE}`"
