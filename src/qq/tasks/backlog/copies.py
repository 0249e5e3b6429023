"""The primary checkout's uncommitted copies of files that a Change's branch carries."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from qq.core.errors import QQError
from qq.core.git import Git
from qq.core.git.repository import Repository
from qq.tasks.backlog import markdown
from qq.tasks.backlog.layout import Layout, layout_of, nearest_layout

# A ref to each blob carried. A squash merge leaves no other trace of it.
_CARRIED = "refs/qq/carried"
# With two letters, the index holds a third version, which may exist nowhere else.
_ONE_VERSION = ("??", " M", "M ", "A ", " A")


def store(repo: Repository, path: str) -> str:
    """Writes one of the primary checkout's files to git's objects, and returns its blob id."""
    return repo.checkout_at(repo.primary).text("hash-object", "-w", "--", path)


def mark_carried(repo: Repository, blob: str) -> None:
    repo.git.run("update-ref", f"{_CARRIED}/{blob}", blob)


def forget_carried(repo: Repository) -> None:
    """Drops the mark of each carried copy that the primary checkout no longer has uncommitted."""
    marks = repo.git.refs(_CARRIED)
    if not marks:
        return
    primary = repo.checkout_at(repo.primary)
    states = uncommitted(primary, layout_of(repo))
    present = [path for path in states if (repo.primary / path).is_file()]
    needed = primary.text("hash-object", "--", *present).split()
    stale = "".join(f"delete {ref}\n" for ref, blob in marks.items() if blob not in needed)
    repo.git.run("update-ref", "--stdin", stdin=stale.encode())


def uncommitted(primary: Git, layout: Layout) -> dict[str, str]:
    """Returns git's two status letters for each path in the backlog that differs from HEAD."""
    flags = ("--porcelain", "-z", "--no-renames", "--untracked-files=all")
    entries = primary.fields("status", *flags, "--", *layout.pathspecs)
    return {entry[3:]: entry[:2] for entry in entries}


@contextmanager
def set_aside(repo: Repository, incoming: str) -> Iterator[None]:
    """Clears carried copies out of the way of a merge of `incoming`, and restores them on error."""
    from qq.tasks.backlog import writing

    primary = repo.checkout_at(repo.primary)
    layout = nearest_layout(repo)
    compare = ("diff-tree", "-r", "-z", "--name-only", "HEAD", incoming)
    arriving = repo.git.fields(*compare, "--", *layout.pathspecs)
    states = uncommitted(primary, layout)
    cleared: dict[str, bytes] = {}
    try:
        for path in sorted(states.keys() & set(arriving)):
            file = repo.primary / path
            if states[path] not in _ONE_VERSION or file.is_symlink():
                continue
            if not _has_arrived(repo, path, incoming=incoming, layout=layout):
                continue
            cleared[path] = file.read_bytes()
            if "M" in states[path]:
                primary.run("checkout", "-q", "HEAD", "--", path)
            else:
                primary.run("update-index", "--force-remove", "--", path)
                file.unlink()
        yield
    except BaseException:
        for path, content in cleared.items():
            writing.place(repo.primary / path, content)
            if states[path][0] in "AM":
                primary.run("update-index", "--add", "--", path, check=False)
        raise


def _has_arrived(repo: Repository, path: str, *, incoming: str, layout: Layout) -> bool:
    """Whether `incoming` holds the primary checkout's version of a file, or its closed form."""
    blob = store(repo, path)
    if brings(repo, incoming, path=path, blob=blob):
        return True
    with suppress(QQError):
        task = markdown.parse(repo.git.file(incoming, path) or b"", path, layout)
        return task.done and bool(repo.git.resolve(f"{_CARRIED}/{blob}"))
    return False


def brings(repo: Repository, commit: str, *, path: str, blob: str) -> bool:
    """Whether `commit` brings, at any point, this version of a file to the primary checkout."""
    search = ("--format=%H", "--full-history", "-1", f"--find-object={blob}")
    return bool(repo.git.text("log", *search, f"HEAD..{commit}", "--", path))
