"""A proof as it is stored and shown, and the declarations that it is held against."""

import re
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from qq.core.text import listing

Verdict = Literal["proven", "unproven", "redefined", "unchecked"]
How = Literal["removed", "skipped", "failing", "altered", "patched"]

_HOW: dict[How, str] = {
    "removed": "no longer runs",
    "skipped": "is skipped",
    "failing": "fails, though its check passes",
    "altered": "fails on the new code as the base wrote it",
    "patched": "is replaced by the new code while the tests run",
}


class Declaration(Struct, frozen=True):
    test: str  # a test's id, or a file or folder that holds it
    reason: str


class Redefinition(Struct, frozen=True):
    """Something that the base demanded, and that the change does not meet."""

    test: str  # its id; or else a file, a check's command or a part of the test framework
    how: How
    files: tuple[str, ...] = ()  # that hold it
    reason: str | None = None  # None until it is declared

    def __str__(self) -> str:
        return f"{self.test} {_HOW[self.how]}"

    def is_named_by(self, declared: str) -> bool:
        words = _words(declared)
        if _holds(_words(self.test), words):
            return True
        # Where the whole of a file fails, naming one of its tests will do.
        whole = "::" not in self.test
        held = map(_words, self.files)
        return any(_holds(file, words) or (whole and _holds(words, file)) for file in held)


class Proof(Struct, frozen=True, kw_only=True):
    verdict: Verdict
    base: str
    tests_compared: int = 0
    whole_checks: list[str] = []  # that report no tests, and so were compared by exit code
    fails_without: list[str] = []  # the first tests and checks that need the change
    redefined: list[Redefinition] = []
    harness_edits: list[str] = []  # files in which the way that checks run has changed
    unmeasured: list[str] = []  # checks that could not be set up on the base
    flaky: list[str] = []  # tests and checks that failed without the change, and then passed
    cut_short: list[str] = []  # checks in which an old test's failure kept others from running

    @property
    def undeclared(self) -> list[Redefinition]:
        return [each for each in self.redefined if each.reason is None]

    def declaring(self, declarations: Iterable[Declaration]) -> "Proof":
        """Returns the proof with a reason on each redefinition that is declared. The last wins."""
        redefined = list(self.redefined)
        for declared in declarations:
            for index, each in enumerate(redefined):
                if declared.reason.strip() and each.is_named_by(declared.test):
                    redefined[index] = replace(each, reason=declared.reason)
        return replace(self, redefined=redefined)

    def summary(self) -> str:
        """Returns the verdict with its grounds, in a sentence or two."""
        if self.verdict == "unchecked":
            return "unchecked: no check is declared."
        if self.verdict == "redefined":
            grounds = listing(map(str, self.redefined), 3)
        elif self.verdict == "proven":
            grounds = f"without the change, this fails: {listing(self.fails_without, 3)}"
        else:
            grounds = "nothing fails without the change"
        compared = []
        if self.tests_compared:
            compared.append(f"test by test ({self.tests_compared:,})")
        if self.whole_checks:
            commands = listing((f"`{title}`" for title in self.whole_checks), 3)
            compared.append(f"by exit code alone for {commands}")
        how = f" Compared with the base {', and '.join(compared)}." if compared else ""
        return f"{self.verdict}: {grounds}.{how}"


def _words(name: str) -> list[str]:
    """Splits an id so that `tests/test_a.py::A::test_b` equals `tests.test_a.A.test_b`."""
    return [word for word in re.split(r"[\s./:>\[\]`\u203a]+", name) if word not in ("", "py")]


def _holds(whole: list[str], part: list[str]) -> bool:
    return bool(part) and f" {' '.join(part)} " in f" {' '.join(whole)} "
