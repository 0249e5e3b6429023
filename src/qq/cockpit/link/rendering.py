"""The text of a proposed qq.yaml."""

from typing import Any

import msgspec
import yaml

from qq.cockpit.link.proposal import Proposal
from qq.core.text import one_line

HEADER = (
    "# What green means here. Each command runs confined, in a fresh checkout: try `qq check`.\n"
)
_NOTHING_FOUND = """\
# No test command was found. Until there is one, every result says "unchecked". For example:
#   install: ["make deps"]
#   checks: ["make test"]
checks: []
"""
_KEYS = ("path", "depends_on", "install", "setup", "services", "checks", "ignore", "packages")


class _Indented(yaml.SafeDumper):
    """Indents a list under its key, as formatters and YAML linters want."""

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


def render(proposal: Proposal) -> str:
    """Returns the text to follow `HEADER`."""
    notes = "".join(f"# Left out: {one_line(note, 200)}.\n" for note in proposal.left_out)
    content = _in_order(msgspec.to_builtins(proposal.gate))
    for name, package in content.get("packages", {}).items():
        content["packages"][name] = _in_order(package)
    if not content:
        return notes + _NOTHING_FOUND
    text = yaml.dump(content, Dumper=_Indented, sort_keys=False, width=10_000, allow_unicode=True)
    return notes + text


def _in_order(mapping: dict[str, Any]) -> dict[str, Any]:
    """Returns the keys that have a value, in the order in which they take effect."""
    return {key: mapping[key] for key in _KEYS if mapping.get(key)}
