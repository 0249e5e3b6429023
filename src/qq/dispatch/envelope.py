"""The Completion Envelope: a delegate's last word, validated and held against what qq measured."""

import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import msgspec

from qq.core import paths
from qq.core.text import listing, one_line, same_but_masked
from qq.verify.proof.record import Declaration

_SAYS_PASSED = re.compile(r"(?i)\W*(\d+ |all )?(pass|ok\b|green|success|succeeded)")


class Finding(msgspec.Struct, omit_defaults=True):
    severity: Literal["blocking", "advisory"]
    title: str
    file: str | None = None
    line: int | None = None
    detail: str | None = None

    def statement(self, before_detail: str = "\n") -> str:
        """Returns its title, place and detail."""
        text = self.title
        if place := ":".join(map(str, filter(None, (self.file, self.line)))):
            text += f" ({place})"
        if self.detail:
            text += before_detail + self.detail
        return text

    def describe(self) -> str:
        return f"{self.severity}: {self.statement()}"


class Judgement(msgspec.Struct):
    """A reviewer's word on one acceptance criterion."""

    number: int
    met: bool
    evidence: str = ""


class ClaimedCheck(msgspec.Struct):
    name: str
    result: str


class Envelope(msgspec.Struct, rename="camel", omit_defaults=True):
    status: Literal["complete", "blocked", "failed"]
    summary: str
    commits: list[str] = []
    files_changed: list[str] = []
    checks: list[ClaimedCheck] = []
    branch: str | None = None
    worktree: str | None = None
    contestable_decisions: list[str] = []
    open_questions: list[str] = []
    unresolved_risks: list[str] = []
    findings: list[Finding] = []
    criteria: list[Judgement] = []
    changed_tests: list[Declaration] = []

    @property
    def every_finding(self) -> list[Finding]:
        """Its findings, and a blocking one for each criterion that is not met."""
        found = list(self.findings)
        for judgement in self.criteria:
            if not judgement.met:
                title = f"Acceptance criterion {judgement.number} is not met"
                found.append(Finding("blocking", title, detail=judgement.evidence))
        return found

    @property
    def says_checks_pass(self) -> bool:
        return bool(self.checks) and all(_SAYS_PASSED.match(c.result) for c in self.checks)


def parse(submitted: Any) -> Envelope | str:
    """The envelope, or what is wrong with it."""
    from jsonschema import Draft202012Validator

    validator = Draft202012Validator(msgspec.json.decode(paths.ENVELOPE_SCHEMA.read_bytes()))
    errors = []
    for error in validator.iter_errors(submitted):
        errors.append(f"{error.json_path}: {one_line(error.message, 200)}")
    if errors:
        return f"The envelope is not valid: {listing(errors, 5)}."
    return msgspec.convert(submitted, Envelope, strict=False)


def false_claims(
    envelope: Envelope, *, commits: list[str], changed: list[str], branch: str | None, tree: Path
) -> Iterator[str]:
    """Yields a sentence for each claim that git contradicts."""
    invented = [claim for claim in envelope.commits if not _names_a_commit(claim, commits)]
    if invented:
        yield (
            f"False claim: commit {listing(invented)} was not made in this run. "
            f"Git has: {listing(commit[:12] for commit in commits) or 'no new commit'}."
        )
    measured = {unicodedata.normalize("NFC", path) for path in changed}
    untrue = [claim for claim in envelope.files_changed if not _names_a_file(claim, measured, tree)]
    if untrue:
        yield (
            f"False claim: no commit of this run changes {listing(untrue)}. "
            f"Git has: {listing(changed) or 'no changed file'}."
        )
    claimed_branch = (envelope.branch or "").removeprefix("refs/heads/")
    if claimed_branch and not same_but_masked(claimed_branch, branch or "HEAD"):
        yield f"False claim: the branch is {branch or 'HEAD'}, not {envelope.branch}."
    claimed_tree = os.path.normpath(tree / (envelope.worktree or "."))
    if not same_but_masked(claimed_tree, str(tree)):
        yield f"False claim: the worktree is {tree}, not {envelope.worktree}."


def _names_a_commit(claim: str, commits: list[str]) -> bool:
    prefix = claim.strip().lower()
    return len(prefix) >= 4 and any(commit.startswith(prefix) for commit in commits)


def _names_a_file(claim: str, changed: set[str], tree: Path) -> bool:
    for spelling in _spellings(claim, tree):
        if spelling in changed:
            return True
        if "*" not in spelling:
            continue
        # The value of a granted variable is masked in a claim too, even a word like "development".
        for path in changed:
            if same_but_masked(spelling, path) or same_but_masked(spelling, f"{tree}/{path}"):
                return True
    return False


def _spellings(claim: str, tree: Path) -> Iterator[str]:
    """Yields a claimed path as git would name it. It may be absolute, `./` or quoted."""
    unquoted = re.sub(
        rb'\\([0-3][0-7]{2})|\\(["\\])',
        lambda match: match[2] or bytes([int(match[1], 8)]),
        os.fsencode(claim.removeprefix('"').removesuffix('"')),
    )
    for spelling in (claim, unquoted.decode(errors="replace")):
        relative = os.path.normpath(spelling).removeprefix(f"{tree}/")
        yield unicodedata.normalize("NFC", relative)
