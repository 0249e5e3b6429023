"""Nominating Backlog documents that cite paths the repository no longer has."""

import os
import re
from functools import partial
from pathlib import PurePosixPath
from urllib.parse import unquote

from qq.core import files
from qq.core.errors import QQError
from qq.core.git import Git, split_nul
from qq.core.git.repository import Repository
from qq.core.text import listing
from qq.delivery.merges.history import lines
from qq.delivery.trash import Item
from qq.tasks.backlog.layout import in_tree
from qq.upkeep.reap.findings import Findings, Nomination, unrecordable

_CODE = re.compile(r"`([^`\n]{1,300})`")
_LINK = re.compile(r"\]\(<?([^()<>\s]{1,300})")
_WORD = re.compile(r"[\w@+.:/-]+")
_POSITION = re.compile(r"(#.*|::.*|(:\d+(-\d+)?)+)$")
_IDEAS = re.compile(r"(doc-\d+ - )?ideas\.md", re.I)


def cited_paths(text: str, folder: str) -> set[str]:
    """What may be a path, from the root. A bare word such as `build` is too often just a word."""
    links = [unquote(link) for link in _LINK.findall(text)]
    words = (word.rstrip(".:") for word in _WORD.findall(text) if "/" in word and len(word) < 300)
    cited = [*_CODE.findall(text), *words, *links, *(f"{folder}/{link}" for link in links)]
    bare = (_POSITION.sub("", path.strip()) for path in cited if "://" not in path)
    paths = {os.path.normpath(p) for p in bare if ("/" in p or "." in p) and p.isprintable()}
    return {path for path in paths if path.split("/")[0] not in ("", ".", "..", ".git")}


def nominate(repo: Repository, found: Findings) -> None:
    root, cited = repo.primary, {}
    docs = root / in_tree(root).folder / "docs"
    for path in sorted(docs.rglob("*.[mM][dD]")):
        name = str(path.relative_to(root))
        if path.is_symlink() or not path.is_file() or _IDEAS.fullmatch(path.name):
            continue
        try:
            paths = cited_paths(files.read_text(path), os.path.dirname(name))
            cited[name] = {cite for cite in paths if not os.path.lexists(root / cite)}
        except (QQError, OSError) as error:
            found.hold("document", name, f"it cannot be read: {error}")
    if not (absent := {cite for paths in cited.values() for cite in paths}):
        return
    tip, head = repo.default_tip(), repo.git.resolve("HEAD")
    entries = (e.partition("\t") for e in repo.git.fields("ls-tree", "-r", "-t", "-z", tip))
    present = {path: meta for meta, _, path in entries}
    refs = {ref.split("/", 2)[-1] for ref in repo.git.refs("refs/heads", "refs/remotes")}
    dead = _once_existed(repo, tip, absent - present.keys() - refs)
    if not (stale := {name: sorted(paths & dead) for name, paths in cited.items() if paths & dead}):
        return
    edited = {*Git(repo.common, root).dirty_files(), *repo.git.changed_files(tip, head or tip)}
    for name, gone in stale.items():
        if name in edited or name not in present:
            found.hold("document", name, f"it differs from what {repo.default_branch} has")
        elif reason := unrecordable(str(root / name)):
            found.hold("document", name, reason)
        else:
            evidence = f"cites what no longer exists: {listing(gone, 4)}"
            item = partial(Item, "document", name, [str(root / name)])
            found.nominations.append(Nomination("document", name, evidence, present[name], item))


def _once_existed(repo: Repository, tip: str, paths: set[str]) -> set[str]:
    if not paths:
        return set()
    query = ("log", "--full-history", "--no-renames", "--diff-filter=A")
    wanted = lines([tip, "--", *paths])
    added = repo.git.run(*query, "--format=", "--name-only", "-z", "--stdin", stdin=wanted).stdout
    known = map(PurePosixPath, set(split_nul(added)))
    return paths & {str(part) for path in known for part in (path, *path.parents)}
