"""A Task's file on its Change's branch: carried there, closed there, and met again at landing."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from qq.core import paths
from qq.core.errors import QQError
from qq.core.git import Git
from qq.core.git.repository import Repository
from qq.core.text import id_key, one_line
from qq.tasks.backlog import backlog_cli, task_file, tasks
from qq.tasks.backlog.backlog_layout import Layout, blocks, named_id
from qq.tasks.backlog.task_commit import commit_files
from qq.tasks.base import Task

# A ref to each blob carried. A squash merge leaves no other trace of it.
_CARRIED = "refs/qq/carried"


def carry(repo: Repository, checkout: Git, task: Task, edited: bool = False) -> str | None:
    """Commits what only the primary checkout has of a Task. Returns the commit, if one was due.

    Once the operator has `edited` the Task, their copy replaces even the branch's own version.
    """
    tip = repo.default_tip()
    layout, primary = tasks.layout_of(repo, tip), repo.checkout_at(repo.primary)
    if _is_outside(repo, layout, task) or not (repo.primary / task.path).is_file():
        return None
    head, ours = checkout.text("rev-parse", "HEAD"), _store(primary, task.path)
    theirs = _copies(repo, layout, head, task)
    changes: dict[str, str | None] = {}
    if theirs.get(task.path) != ours:
        upstream = _copies(repo, layout, _fork(repo, tip, head), task)
        if theirs != upstream and not edited:
            return None  # the branch has its own version by now
        shared = _copies(repo, layout, _fork(repo, "HEAD", head), task)
        if shared.get(task.path) == ours or _in_history(repo, head, task.path, ours):
            return None  # the primary checkout is only behind
        if upstream != shared:
            raise QQError(
                f"{task.id} changed both in {task.path} and on {repo.default_branch}. "
                "Pull, so that the two are merged, and try again."
            )
        changes = dict.fromkeys(theirs) | {task.path: ours}
        repo.git.run("update-ref", f"{_CARRIED}/{ours}", ours)
    config = layout.config
    if config and not repo.git.resolve(f"{head}:{config}") and (repo.primary / config).is_file():
        changes[config] = _store(primary, config)
    return commit_files(repo, checkout, head, changes, _subject("Add", task)) if changes else None


def close(repo: Repository, checkout: Git, task: Task, summary: str) -> str | None:
    """Commits the Task as done. Returns the commit, or None if there was nothing to change."""
    head = checkout.text("rev-parse", "HEAD")
    if not (due := _closed_file(repo, head, task, summary)):
        return None
    path, content = due
    store = ("hash-object", "-w", "--stdin", f"--path={path}")
    blob = repo.checkout_at(repo.primary).text(*store, stdin=content)
    return commit_files(repo, checkout, head, {path: blob}, _subject("Close", task))


def _closed_file(repo: Repository, head: str, task: Task, summary: str) -> tuple[str, bytes] | None:
    tip = repo.default_tip()
    layout = tasks.layout_of(repo, tip)
    if _is_outside(repo, layout, task):
        return None
    copies = _copies(repo, layout, head, task)
    path = task.path if task.path in copies else next(iter(copies), task.path)
    own = repo.primary / task.path
    trusted = own.read_bytes() if own.is_file() else None
    if not (trusted and _keeps_terms(trusted, trusted, layout, task)):  # it may only be behind
        trusted = repo.git.file(tip, task.path) or trusted
    current = repo.git.run("cat-file", "blob", copies[path]).stdout if copies else b""
    start = current if _keeps_terms(current, trusted, layout, task) else trusted
    if start is None:
        raise QQError(f"{task.path} is gone, so {task.id} cannot be closed. Restore it.")
    content = backlog_cli.closed(repo, layout, start, path, summary)
    return None if content == current else (path, content)


def close_outside(repo: Repository, task: Task, summary: str) -> None:
    """Closes, in place, a Task that could not ride on its branch."""
    if _is_outside(repo, tasks.layout_of(repo, tasks.default_tip(repo)), task):
        with backlog_cli.writing(repo) as layout:
            path = repo.primary / task.path
            content = backlog_cli.closed(repo, layout, path.read_bytes(), task.path, summary)
            backlog_cli.place(path, content)


@contextmanager
def set_aside_copies(repo: Repository, incoming: str) -> Iterator[None]:
    """Clears the primary checkout's carried copies out of the way of a merge of `incoming`."""
    primary, layout = repo.checkout_at(repo.primary), tasks.layout_of(repo, incoming)
    where = ("--", layout.folder, layout.config or layout.folder)
    arriving = repo.git.fields("diff-tree", "-r", "-z", "--name-only", "HEAD", incoming, *where)
    states = _uncommitted(primary, *where)
    moved: list[tuple[str, bytes]] = []
    try:
        for path in sorted(states.keys() & set(arriving)):
            file = repo.primary / path
            # With two letters, the index holds a third version, which may exist nowhere else.
            simple = states[path] in ("??", " M", "M ", "A ", " A") and not file.is_symlink()
            if simple and _has_arrived(repo, layout, incoming, path, _store(primary, path)):
                moved.append((path, file.read_bytes()))
                if "M" in states[path]:
                    primary.run("checkout", "-q", "HEAD", "--", path)
                else:
                    primary.run("update-index", "--force-remove", "--", path)
                    file.unlink()
        yield
    except BaseException:
        for path, content in moved:
            backlog_cli.place(repo.primary / path, content)
        if staged := [path for path, _ in moved if states[path][0] in "AM"]:
            primary.run("update-index", "--add", "--", *staged, check=False)
        raise


