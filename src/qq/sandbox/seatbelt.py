"""Seatbelt, the sandbox of macOS.

qq writes the profile itself. Landstrip's is fixed, and runs `ps` outside the sandbox, where it
shows the environment of the operator's processes.
"""

from collections.abc import Iterator
from pathlib import Path

from qq.core import files, paths, process
from qq.sandbox.base import Policy
from qq.sandbox.unmounted import Unmounted

_HIDDEN = ["deny file-read* file-write*"]
_READ_ONLY = ["allow file-read*", "deny file-write*"]
_WRITABLE = ["allow file-read* file-write*"]

Rules = dict[Path, list[str]]


class Seatbelt(Unmounted):
    name = "seatbelt"
    caveat: str | None = (
        "On macOS a confined command has no literal /tmp and no `ps`, and its servers can listen "
        "only on the `ports` that your config grants."
    )

    def launcher(self, policy: Policy, folder: Path, ports: list[int]) -> process.Argv:
        files.write_atomic(folder / "profile.sb", profile(policy, ports))
        return ["/usr/bin/sandbox-exec", "-f", folder / "profile.sb"]

    def variables(self, policy: Policy) -> dict[str, str]:
        return {
            "HOME": str(policy.home),
            "TMPDIR": f"{policy.tmp}/",  # Apple's tools expect the slash
            # Apple's git, python3 and make look themselves up in this cache. Through the usual
            # one, a delegate could choose what the operator's git is.
            "xcrun_db": str(policy.tmp / "xcrun_db"),
        }


def profile(policy: Policy, ports: list[int]) -> str:
    """Returns the profile that enforces `policy`, and opens only `ports`, on loopback."""
    lines = [Path(__file__).with_suffix(".sb").read_text()]
    rules = _file_rules(policy)
    # Parents come before their children, so the deepest rule wins.
    for path in sorted(rules):
        lines += [f"({rule} (subpath {_quoted(path)}))" for rule in rules[path]]
    for folder in sorted(_immovable(rules)):
        lines.append(f"(deny file-write-unlink (literal {_quoted(folder)}))")
    lines += _network_rules(policy, ports)
    return "\n".join(lines) + "\n"


def _file_rules(policy: Policy) -> Rules:
    """Returns the rules for each real path, which is what Seatbelt matches."""
    rules: Rules = {}
    for path in policy.hidden:
        rules[paths.real(path.parent) / path.name] = _HIDDEN
    for path in policy.read:
        rules[paths.real(path)] = _READ_ONLY
    for path in (*policy.write, policy.home, policy.tmp):
        rules[paths.real(path)] = _WRITABLE
    for tree in policy.git_folders:
        entry = paths.real(tree) / ".git"
        rules[entry] = _HIDDEN if entry.is_dir() else _READ_ONLY
    return rules


def _immovable(rules: Rules) -> set[Path]:
    """Returns the folders which, if renamed, would carry a path out from under its rule."""
    writable = {path for path in rules if rules[path] == _WRITABLE}
    above = set(writable)
    for path in rules:
        above.update(path.parents)
    return {folder for folder in above if not writable.isdisjoint([folder, *folder.parents])}


def _network_rules(policy: Policy, ports: list[int]) -> Iterator[str]:
    # Seatbelt cannot tell a command's own server from the operator's, so no other port is open.
    for port in ports:
        yield f'(allow network-outbound (remote tcp "localhost:{port}"))'
    for port in ports[1:]:
        yield f'(allow network-bind (local tcp "localhost:{port}"))'
        yield f'(allow network-inbound (local tcp "localhost:{port}"))'
    own = [policy.home, policy.tmp]
    for path in map(paths.real, [*own, *policy.sockets]):
        yield f"(allow network-outbound (remote unix-socket (subpath {_quoted(path)})))"
    for path in map(paths.real, own):
        yield f"(allow network-bind (local unix-socket (subpath {_quoted(path)})))"


def _quoted(path: Path) -> str:
    escaped = str(path).replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'"{escaped}"'
