"""Remembering for a day that checks passed, by all that they rested on.

A red is never remembered: a passing outage would then block the same commit for good.
"""

import shutil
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


class _Record(files.Record):
    results: list[Result]


def recall_or_run(
    context: SandboxContext, key: str, run: Callable[[], list[Result]], *, logs: Path, afresh: bool
) -> list[Result]:
    """Returns the green results kept under `key`, with their logs in `logs`, or else runs."""
    cache = package_cache.of(context.repo)
    folder = cache.result(key)
    with keeping.turn_at(cache.lock(key), context.stop):
        if not afresh and keeping.age(folder.root) < keeping.DAY:
            with suppress(FileNotFoundError, QQError):  # its logs may have been reaped
                kept = _with_logs_in(logs, files.load(folder.record, _Record).results)
                return [replace(result, remembered=True) for result in kept]
        files.remove_tree(folder.root)
        results = run()
        if verdict(results) == "green":
            keeping.remove_unused(cache.results)
            files.save(folder.record, _Record(results))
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
