"""Writing through Backlog.md's pinned CLI.

It only ever sees a scratch project holding a copy of one file. So it cannot fetch, commit, run an
`onStatusChange` command or load a checkout's own files, and its result is put in place whole.
"""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from qq.core import config, files, paths, process, programs
from qq.core import layout as state_layout
from qq.core.errors import Outcome, QQError
from qq.core.git import Git
from qq.core.git.repository import Repository, digest
from qq.core.stop import Stop
from qq.core.text import clip, one_line, printable
from qq.tasks.backlog import backlog_layout, task_file, tasks
from qq.tasks.backlog.backlog_layout import Layout, blocks, named_id
from qq.tasks.base import Task

LONGEST_SUMMARY = 20_000
# The CLI is given this, and the operator's text takes its place afterwards. As an argument, the
# text would lose blank lines and indentation, and could not outgrow 128 KiB.
STAND_IN = "QQ-TEXT-GOES-HERE"
_SUMMARY = f"QQ-SUMMARY-{os.urandom(8).hex()}"
_KEPT_SETTINGS = (
    "statuses", "default_status", "default_assignee", "default_reporter", "priorities", "types",
    "definition_of_done", "task_prefix", "zero_padded_ids",
)  # fmt: skip
_OFFLINE = """\
project_name: "scratch"
filesystem_only: true
remote_operations: false
check_active_branches: false
auto_commit: false
"""


@dataclass(frozen=True)
class Scratch:
    root: Path

    @property
    def folder(self) -> Path:
        return self.root / "project" / "backlog"

    def run(self, *args: str, path: str = "") -> None:
        argv: process.Argv = [programs.require("backlog"), *args]
        env = {"HOME": str(self.root), "PATH": path or str(self.root)}
        process.run(argv, cwd=self.folder.parent, env=env, timeout=120)

    def run_confined(self, repo: Repository, *args: str) -> None:
        from qq.sandbox import choice
        from qq.sandbox.base import Command
        from qq.sandbox.context import ExtraAccess, SandboxContext

        program, project = paths.real(programs.require("backlog")), self.folder.parent
        chosen = choice.choose(config.operator_config().sandbox)
        cell = SandboxContext(
            chosen, repo, project, self.root, writable=True, stop=Stop(120), cache="none"
        )
        # Its runtime aborts unless it can read /proc/self. bubblewrap brings its own /proc.
        extra = ExtraAccess(
            read=[program, *([Path("/proc")] if chosen.name == "landstrip" else [])]
        )
        with cell.start(Command([program, *args], project, {}), extra) as child:
            said = b"".join(process.lines(child, cell.stop.check)).decode(errors="replace")
        if child.returncode:
            why = clip(said.strip(), 1500) or f"exit {child.returncode}"
            raise QQError(f"backlog failed: {why}", Outcome.FAILED)

    def create(self, folder: str, after: str | None, *args: str) -> Path:
        """Runs a command that adds a file to `folder`, numbered to follow the id `after`."""
        last = self.folder / folder / f"{after} - last.md"
        if after:
            ordinal = int(after.rpartition("-")[2]) * 1000
            files.write_atomic(last, f"---\nid: {after}\ntitle: last\nordinal: {ordinal}\n---\n")
        self.run(*args)
        return next(path for path in (self.folder / folder).glob("*.md") if path != last)


@contextmanager
def scratch(layout: Layout | None) -> Iterator[Scratch]:
    parent = files.private_dir(state_layout.scratch())
    with tempfile.TemporaryDirectory(dir=parent, prefix="backlog-") as root:
        made = Scratch(Path(root))
        files.private_dir(made.folder.parent)
        if layout:
            kept = "".join(layout.settings.get(key, "") for key in _KEPT_SETTINGS)
            files.write_atomic(made.folder / "config.yml", _OFFLINE + kept)
        yield made


def place(path: Path, content: bytes) -> None:
    """Writes one of the operator's files whole, through a symlink and keeping its mode."""
    path = paths.real(path)
    mode = path.stat().st_mode if path.exists() else 0o644
    path.parent.mkdir(parents=True, exist_ok=True)
    files.write_atomic(path, content, mode)


@contextmanager
def writing(repo: Repository) -> Iterator[Layout]:
    """The sole right to write the primary checkout's backlog, which is initialised if need be."""
    folder = paths.real(repo.primary / backlog_layout.in_tree(repo.primary).folder)
    # Named after the folder, which several repositories may share through symlinks.
    name = f"backlog-{digest(folder)}"
    with files.lock(state_layout.lock(name)):
        layout = tasks.layout_of(repo, tasks.default_tip(repo))
        yield layout if layout.config else _initialise(repo, layout)


def _initialise(repo: Repository, layout: Layout) -> Layout:
    prefixes = (re.match(r"[A-Za-z]+(?=-)", task.id) for task in tasks.read(repo.primary).tasks)
    prefix = next((found[0] for found in prefixes if found), "T")
    with scratch(None) as new:
        # Outside a git repository, it would turn its git features off for good.
        Git(new.folder.parent / ".git", new.folder.parent).run("init", "-q")
        flags = ("--defaults", "--integration-mode=none", f"--task-prefix={prefix}")
        name = re.sub(r"[^\w .-]", "_", repo.name)
        new.run("init", *flags, "--", name, path=str(programs.require("git").parent))
        place(repo.primary / layout.folder / "config.yml", (new.folder / "config.yml").read_bytes())
    return backlog_layout.in_tree(repo.primary)


