"""Running Backlog.md's pinned CLI.

It only ever sees a scratch project holding a copy of one file. So it cannot fetch, commit, run an
`onStatusChange` command or load a checkout's own files, and its result is put in place whole.
"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from qq.core import config, files, paths, process, programs
from qq.core import layout as state_layout
from qq.core.errors import Outcome, QQError
from qq.core.git.repository import Repository
from qq.core.stop import Stop
from qq.core.text import clip
from qq.tasks.backlog.layout import Layout

# The CLI is given this, and the operator's text takes its place afterwards. As an argument, the
# text would lose blank lines and indentation, and could not outgrow 128 KiB.
PLACEHOLDER = "QQ-TEXT-GOES-HERE"
_SECONDS = 120
_KEPT_SETTINGS = (
    "statuses",
    "default_status",
    "default_assignee",
    "default_reporter",
    "priorities",
    "types",
    "definition_of_done",
    "task_prefix",
    "zero_padded_ids",
)
_OFFLINE = """\
project_name: "scratch"
filesystem_only: true
remote_operations: false
check_active_branches: false
auto_commit: false
"""


@dataclass(frozen=True)
class Scratch:
    """A throwaway Backlog.md project."""

    root: Path

    @property
    def project(self) -> Path:
        return self.root / "project"

    @property
    def folder(self) -> Path:
        return self.project / "backlog"

    def run(self, *args: str, path: str = "") -> None:
        """Runs the CLI. It finds no other program, unless one is on `path`."""
        argv: process.Argv = [programs.require("backlog"), *args]
        env = {"HOME": str(self.root), "PATH": path or str(self.root)}
        process.run(argv, cwd=self.project, env=env, timeout=_SECONDS)

    def run_confined(self, repo: Repository, *args: str) -> None:
        """Runs the CLI in the sandbox, for a file that a delegate may have written."""
        from qq.sandbox import choice
        from qq.sandbox.base import Command
        from qq.sandbox.context import ExtraAccess, SandboxContext

        program = paths.real(programs.require("backlog"))
        sandbox = choice.choose(config.operator_config().sandbox)
        context = SandboxContext(
            sandbox, repo, self.project, self.root, writable=True, stop=Stop(_SECONDS), cache="none"
        )
        command = Command([program, *args], self.project, {})
        with context.start(command, ExtraAccess(read=[program])) as child:
            output = b"".join(process.lines(child, context.stop.check)).decode(errors="replace")
        if child.returncode:
            reason = clip(output.strip(), 1500) or f"exit {child.returncode}"
            raise QQError(f"backlog failed: {reason}", Outcome.FAILED)

    def create(self, folder: str, after: str | None, *args: str) -> Path:
        """Runs a command that adds a file to `folder`, numbered to follow the id `after`."""
        last = self.folder / folder / f"{after} - last.md"
        if after:
            ordinal = int(after.rpartition("-")[2]) * 1000
            files.write_atomic(last, f"---\nid: {after}\ntitle: last\nordinal: {ordinal}\n---\n")
        self.run(*args)
        return (set(last.parent.glob("*.md")) - {last}).pop()


@contextmanager
def scratch(layout: Layout | None) -> Iterator[Scratch]:
    """Yields a project with the harmless settings of `layout`; with None, one with no config."""
    parent = files.private_dir(state_layout.scratch())
    with tempfile.TemporaryDirectory(dir=parent, prefix="backlog-") as root:
        made = Scratch(Path(root))
        files.private_dir(made.project)
        if layout:
            kept = "".join(layout.settings.get(key, "") for key in _KEPT_SETTINGS)
            files.write_atomic(made.folder / "config.yml", _OFFLINE + kept)
        yield made


def filled(file: Path, text: str) -> bytes:
    """Returns what the CLI wrote, with `text` where the placeholder was."""
    before, _, after = file.read_bytes().rpartition(PLACEHOLDER.encode())
    return before + text.encode() + after
