"""Nominating the caches that nothing uses. They can be made again, so they skip the trash."""

import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from qq.core import files, layout
from qq.core.git import repository
from qq.core.git.repository import Repository
from qq.core.layout import RepositoryCache, RepositoryState
from qq.core.text import format_size
from qq.delivery.trash.storage import bytes_under
from qq.upkeep.reap.findings import Findings, Nomination

UNUSED_AFTER_DAYS = 14


def nominate(repo: Repository, found: Findings) -> None:
    """Nominates this repository's unused caches, and those of repositories that are gone."""
    existing = {other.state.name for other in repository.known()}
    for cache in layout.every_cache():
        name = cache.home.name
        state = layout.repository(name)
        if any(files.is_locked(run.lock) for run in state.every_run()):
            continue
        folders = [cache.home, cache.kept]
        used = _last_use([*folders, *_activity(state)])
        if name == repo.state.name and _days_since(used) >= UNUSED_AFTER_DAYS:
            found.nominations.append(_unused(folders, "the package cache and installs", used))
        elif name == repo.state.name:
            _nominate_installs(cache, found)
        elif name not in existing and _days_since(used) >= 1:
            found.nominations.append(_unused(folders, "of a repository that is gone", used))


def _nominate_installs(cache: RepositoryCache, found: Findings) -> None:
    for folder in sorted(set(cache.installs.glob("*")) - cache.installs_in_use()):
        used = _last_use([folder])
        if _days_since(used) >= UNUSED_AFTER_DAYS:
            found.nominations.append(_unused([folder], "an install", used))


def _activity(state: RepositoryState) -> list[Path]:
    """Returns the paths whose times say when a repository last ran something confined."""
    return [state.check_logs, *(run.record for run in state.every_run())]


def _last_use(marks: list[Path]) -> float:
    latest = 0.0
    for path in marks:
        with suppress(FileNotFoundError):
            latest = max(latest, path.stat().st_mtime)
    return latest


def _days_since(moment: float) -> int:
    return int((time.time() - moment) // 86400)


def _unused(folders: list[Path], what: str, used: float) -> Nomination:
    size = format_size(sum(map(bytes_under, folders)))
    return Nomination(
        kind="cache",
        name=str(folders[0]),
        evidence=f"{what}, {size}, last used {_days_since(used)} days ago; deleted at once",
        state=str(used),
        delete=partial(_delete, folders),
    )


def _delete(folders: list[Path]) -> None:
    """Renames each folder first, so that a kill leaves no half of a cache to be used.

    A later scan finds that half, as the cache of nothing.
    """
    for folder in filter(Path.exists, folders):
        doomed = folder.with_name(f"deleting-{folder.name}")
        files.remove_tree(doomed)
        folder.rename(doomed)
        files.remove_tree(doomed)