def last_id(repo: Repository, layout: Layout, prefix: str, known: Iterable[str] = ()) -> str | None:
    """The highest id given out, here or on a recent branch. Archived ones are not used again."""
    elsewhere = ("--branches", "--remotes", "--since=30.days", "--not", "HEAD", "--", layout.folder)
    added = repo.git.run("log", "--format=", "--name-only", "-z", *elsewhere, check=False).stdout
    here = [name for _, _, names in os.walk(repo.primary / layout.folder) for name in names]
    pattern = re.compile(rf"{re.escape(prefix)}-(\d+)", re.I)
    names = [*here, *os.fsdecode(added).split("\0"), *known]
    numbers = [int(found[1]) for name in names if (found := pattern.match(named_id(name)))]
    return f"{prefix.lower()}-{max(numbers)}" if numbers else None


def usable(text: str, what: str) -> str:
    """`text`, if a file can hold it."""
    text = files.decode_text(os.fsencode(text), what)
    if not text.strip():
        raise QQError(f"{what} is empty.")
    if "\0" in text:
        raise QQError(f"{what} holds a NUL byte, so it is not text.")
    return text


def filled(file: Path, text: str) -> bytes:
    """What the CLI wrote, with `text` where the stand-in was."""
    before, _, after = file.read_bytes().rpartition(STAND_IN.encode())
    return before + text.encode() + after


def create(repo: Repository, text: str) -> Task:
    """A new Task in the primary checkout. The first line is its title; all of it is kept."""
    text = usable(text, "The Task's text").strip()
    # The title is part of a file name, which holds 255 bytes.
    title = one_line(text.partition("\n")[0]).encode()[:200].decode(errors="ignore")
    with writing(repo) as layout, scratch(layout) as new:
        last = last_id(repo, layout, layout.prefix, (task.id for task in tasks.load(repo).tasks))
        made = new.create("tasks", last, "task", "create", f"--description={STAND_IN}", "--", title)
        content, path = filled(made, text), f"{layout.folder}/tasks/{made.name}"
        task = task_file.parse(content, path, layout)
        if task.description != text:
            raise QQError("Backlog.md would not keep this text whole. Remove its section markers.")
        place(repo.primary / path, content)
    return task


def closed(repo: Repository, layout: Layout, content: bytes, path: str, summary: str) -> bytes:
    """A Task file with the done status, every criterion ticked and `summary` as its summary."""
    task = task_file.parse(content, path, layout)
    # A comment in the summary could pass for a section marker.
    summary = clip(printable(summary), LONGEST_SUMMARY).replace("<!--", "&lt;!--").strip()
    summary = re.sub(r"\n\s*\n", "\n\n", summary)
    if _is_closed(task) and (task.summary or not summary):
        return content
    described = f"<!-- SECTION:DESCRIPTION:BEGIN -->\n{task.description}\n"
    shielded = f"<!-- SECTION:DESCRIPTION:BEGIN -->\n{STAND_IN}\n"
    body = _usual_spelling(task_file.split(content, path)[1].replace(described, shielded, 1))
    ticks = [f"--check-ac={n}" for n, c in enumerate(task.criteria, 1) if not c.done]
    edit = [f"--status={layout.done_statuses[0]}", *ticks]
    edit += [f"--final-summary={_SUMMARY}"] if summary else []
    edited = _edited(repo, layout.settings.get("statuses", ""), body, *edit)
    edited = edited.replace(_SUMMARY.encode(), summary.encode(), 1)
    edited = edited.replace(shielded.encode(), described.encode(), 1)
    result = merged(content, edited, path, "status")
    if not _is_closed(task_file.parse(result, path, layout)):
        raise QQError(f"Backlog.md could not close {task.id}. Check {path}.", Outcome.FAILED)
    return result


def _edited(repo: Repository, statuses: str, body: str, *edit: str) -> bytes:
    """Returns what the CLI makes of a Task with this body."""
    with scratch(Layout(settings={"statuses": statuses})) as copy:
        file = copy.folder / "tasks" / "task-1 - Task.md"
        files.write_atomic(file, f"---\nid: TASK-1\ntitle: Task\n---\n{body}")
        copy.run_confined(repo, "task", "edit", "TASK-1", *edit)
        return file.read_bytes()


def _usual_spelling(body: str) -> str:
    """The CLI knows one spelling of the criteria's heading and boxes."""

    def respell(section: re.Match[str]) -> str:
        boxes = re.sub(r"(?m)^[-*] \[([ xX])\] +", lambda box: f"- [{box[1].lower()}] ", section[1])
        return f"## Acceptance Criteria\n{boxes}"

    return re.sub(r"(?ims)^## +acceptance criteria[ \t]*\n(.*?)(?=^## |\Z)", respell, body)


def _is_closed(task: Task) -> bool:
    return task.done and all(criterion.done for criterion in task.criteria)


def merged(before: bytes, edited: bytes, path: str, *changed: str) -> bytes:
    """The CLI's body and `changed` keys, in the old front matter, whose unknown keys it drops."""
    head, (new_head, body) = task_file.split(before, path)[0], task_file.split(edited, path)
    old, new = blocks(head), blocks(new_head)
    for key in sorted(new.keys() & {*changed, "updated_date"}):
        replaced = f"\n{head}".replace(f"\n{old.get(key)}", f"\n{new[key]}", 1)[1:]
        head = replaced if key in old else head + new[key]
    text = f"---\n{head}---\n{body}"
    crlf = before.partition(b"\n")[0].endswith(b"\r")
    return (text.replace("\n", "\r\n") if crlf else text).encode()
