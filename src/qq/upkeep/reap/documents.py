"""Nominating Backlog documents that cite paths the repository no longer has."""

import os
import re
from functools import partial
from pathlib import PurePosixPath
from urllib.parse import unquote

from qq.core import files
from qq.core.errors import QQError
from qq.core.git import split_nul
from qq.core.git.repository import Repository
from qq.core.text import listing
from qq.delivery.merges.history import lines
from qq.delivery.trash.storage import Item
from qq.tasks.backlog.layout import in_tree
from qq.upkeep.reap.findings import Findings, Nomination, Unexamined, unrecordable

_CODE = re.compile(r"`([^`\n]{1,300})`")
_LINK = re.compile(r"\]\(<?([^()<>\s]{1,300})")
_WORD = re.compile(r"[\w@+.:/-]+")
_POSITION = re.compile(r"(#.*|::.*|(:\d+(-\d+)?)+)$")
_IDEAS = re.compile(r"(doc-\d+ - )?ideas\.md", re.I)


def cited_paths(text: str, folder: str) -> set[str]:
    """Returns what may be a path in a document that is in `folder`, as paths from the root."""
    cited = _CODE.findall(text)
    for word in _WORD.findall(text):
        if "/" in word and len(word) < 300:
            cited.append(word.rstrip(".:"))
    for link in map(unquote, _LINK.findall(text)):
        cited += [link, f"{folder}/{link}"]
    return set(filter(None, map(_as_path, cited)))


def _as_path(cited: str) -> str | None:
    """Returns `cited` without its line number or anchor, if it may be a path in the repository."""
    if "://" in cited:
        return None
    bare = _POSITION.sub("", cited.strip())
    # A bare word such as `build` is too often just a word.
    if not ("/" in bare or "." in bare) or not bare.isprintable():
        return None
    path = os.path.normpath(bare)
    if path.split("/")[0] in ("", ".", "..", ".git"):
        return None
    return path


def nominate(repo: Repository, found: Findings) -> None:
    """Nominates each committed document that cites a path which the default branch has lost."""
    absent_by_document = _absent_paths(repo, found)
    absent = set().union(*absent_by_document.values())
    if not absent:
        return
    tip = repo.default_tip()
    committed = _tree_entries(repo, tip)
    branches = {ref.split("/", 2)[-1] for ref in repo.git.refs("refs/heads", "refs/remotes")}
    removed = _once_existed(repo, tip, absent - committed.keys() - branches)
    if not removed:
        return
    edited = set(repo.checkout_at(repo.primary).dirty_files())
    edited.update(repo.git.changed_files(tip, repo.git.resolve("HEAD") or tip))
    for name, paths in absent_by_document.items():
        gone = sorted(paths & removed)
        if not gone:
            continue
        path = str(repo.primary / name)
        if name in edited or name not in committed:
            found.hold("document", name, f"it differs from what {repo.default_branch} has")
        elif reason := unrecordable(path):
            found.hold("document", name, reason)
        else:
            nomination = Nomination(
                kind="document",
                name=name,
                evidence=f"cites what no longer exists: {listing(gone, 4)}",
                state=committed[name],
                item=partial(Item, "document", name, [path]),
            )
            found.nominations.append(nomination)


def _absent_paths(repo: Repository, found: Findings) -> dict[str, set[str]]:
    """Returns, for each document, the paths that it cites and the primary checkout lacks."""
    root = repo.primary
    docs = root / in_tree(root).folder / "docs"
    absent = {}
    for path in sorted(docs.rglob("*.[mM][dD]")):
        if path.is_symlink() or not path.is_file() or _IDEAS.fullmatch(path.name):
            continue
        name = str(path.relative_to(root))
        try:
            cited = cited_paths(files.read_text(path), os.path.dirname(name))
        except (QQError, OSError) as error:
            found.held.append(Unexamined("document", name, f"it cannot be read: {error}"))
            continue
        absent[name] = {cite for cite in cited if not os.path.lexists(root / cite)}
    return absent


def _tree_entries(repo: Repository, commit: str) -> dict[str, str]:
    """Returns the mode, type and id of each file and folder in a commit, by its path."""
    entries = {}
    for entry in repo.git.fields("ls-tree", "-r", "-t", "-z", commit):
        details, _, path = entry.partition("\t")
        entries[path] = details
    return entries


def _once_existed(repo: Repository, tip: str, paths: set[str]) -> set[str]:
    """Returns those of `paths` that were ever a file or a folder in the history of `tip`."""
    if not paths:
        return set()
    query = ("log", "--full-history", "--no-renames", "--diff-filter=A")
    wanted = lines([tip, "--", *paths])
    added = repo.git.run(*query, "--format=", "--name-only", "-z", "--stdin", stdin=wanted).stdout
    existed: set[str] = set()
    for path in map(PurePosixPath, set(split_nul(added))):
        existed.update(map(str, (path, *path.parents)))
    return paths & existed
