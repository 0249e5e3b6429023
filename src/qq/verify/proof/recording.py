"""Having the test runners in a check report each test, into a file beside the check's log."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from xml.etree import ElementTree

import msgspec

from qq.core import files, paths
from qq.core.config import Gate
from qq.core.errors import Outcome, QQError
from qq.core.text import redact
from qq.sandbox.context import ExtraAccess, SandboxContext
from qq.verify.packages import Check
from qq.verify.proof import reports
from qq.verify.proof.reports import Status, Test, Tests
from qq.verify.results import Result

RECORDERS = paths.INSTALL / "delegation" / "recorders"
LARGEST_REPORT = 100 * files.MB
_MOST_SELECTED = 200  # files; they are passed in one variable
_SELECTABLE = re.compile(r".*(\.py|\.[cm]?[jt]sx?|_test\.go)")

Start = Callable[[Mapping[str, str], ExtraAccess], Result]  # runs the check, with these added


def recorded(start: Start, check: Check, gate: Gate, context: SandboxContext) -> Result:
    """Runs a check, and keeps what its JUnit files, or else qq's recorders, say of its tests."""
    if patterns := _junit(check, gate):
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
        "QQ_ONLY_TESTS": "\n".join(f"{context.seen_at}/{path}" for path in check.only),
    }
    try:
        result = start(env, ExtraAccess(read=[RECORDERS], write=[folder]))
        _keep(result, {path: path.suffix[1:] for path in sorted(folder.glob("*.*"))}, context)
    finally:
        files.remove_tree(folder)
    return result


def narrowed(check: Check, gate: Gate, paths: list[str]) -> Check:
    """Returns the check kept to the tests in `paths`, or whole if no recorder can do that."""
    selectable = len(paths) <= _MOST_SELECTED and all(map(_SELECTABLE.fullmatch, paths))
    return check._replace(only=tuple(paths)) if selectable and not _junit(check, gate) else check


def _junit(check: Check, gate: Gate) -> list[str]:
    return (gate.packages.get(check.package or "") or gate).junit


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
        if kind not in reports.READERS or not files.is_plain(path):
            continue
        try:
            entries += read(path, kind, context.secrets)
        except (ValueError, ElementTree.ParseError) as error:
            if result.passed:  # a red check may have been cut off, and is red either way
                name = path.relative_to(context.tree) if kind == "junit" else "a report"
                why = f"`{result.title}` wrote {name}, which qq cannot read: {error}."
                raise QQError(why, Outcome.FAILED) from None
    if tests := reports.combine(entries, str(context.seen_at)):
        files.write_atomic(result.report, msgspec.json.encode(list(tests.items())))


def read(path: Path, kind: str, secrets: Iterable[str] = ()) -> list[tuple[Test, Status]]:
    """Returns the tests in one report, with no secret in their names."""
    if path.stat().st_size > LARGEST_REPORT:
        raise ValueError(f"it is larger than the limit of {LARGEST_REPORT // files.MB} MB")
    text = files.decode_loosely(path.read_bytes())
    return list(reports.READERS[kind](redact(text.encode(), secrets).decode()))
