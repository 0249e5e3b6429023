"""The sandbox for checks that belong to no run."""

from collections.abc import Callable, Sequence
from pathlib import Path

from qq.core import config
from qq.core.git.repository import Repository
from qq.core.layout import RunFolder
from qq.core.stop import Stop
from qq.dispatch import roles
from qq.sandbox import choice
from qq.sandbox.context import SandboxContext
from qq.sandbox.records import Denial


def create(
    repo: Repository,
    folder: Path,
    *,
    on_denial: Callable[[Denial], None] = lambda _: None,
    also: Sequence[Callable[[], None]] = (),
) -> SandboxContext:
    """Returns one with an implementer's access and time limit. Each of `also` may stop it."""
    settings = config.operator_config()
    role = roles.load("implementer", settings)
    return SandboxContext(
        sandbox=choice.choose(settings.sandbox),
        repo=repo,
        tree=folder,
        scratch=RunFolder(folder).work,
        writable=True,
        grants=settings.grants(role.name, repo),
        stop=Stop(role.timeout, also=also),
        on_denial=on_denial,
    )
