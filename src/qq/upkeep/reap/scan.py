"""A scan: looks at everything, and changes nothing but fetched refs."""

from collections.abc import Iterator
from contextlib import contextmanager

from qq.core.errors import QQError
from qq.core.git.repository import Repository
from qq.upkeep.reap import branches, documents, leftovers
from qq.upkeep.reap.findings import Findings


def scan(repo: Repository) -> Findings:
    found = Findings()

    @contextmanager
    def attempt(problems: list[str], failure: str) -> Iterator[None]:
        try:
            yield
        except (QQError, OSError) as error:
            problems.append(f"{failure} {error}")
        except Exception as error:  # under cron, the report is the only place anyone looks
            problems.append(f"{failure} This is a fault in qq: {error!r}")

    with attempt(found.warnings, "The fetch failed, so this judges by what was fetched before."):
        repo.fetch()
    with attempt(found.errors, "Branches, worktrees and runs were not scanned."):
        found.judged_by = f"{repo.default_branch} at {repo.default_tip()[:10]}"
        runs = leftovers.Runs(repo)
        branches.nominate(repo, found, runs.claimed)
        runs.nominate(found)
    with attempt(found.errors, "Documents were not scanned."):
        documents.nominate(repo, found)
    with attempt(found.errors, "Check logs and the trash were not scanned."):
        leftovers.nominate_check_logs(repo, found)
        leftovers.nominate_trash(repo, found)
    return found
