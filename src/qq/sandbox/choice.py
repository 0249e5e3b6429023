"""Choosing a sandbox by launching it. With none working, nothing runs."""

import os
import sys
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from qq.core import files, layout, pins, process, programs
from qq.core.errors import Outcome, QQError
from qq.core.stop import Stop
from qq.core.text import one_line
from qq.sandbox import obstacles, visible
from qq.sandbox.base import Command, Policy, Sandbox
from qq.sandbox.bubblewrap import Bubblewrap
from qq.sandbox.landstrip import Landstrip
from qq.sandbox.obstacles import Obstacle
from qq.sandbox.proxy import NetworkPolicy, Proxy
from qq.sandbox.seatbelt import Seatbelt

SANDBOXES: dict[str, Callable[[], Sandbox]] = {
    "bubblewrap": Bubblewrap,
    "landstrip": Landstrip,
    "seatbelt": Seatbelt,
}
_PROGRAMS = {"bubblewrap": "bwrap", "landstrip": "landstrip", "seatbelt": "sandbox-exec"}
_PROBE = """
if (: < "$0") || /bin/rm "$0"; then echo open:$((6 * 7)); else echo confined:$((6 * 7)); fi 2>&-
"""


class Choice(Struct, frozen=True):
    sandbox: Sandbox
    obstacle: Obstacle | None  # to bubblewrap, if it was tried and failed

    @property
    def limits(self) -> str | None:
        """What the sandbox cannot do, and why it was chosen all the same."""
        if self.obstacle:
            return f"{self.sandbox.caveat} {self.obstacle.cause}"
        return self.sandbox.caveat


def choose(preference: str = "auto", *, may_install: bool = True) -> Sandbox:
    """Returns the first sandbox that is seen to confine, with any remedy in its caveat."""
    chosen = examine(preference, may_install=may_install)
    if chosen.obstacle:
        chosen.sandbox.caveat = f"{chosen.limits} {chosen.obstacle.remedy}"
    return chosen.sandbox


def untold_caveat(sandbox: Sandbox) -> str | None:
    """Returns the sandbox's caveat, unless it is the one that this returned last."""
    told = layout.sandbox_caveat()
    if not sandbox.caveat or (told.exists() and files.read_text(told) == sandbox.caveat):
        return None
    files.write_atomic(told, sandbox.caveat)
    return f"{sandbox.caveat} (Said once; `qq doctor` repeats it.)"


def examine(preference: str = "auto", *, may_install: bool = True) -> Choice:
    """Tries this system's sandboxes in turn, and raises if none confines."""
    failures: dict[str, str] = {}
    for name in _candidates(preference):
        program = _PROGRAMS[name]
        # Outside the `try`, so that a mistyped override is refused and never falls back.
        pinned = not programs.override(program) and program in pins.PROGRAMS
        if pinned and not may_install and not pins.installed(program):
            failures[name] = "not installed yet"
            continue
        try:
            sandbox = SANDBOXES[name]()
            _prove(sandbox)
            return Choice(sandbox, _obstacle(failures))
        except QQError as error:
            if error.outcome is Outcome.CANCELED:
                raise
            failures[name] = one_line(str(error), 200)
        except OSError as error:
            failures[name] = str(error)
    said = "; ".join(f"{name}: {why}" for name, why in failures.items())
    raise QQError(f"No sandbox works here, so nothing was started ({said}).\n{_remedy(failures)}")


def _candidates(preference: str) -> list[str]:
    if sys.platform == "darwin":
        return ["seatbelt"]
    if preference == "auto":
        return ["bubblewrap", "landstrip"]
    return [preference]


def _obstacle(failures: dict[str, str]) -> Obstacle | None:
    if "bubblewrap" not in failures:
        return None
    return obstacles.to_bubblewrap(failures["bubblewrap"])


def _remedy(failures: dict[str, str]) -> str:
    if obstacle := _obstacle(failures):
        return obstacle.remedy
    if "seatbelt" in failures:
        return "macOS allows no sandbox inside another. Run qq from a plain terminal."
    return "Landstrip needs Linux 5.13 with Landlock. With `sandbox: auto`, qq tries bubblewrap."


def _prove(sandbox: Sandbox) -> None:
    """Launches a shell that must run, and must fail to read or delete a file outside its policy."""
    folder = files.private_dir(layout.sandbox_probes() / os.urandom(6).hex())
    try:
        files.write_atomic(folder / "outside", "readable")
        inside = files.private_dir(folder / "inside")
        policy = Policy(home=inside, tmp=inside, read=visible.system(), hidden=[folder])
        command = Command(["/bin/sh", "-c", _PROBE, folder / "outside"], Path("/usr"), {})
        with Proxy(NetworkPolicy()) as proxy, sandbox.start(command, policy, proxy) as child:
            said = b"".join(process.lines(child, Stop(30).check)).decode(errors="replace")
    finally:
        files.remove_tree(folder)
    if "open:42" in said:
        raise QQError("it does not confine")
    if "confined:42" not in said:
        raise QQError(f"it cannot launch: {said.strip() or 'no output'}")
