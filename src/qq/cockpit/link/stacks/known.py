"""Every toolchain, by name."""

from qq.cockpit.link.projects import Stack
from qq.cockpit.link.stacks import cargo, go, node, python
from qq.cockpit.link.stacks.base import Toolchain

TOOLCHAINS: dict[Stack, Toolchain] = {"python": python, "node": node, "cargo": cargo, "go": go}
