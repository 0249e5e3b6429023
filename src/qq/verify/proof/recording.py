"""Having the test runners in a check report each test, into a file beside the check's log."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

import msgspec

from qq.core import files, paths
from qq.core.config import Gate
from qq.core.text import redact
from qq.sandbox.context import ExtraAccess, SandboxContext
from qq.verify.packages import Check
from qq.verify.proof import reports
from qq.verify.proof.reports import Status, Test, Tests
from qq.verify.results import Result

RECORDERS = paths.INSTALL / "delegation" / "recorders"
LARGEST_REPORT = 256 * files.MB

Start = Callable[[Mapping[str, str], ExtraAccess], Result]  # runs the check, with these added


def recorded(start: Start, check: Check, gate: Gate, context: SandboxContext) -> Result:
    """Runs a check, and keeps what its JUnit files, or else qq's recorders, say of its tests."""
    if patterns := (gate.packages.get(check.package or "") or gate).junit:
        # One that is committed, or that an earlier check left, is no report of this one.
        before = _stamps(context.tree / check.folder, patterns)
        result = start({}, ExtraAccess())
        after = _stamps(context.tree / check.folder, patterns)
        _keep(result, {path: "junit" for path in after if after[path] != before.get(path)}, context)
        return result
    folder = context.folders.part(f"tests-{os.urandom(4).hex()}").root
    files.private_dir(folder / "bin")
    env = {
        "BASH_ENV": str(RECORDERS / "activate.sh"),
        "QQ_RECORDERS": str(RECORDERS),
        "QQ_TEST_REPORTS": str(folder),
    }
    try:
        result = start(env, ExtraAccess(read=[RECORDERS], write=[folder]))
        _keep(result, {path: path.suffix[1:] for path in sorted(folder.glob("*.*"))}, context)
    finally:
        files.remove_tree(folder)
    return result


def tests_of(result: Result) -> Tests:
    """Returns how each test of a check went; nothing if its runner reported none."""
    if not result.report.exists():
        return {}
    return dict(msgspec.json.decode(result.report.read_bytes(), type=list[tuple[Test, Status]]))


def _stamps(folder: Path, patterns: list[str]) -> dict[Path, int]:
    """Returns when each file that matches was last written."""
    stamps = {}
    for pattern in patterns:
        for path in filter(files.is_plain, sorted(folder.glob(pattern))):
            stamps[path] = path.stat().st_mtime_ns
    return stamps


def _keep(result: Result, formats: dict[Path, str], context: SandboxContext) -> None:
    entries: list[tuple[Test, Status]] = []
    for path, kind in formats.items():
        if kind in reports.READERS and files.is_plain(path):
            with path.open("rb") as file:
                content = redact(file.read(LARGEST_REPORT), context.secrets)
            entries += reports.READERS[kind](content.decode("utf-8-sig", errors="replace"))
    if tests := reports.combine(entries, str(context.seen_at)):
        files.write_atomic(result.report, msgspec.json.encode(list(tests.items())))