def forget_carried(repo: Repository) -> None:
    """Drops the mark of each carried copy that the primary checkout no longer has uncommitted."""
    if not (marks := repo.git.refs(_CARRIED)):
        return
    primary, folder = repo.checkout_at(repo.primary), tasks.layout_of(repo, None).folder
    left = [path for path in _uncommitted(primary, "--", folder) if (repo.primary / path).is_file()]
    needed = primary.text("hash-object", "--", *left).split() if left else []
    stale = "".join(f"delete {ref}\n" for ref, blob in marks.items() if blob not in needed)
    repo.git.run("update-ref", "--stdin", stdin=stale.encode())


def _is_outside(repo: Repository, layout: Layout, task: Task) -> bool:
    """Whether the Task is kept out of this repository: linked, ignored, or in one of its own."""
    path = repo.primary / task.path
    if paths.real(path) != path or (repo.primary / layout.folder / ".git").exists():
        return True
    query, literal = ("check-ignore", "-q", "--", f"./{task.path}"), {"GIT_LITERAL_PATHSPECS": "0"}
    return not repo.checkout_at(repo.primary).run(*query, env=literal, check=False).returncode


def uncommitted(repo: Repository, layout: Layout) -> list[str]:
    """Returns the backlog's files that differ from HEAD in the primary checkout."""
    primary = repo.remote_git
    if not primary.tree:
        return []
    return sorted(_uncommitted(primary, "--", layout.folder, layout.config or layout.folder))


def _uncommitted(primary: Git, *where: str) -> dict[str, str]:
    """Git's two letters for each path that differs from HEAD."""
    status = ("status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
    return {entry[3:]: entry[:2] for entry in primary.fields(*status, *where)}


def _keeps_terms(content: bytes, trusted: bytes | None, layout: Layout, task: Task) -> bool:
    """Whether the branch's copy still has the operator's id, criteria and status command."""

    def hook(content: bytes) -> str | None:
        return blocks(task_file.split(content, task.path)[0]).get("onStatusChange")

    with suppress(QQError):
        theirs = task_file.parse(content, task.path, layout)
        return (
            theirs.id == task.id
            and [c.text for c in theirs.criteria] == [c.text for c in task.criteria]
            and hook(content) in (None, trusted and hook(trusted))
        )
    return False


def _has_arrived(repo: Repository, layout: Layout, incoming: str, path: str, blob: str) -> bool:
    if _in_history(repo, incoming, path, blob):
        return True
    with suppress(QQError):
        closed = task_file.parse(repo.git.file(incoming, path) or b"", path, layout).done
        return closed and bool(repo.git.resolve(f"{_CARRIED}/{blob}"))
    return False


def _in_history(repo: Repository, commit: str, path: str, blob: str) -> bool:
    """Whether `commit` brings, at any point, this version of a file to the primary checkout."""
    search = ("--format=%H", "--full-history", "-1", f"--find-object={blob}")
    return bool(repo.git.text("log", *search, f"HEAD..{commit}", "--", path))


def _copies(repo: Repository, layout: Layout, commit: str | None, task: Task) -> dict[str, str]:
    """A Task's files in a commit, under whatever title, with their blob ids."""
    listed, key = layout.committed(repo.git, commit) if commit else {}, id_key(task.id)
    return {
        path: blob for path, blob in listed.items() if path == task.path or named_id(path) == key
    }


def _fork(repo: Repository, one: str, other: str) -> str | None:
    return repo.git.run("merge-base", one, other, check=False).stdout.decode().strip() or None


def _store(primary: Git, path: str) -> str:
    return primary.text("hash-object", "-w", "--", path)


def _subject(verb: str, task: Task) -> str:
    return one_line(f"{verb} {task.id}: {task.title}", 72)
