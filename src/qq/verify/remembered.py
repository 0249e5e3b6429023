"""Remembering the results of checks, by all that they rested on.

A green holds for a day. A red may come of an outage or of chance, so a change's own is always
tried again. One of the default branch is shared by the Tasks of one qq, for an hour.
"""

import shutil
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from qq.core import files
from qq.core.errors import QQError
from qq.sandbox import package_cache
from qq.sandbox.context import SandboxContext
from qq.verify import keeping
from qq.verify.results import Result, verdict

_THIS_PROCESS = uuid.uuid4().hex
_HOUR = 3600


class _Record(files.Record):
    results: list[Result]
    seen_by: str = ""

    def holds_after(self, seconds: float) -> bool:
        if verdict(self.results) == "green":
            return seconds < keeping.DAY
        return self.seen_by == _THIS_PROCESS and seconds < _HOUR


def recall_or_run(
    context: SandboxContext,
    key: str,
    run: Callable[[], list[Result]],
    *,
    commit: str,
    logs: Path,
    afresh: bool,
) -> list[Result]:
    """Returns the results kept under `key`, with their logs in `logs`, or else runs."""
    repo = context.repo
    cache = package_cache.of(repo)
    folder = cache.result(key)
    with keeping.turn_at(cache.lock(key), context.stop):
        with suppress(FileNotFoundError, QQError):  # there is none, or its logs have been reaped
            record = files.load(folder.record, _Record)
            if not afresh and record.holds_after(keeping.age(folder.root)):
                kept = _with_logs_in(logs, record.results)
                return [replace(result, remembered=True) for result in kept]
        files.remove_tree(folder.root)
        results = run()
        if verdict(results) == "green" or repo.git.is_ancestor(commit, repo.default_tip()):
            keeping.remove_unused(cache.results)
            files.save(folder.record, _Record(results, _THIS_PROCESS))
        return results


def _with_logs_in(folder: Path, results: list[Result]) -> list[Result]:
    copies = []
    for result in results:
        copy = replace(result, log=str(files.private_dir(folder) / Path(result.log).name))
        with suppress(shutil.SameFileError):
            shutil.copy(result.log, copy.log)
            if result.report.exists():
                shutil.copy(result.report, copy.report)
        copies.append(copy)
    return copies
