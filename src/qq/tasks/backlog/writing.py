"""Adding to the primary checkout's backlog."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from qq.core import files, paths, programs
from qq.core import layout as state_layout
from qq.core.errors import QQError
from qq.core.git import Git, split_nul
from qq.core.git.repository import Repository
from qq.core.text import digest_of_path, one_line
from qq.tasks.backlog import cli, markdown, tasks
from qq.tasks.backlog.layout import Layout, in_tree, layout_of, named_id
from qq.tasks.base import Task

_TITLE_BYTES = 200  # the title is part of a file name, which holds 255


def place(path: Path, content: bytes) -> None:
    """Writes one of the operator's files whole, through a symlink and keeping its mode."""
    path = paths.real(path)
    mode = path.stat().st_mode if path.exists() else 0o644
    path.parent.mkdir(parents=True, exist_ok=True)
    files.write_atomic(path, content, mode)


@contextmanager
def locked(repo: Repository) -> Iterator[Layout]:
    """Holds the sole right to write the backlog, which is initialised if need be."""
    folder = paths.real(repo.require_primary() / in_tree(repo.primary).folder)
    # Named after the folder, which several repositories may share through symlinks.
    with files.lock(state_layout.lock(f"backlog-{digest_of_path(folder)}")):
        layout = layout_of(repo)
        if not layout.config:
            layout = _initialise(repo, layout)
        yield layout


def _initialise(repo: Repository, layout: Layout) -> Layout:
    flags = ("--defaults", "--integration-mode=none", f"--task-prefix={_prefix_in_use(repo)}")
    name = re.sub(r"[^\w .-]", "_", repo.name)
    with cli.scratch(None) as new:
        # Outside a git repository, it would turn its git features off for good.
        Git(new.project / ".git", new.project).run("init", "-q")
        new.run("init", *flags, "--", name, path=str(programs.require("git").parent))
        place(repo.primary / layout.folder / "config.yml", (new.folder / "config.yml").read_bytes())
    return in_tree(repo.primary)


def _prefix_in_use(repo: Repository) -> str:
    for task in tasks.read(repo.primary).tasks:
        if found := re.match(r"[A-Za-z]+(?=-)", task.id):
            return found[0]
    return "T"


def last_id(repo: Repository, layout: Layout, prefix: str, known: Iterable[str] = ()) -> str | None:
    """Returns the highest id given out in any checkout, in the archive or on a recent branch."""
    elsewhere = ("--branches", "--remotes", "--since=30.days", "--not", "HEAD", "--", layout.folder)
    log = repo.git.run("log", "--format=", "--name-only", "-z", *elsewhere, check=False)
    names = [*known, *split_nul(log.stdout)]
    for checkout in repo.checkouts():
        assert checkout.tree
        for _, _, here in os.walk(checkout.tree / layout.folder):
            names += here
    pattern = re.compile(rf"{re.escape(prefix)}-(\d+)", re.I)
    numbers = []
    for name in names:
        if found := pattern.match(named_id(name)):
            numbers.append(int(found[1]))
    if not numbers:
        return None
    return f"{prefix.lower()}-{max(numbers)}"


def checked_text(text: str, what: str) -> str:
    """Returns `text` with its line endings made plain, or refuses what a file cannot hold."""
    text = files.decode_text(os.fsencode(text), what)
    if not text.strip():
        raise QQError(f"{what} is empty.")
    if "\0" in text:
        raise QQError(f"{what} holds a NUL byte, so it is not text.")
    return text


def title_of(text: str) -> str:
    first_line = one_line(text.strip().partition("\n")[0])
    return first_line.encode()[:_TITLE_BYTES].decode(errors="ignore")


def create(repo: Repository, text: str) -> Task:
    """Adds a Task. The first line is its title, and the whole text its description."""
    text = checked_text(text, "The Task's text").strip()
    command = ("task", "create", f"--description={cli.PLACEHOLDER}", "--", title_of(text))
    with locked(repo) as layout, cli.scratch(layout) as new:
        known = [task.id for task in tasks.load(repo).tasks]
        last = last_id(repo, layout, layout.prefix, known=known)
        made = new.create("tasks", last, *command)
        content = cli.filled(made, text)
        task = markdown.parse(content, f"{layout.folder}/tasks/{made.name}", layout)
        if task.description != text:
            raise QQError("Backlog.md would not keep this text whole. Remove its section markers.")
        place(repo.primary / task.path, content)
    return task
