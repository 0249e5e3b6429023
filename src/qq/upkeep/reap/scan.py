"""A scan: looks at everything, and changes nothing but fetched refs."""

from collections.abc import Iterator
from contextlib import contextmanager

from qq.core.errors import QQError
from qq.core.git.repository import Repository
from qq.forges import transport
from qq.upkeep.reap import branches, caches, documents, leftovers
from qq.upkeep.reap.findings import Findings


def scan(repo: Repository) -> Findings:
    """Returns what could go and what must stay. A part that fails does not stop the others."""
    found = Findings()
    with _noting(found.warnings, "The fetch failed, so this judges by what was fetched before."):
        transport.fetch(repo)
    with _part(found, "Branches, worktrees and runs were not scanned."):
        found.judged_by = f"{repo.default_branch} at {repo.default_tip()[:10]}"
        runs = leftovers.Runs(repo)
        branches.nominate(repo, found, runs.claimed)
        runs.nominate(found)
    with _part(found, "Documents were not scanned."):
        documents.nominate(repo, found)
    with _part(found, "Check logs and the trash were not scanned."):
        leftovers.nominate_check_logs(repo, found)
        leftovers.nominate_trash(repo, found)
    with _part(found, "Replaced Changes and rewritten commits were not scanned."):
        leftovers.nominate_replaced_changes(repo, found)
        leftovers.nominate_rewritten(repo, found)
    with _part(found, "Caches were not scanned."):
        caches.nominate(repo, found)
    return found


@contextmanager
def _part(found: Findings, failure: str) -> Iterator[None]:
    """Runs a part of a scan. One that fails nominates nothing, as its items may depend on more."""
    earlier = len(found.nominations)
    errors: list[str] = []
    with _noting(errors, failure):
        yield
    if errors:
        found.errors += errors
        del found.nominations[earlier:]


@contextmanager
def _noting(problems: list[str], failure: str) -> Iterator[None]:
    """Turns an error in the block into an entry of `problems` that starts with `failure`."""
    try:
        yield
    except (QQError, OSError) as error:
        problems.append(f"{failure} {error}")
    except Exception as error:  # under cron, the report is the only place anyone looks
        problems.append(f"{failure} This is a fault in qq: {error!r}")
