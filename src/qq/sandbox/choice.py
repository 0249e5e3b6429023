"""Choosing a sandbox by launching it. With none working, nothing runs."""

import os
from collections.abc import Callable
from pathlib import Path

from qq.core import files, layout, pins, process, programs
from qq.core.errors import Outcome, QQError
from qq.core.stop import Stop
from qq.core.text import one_line
from qq.sandbox import visible
from qq.sandbox.base import Command, Policy, Sandbox
from qq.sandbox.bubblewrap import Bubblewrap
from qq.sandbox.landstrip import Landstrip
from qq.sandbox.proxy import NetworkPolicy, Proxy

SANDBOXES: dict[str, Callable[[], Sandbox]] = {"bubblewrap": Bubblewrap, "landstrip": Landstrip}
_PROGRAMS = {"bubblewrap": "bwrap", "landstrip": "landstrip"}
_PROBE = """
if (: < "$0") || /bin/rm "$0"; then echo open:$((6 * 7)); else echo confined:$((6 * 7)); fi 2>&-
"""


def choose(preference: str = "auto", *, may_install: bool = True) -> Sandbox:
    """Returns the first sandbox that is seen to confine."""
    candidates = list(SANDBOXES) if preference == "auto" else [preference]
    failures = []
    for name in candidates:
        program = _PROGRAMS[name]
        # Outside the `try`, so that a mistyped override is refused and never falls back.
        pinned = not programs.override(program) and program in pins.PROGRAMS
        if pinned and not may_install and not pins.installed(program):
            failures.append(f"{name}: not installed yet")
            continue
        try:
            sandbox = SANDBOXES[name]()
            _prove(sandbox)
            return sandbox
        except QQError as error:
            if error.outcome is Outcome.CANCELED:
                raise
            failures.append(f"{name}: {one_line(str(error), 200)}")
        except OSError as error:
            failures.append(f"{name}: {error}")
    raise QQError(
        f"No sandbox works here, so nothing was started ({'; '.join(failures)}).\n"
        "Install bubblewrap (`apt install bubblewrap`) and allow unprivileged user namespaces."
    )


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
