"""The record of a run: what was asked, how far it got, and what qq measured."""

from datetime import datetime
from typing import Any, ClassVar

from msgspec import Struct

from qq.core import files
from qq.core.errors import Outcome
from qq.core.git import Commit
from qq.core.text import clip
from qq.dispatch.envelope import Envelope
from qq.dispatch.problems import Problem
from qq.observe.spans import Context, Phase
from qq.observe.usage import Usage
from qq.sandbox.records import Denial, PrivateRepo
from qq.verify.proof.record import Declaration, Proof
from qq.verify.results import Result, Verdict

LONGEST_FOLLOW_UP = 8000


class Asked(Struct, frozen=True, kw_only=True):
    """What the run is to do, with what, and where."""

    title: str
    task: str | None = None
    role: str
    phase: Phase
    writes: bool
    agent: str
    model: str
    sandbox: str
    timeout: float
    worktree: str
    branch: str | None
    base: str


class Progress(Struct, kw_only=True):
    """How far the run has got, and what its delegate last said."""

    outcome: Outcome = Outcome.RUNNING
    reason: str = ""
    started: datetime
    resumed: datetime | None = None
    ended: datetime | None = None
    trace: Context  # of the latest start or resume
    usage: Usage = Usage()
    turns: int = 0
    briefed: bool = False  # the agent's session holds the work order
    envelope: Envelope | None = None
    follow_ups: list[str] = []  # what the operator has said since the work order
    declared: list[Declaration] = []  # the changed tests of all its envelopes
    protected_commit: str  # the delegate may not rewrite it, or anything before it
    private_repos: list[PrivateRepo] = []  # whose commits have not been imported yet

    def add_follow_up(self, text: str) -> None:
        self.follow_ups.append(clip(text, LONGEST_FOLLOW_UP))


class Measured(Struct, kw_only=True):
    """What qq itself saw, in git and in the sandbox."""

    head: str
    external_commits: list[str] = []  # on the branch, but not the delegate's
    rewritten_files: dict[str, str] = {}  # by someone's amend or rebase, each to which commit
    claims_settled: bool = False  # the last turn's held, or are about history that is gone
    commits: list[Commit] = []
    files_changed: list[str] = []
    uncommitted: list[str] = []
    found_dirty: dict[str, str] = {}  # uncommitted before the delegate started, with a hash
    gate: Verdict = "unchecked"
    checks: list[Result] = []
    changed_installs: list[str] = []  # dependency folders, in a worktree that has git hooks
    sensitive_edits: list[str] = []  # sentences, about the whole branch
    red_on_base: bool | None = None
    on_base: list[Result] = []  # of the checks that have been red
    earlier_reds: list[Result] = []
    mended: list[str] = []  # tests and checks that a proof has seen this run turn green
    flaky: list[str] = []  # checks that failed and then passed on the same code
    proof: Proof | None = None  # None until the checks pass
    proof_inputs: str = ""  # a digest of what `proof` rests on
    warnings: list[str] = []  # about commits that were not imported, or that hold a credential
    denials: list[Denial] = []
    artifacts: list[str] = []  # files that its MCP servers saved
    problems: list[Problem] = []  # why the latest turn was not accepted


class Run(files.Record, kw_only=True):
    FORMAT: ClassVar[int] = 2
    version: int = 2

    run_id: str
    asked: Asked
    progress: Progress
    measured: Measured

    @property
    def claims_complete(self) -> bool:
        """Whether the delegate's last word was that the work is done."""
        said = self.progress.envelope
        return said is not None and said.status == "complete"

    @property
    def questions(self) -> list[str]:
        said = self.progress.envelope
        return said.open_questions if said else []

    @classmethod
    def migrate(cls, stored: dict[str, Any]) -> dict[str, Any]:
        """Format 1 had every field at the top, three of them under other names."""
        flat = stored | {
            "protected_commit": stored["floor"],
            "private_repos": stored["loans"],
            "external_commits": stored["others"],
            "claims_settled": stored["outcome"] == "succeeded",
            "problems": [migrated_problem(text) for text in stored["problems"]],
        }
        # Each part takes its own fields, and ignores the rest.
        return {"run_id": stored["run_id"], "asked": flat, "progress": flat, "measured": flat}


def migrated_problem(text: str) -> dict[str, Any]:
    """A problem as format 1 kept it, in one text."""
    headline, _, evidence = text.partition("\n\n")
    return {"kind": "migrated", "headline": headline, "evidence": evidence}
