"""What a Change records. A fact names what it rested on, and counts only while that holds."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from qq.core.errors import Outcome
from qq.dispatch.problems import Problem
from qq.forges.base import Check, PullRequest
from qq.observe.spans import Context
from qq.observe.usage import Usage
from qq.verify.proof.record import Verdict as ProofVerdict
from qq.verify.results import Verdict

CiVerdict = Literal["green", "red", "none"]


class Fact(Struct, frozen=True, tag=True, tag_field="fact"):
    def key(self) -> object:
        """A new fact replaces the earlier one of its kind that has the same key."""
        return None


class Flags(Struct, frozen=True):
    """What a command asked for: its model, and the tightest of each kind of cap."""

    model: str | None = None
    timeout: float | None = None
    usd: float | None = None
    tokens: int | None = None
    seconds: float | None = None


class Began(Fact, frozen=True):
    """The latest delivery began."""

    trace: Context
    flags: Flags
    forge: bool


class RunSummary(Struct, frozen=True):
    """What setups are compared by, for when the run's own record has been reaped."""

    run_id: str
    role: str
    model: str
    usage: Usage
    proof: ProofVerdict | None


class Ended(Fact, frozen=True):
    """The latest delivery ended."""

    time: datetime
    outcome: Outcome
    reason: str
    inputs: str | None  # a digest of how things stood; None where that is not known
    usage: Usage  # of all the Change's runs, for when their records have been reaped
    out_of_attempts: bool = False
    runs: tuple[RunSummary, ...] = ()


class NewRound(Fact, frozen=True):
    """The operator asked for more, after the attempts were used up."""


class TaskCarried(Fact, frozen=True):
    """The branch and its worktree exist, and hold this version of the Task."""

    task_digest: str


class Adopted(Fact, frozen=True):
    """Its pull request came from another machine, and this is what stood unanswered on it."""

    asked: Problem
    answered: tuple[str, ...]  # the requests that were replied to from there


class RunStarted(Fact, frozen=True):
    run_id: str
    writes: bool

    def key(self) -> object:
        return self.run_id


class SentBack(Fact, frozen=True):
    """Problems with `commit` are for the implementer, who had then had `turn` turns."""

    commit: str
    run_id: str
    turn: int
    problems: tuple[Problem, ...]
    counts: bool = True  # as an attempt
    told_in: int | None = None  # the turn that was started with them

    def key(self) -> object:
        return self.run_id, self.turn


class Checked(Fact, frozen=True):
    """qq judged the implementer's turn, and ran the gate on `commit` as it would be merged."""

    commit: str
    gate_digest: str
    target_tip: str
    run_id: str
    turn: int
    verdict: Verdict
    problems: tuple[Problem, ...] = ()
    merges: bool = True  # into `target_tip`; if not, the checks ran on `commit` alone

    def key(self) -> object:
        return self.commit


class Reviewed(Fact, frozen=True):
    """`run_id` is the review of `commit` by `role`. Its own record says what it found."""

    commit: str
    task_digest: str
    role: str
    run_id: str
    turn: int  # the implementer's, whose answer to earlier findings the reviewer was given
    tree: str | None = None  # of `commit`; a commit that changes nothing has the same
    redefined: str | None = None  # a digest of the redefinitions that the reviewer was given

    @property
    def subject(self) -> tuple[str, str]:
        """The code and the Task that were reviewed."""
        return self.tree or self.commit, self.task_digest

    def key(self) -> object:
        return self.run_id


class TargetSeen(Fact, frozen=True):
    """The target stood at `commit`, so the branch may have taken that in."""

    commit: str

    def key(self) -> object:
        return self.commit


class Pushed(Fact, frozen=True):
    """The branch stood at `commit` on the remote, and held it here too."""

    commit: str

    def key(self) -> object:
        return self.commit


class Rewritten(Fact, frozen=True):
    """Someone rewrote history. What `old` holds and `new` lacks must never be pushed again."""

    old: str
    new: str

    def key(self) -> object:
        return self.old


class Parent(Struct, frozen=True):
    """A Task that a stacked Change builds on."""

    task: str
    branch: str = ""
    commit: str = ""  # its latest reviewed one, or its last that was merged
    merged: bool = False


class Stacked(Fact, frozen=True):
    """The branch is to hold `base`, which has the work of these parents."""

    parents: tuple[Parent, ...]
    base: str
    target: str | None  # the branch that it is compared with; None once every parent is merged
    dropped: tuple[str, ...] = ()  # commits of the base before, which a parent has lost

    def key(self) -> object:
        return self.base, self.target


class Restacked(Fact, frozen=True):
    """`new` is `old` with a base merged in by qq, and no other work."""

    old: str
    new: str

    def key(self) -> object:
        return self.new


class Undrafted(Fact, frozen=True):
    """The pull request, a draft while it was stacked, was opened for merging."""


class PullSeen(Fact, frozen=True):
    pull: PullRequest


class CiSeen(Fact, frozen=True):
    commit: str
    checks: tuple[Check, ...]
    verdict: CiVerdict | None = None  # None until the checks have settled
    unseen: tuple[str, ...] = ()  # the kinds of check that the token cannot read


class ConversationSeen(Fact, frozen=True):
    """What people had said on the pull request when qq last read it."""

    requests: tuple[str, ...] = ()
    waiting_for: tuple[str, ...] = ()  # those whose request for changes stands
    left_alone: int = 0
    unseen: tuple[str, ...] = ()


class Replied(Fact, frozen=True):
    subjects: tuple[str, ...]

    def key(self) -> object:
        return self.subjects


class QuestionPosted(Fact, frozen=True):
    """What `run_id` asked in that turn is on the Task's issue."""

    run_id: str
    turn: int


class FeedbackSeen(Fact, frozen=True):
    """What the forge held against `commit`: red jobs, and comments that were not yet answered."""

    commit: str
    problems: tuple[Problem, ...]


class Described(Fact, frozen=True):
    """The pull request's body shows the evidence with this digest."""

    evidence_digest: str


class Notified(Fact, frozen=True):
    """The operator was sent word of the ending with this digest."""

    digest: str


class Landed(Fact, frozen=True):
    """The merge was landed. This counts while the target holds `target_tip`."""

    commit: str  # the Change's last that was merged
    target_tip: str | None = None


class Retired(Fact, frozen=True):
    """Its branch and worktree went to the trash. This counts until they are restored."""


AnyFact = (
    Began
    | Ended
    | NewRound
    | TaskCarried
    | Adopted
    | RunStarted
    | SentBack
    | Checked
    | Reviewed
    | TargetSeen
    | Pushed
    | Rewritten
    | Stacked
    | Restacked
    | Undrafted
    | PullSeen
    | CiSeen
    | ConversationSeen
    | Replied
    | QuestionPosted
    | FeedbackSeen
    | Described
    | Notified
    | Landed
    | Retired
)
