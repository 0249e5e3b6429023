"""`next_step` and `status` are pure, so tables test them with no Pi."""

import pytest
from msgspec.structs import replace

from qq.core.errors import Outcome
from qq.delivery import facts, orders
from qq.delivery.change import Change
from qq.delivery.next_step import answered, evidence_digest, next_step
from qq.delivery.observed import Merge, Observed, Remote, Target
from qq.delivery.status import inputs, status
from qq.delivery.steps import base as steps
from qq.dispatch.envelope import Envelope, Finding
from qq.dispatch.problems import Problem
from qq.forges.base import Check, PullRequest
from qq.observe.spans import Context, now
from qq.observe.usage import Usage
from qq.tasks.base import Task
from support.studio import make_run

RED = Problem("red_check", "Red check.")
COMMENT = Problem("comment", "A comment.", subjects=("comment 1",))
RED_JOB = Problem("red_ci", "CI is red: lint.", subjects=("ci a lint",))
OBJECTION = Envelope("complete", "No.", findings=[Finding("blocking", "Off by one")])


class Model:
    """A Change and its surroundings, on which steps and people act with no git and no agent."""

    def __init__(self, forge=True):
        self.numbers = iter(range(10**6))
        task = Task("T-1", "Work")
        self.change = Change(task="T-1", title="Work", branch="qq/t-1", worktree="/tree", base="m", started=now())  # fmt: skip
        self.observed = Observed(
            head="m", target=Target("main", "m", "main"), gate_digest="gate", task=task,
            reviewers=("reviewer",), remote=Remote() if forge else None,
        )  # fmt: skip
        self.record(facts.TaskCarried(orders.task_digest(task)))
        self.begin()

    def record(self, *found):
        self.change = self.change.with_facts(*found)

    def see(self, **changed):
        self.observed = replace(self.observed, **changed)

    def fresh(self):
        return f"c{next(self.numbers)}"

    @property
    def writer(self):
        return self.observed.runs[self.change.implementer]

    @property
    def step(self):
        return next_step(self.change, self.observed)

    @property
    def status(self):
        return status(self.change, self.observed)

    def begin(self):
        self.record(facts.Began(Context.start(), facts.Flags(), forge=bool(self.observed.remote)))

    def end(self, outcome="succeeded", reason=""):
        digest = inputs(self.change, self.observed)
        self.record(facts.Ended(now(), Outcome(outcome), reason, digest, Usage()))

    def add_run(self, run):
        self.see(runs=self.observed.runs | {run.run_id: run})
        self.record(facts.RunStarted(run.run_id, writes=run.asked.writes))

    def commit(self):
        self.see(head=self.fresh(), target=replace(self.observed.target, move="none"))
        if self.observed.remote and self.observed.remote.relation == "same":
            self.remote("behind")

    def remote(self, relation, tip=None):
        self.see(remote=Remote("origin", tip or self.observed.remote.tip, relation))

    def move_target(self, move):
        worst = "matters" if self.observed.target.move == "matters" else move
        self.see(target=replace(self.observed.target, tip=self.fresh(), move=worst))

    def turn(self, outcome="succeeded", told=True, **said):
        known = self.change.implementer and self.writer
        if told and known and isinstance(self.step, steps.Implement) and self.step.problems:
            self.record(
                replace(self.change.latest(facts.SentBack), told_in=known.progress.turns + 1)
            )
        more = {"run_id": known.run_id, "turns": known.progress.turns + 1, "resumed": now()} if known else {}  # fmt: skip
        self.add_run(make_run(outcome=outcome, head=self.observed.head, **more | said))

    def check(self, *problems, merges=True):
        seen, run = self.observed, self.writer
        verdict = "red" if problems else "green"
        self.record(facts.Checked(seen.head, seen.gate_digest, seen.target.tip, run.run_id, run.progress.turns, verdict, problems, merges))  # fmt: skip
        self.see(target=replace(seen.target, move="none"))

    def review(self, role="reviewer", **said):
        run = make_run(role=role, writes=False, **said)
        self.add_run(run)
        digest = orders.task_digest(self.observed.task)
        self.record(facts.Reviewed(self.observed.head, digest, role, run.run_id, self.writer.progress.turns))  # fmt: skip

    def send_back(self, *problems, counts=True):
        run = self.writer
        self.record(facts.SentBack(self.observed.head, run.run_id, run.progress.turns, problems, counts))  # fmt: skip

    def pull(self, state="open"):
        self.record(facts.PullSeen(PullRequest(1, "pull/1", state, "qq/t-1", self.observed.head)))

    def take(self, step):
        """Does what a delivery would, with everything going well."""
        head = self.observed.head
        match step:
            case steps.Implement():
                self.turn()
                self.commit()
                self.check()
            case steps.Check():
                self.check()
            case steps.Review():
                self.review(step.role)
            case steps.Repair():
                self.send_back(*step.problems)
            case steps.CarryTask():
                self.record(facts.TaskCarried(orders.task_digest(self.observed.task)))
                if self.change.implementer:
                    self.send_back(orders.task_edited(self.observed.task), counts=False)
            case steps.TakeRemote():
                tip = self.observed.remote.tip
                if self.observed.remote.relation == "rewritten":
                    self.record(facts.Rewritten(head, tip))
                self.see(head=tip)
                self.remote("same")
                self.record(facts.Pushed(tip))
            case steps.Publish():
                self.remote("same", head)
                self.record(facts.Pushed(head))
                self.pull()
            case steps.AwaitCi():
                self.record(facts.CiSeen(head, (), "green"), facts.FeedbackSeen(head, ()))
            case steps.Describe():
                self.record(facts.Described(evidence_digest(self.change)))

    def deliver(self):
        """Returns the kinds of step that it took."""
        taken = []
        while not isinstance(step := self.step, steps.Done | steps.NeedsOperator):
            taken.append(type(step).__name__)
            assert len(taken) < 15, taken
            self.take(step)
        return taken


def ready(forge=True):
    model = Model(forge)
    model.deliver()
    model.end()
    return model


@pytest.mark.parametrize(
    ("forge", "taken", "command"),
    [
        (False, "Implement Review", "git merge qq/t-1 && qq change land T-1"),
        (
            True,
            "Implement Review Publish AwaitCi Describe",
            "merge pull/1, then: qq change land T-1",
        ),
    ],
)
def test_the_usual_way_to_ready(forge, taken, command):
    model = Model(forge)
    assert model.deliver() == taken.split()
    model.end()
    assert (model.status.state, model.status.gate, model.status.next) == ("ready", "green", command)


def red_resume(model):
    model.commit()
    model.turn("exhausted", envelope=Envelope("complete", "Done."), gate="red")


def red_ci(model):
    model.record(facts.CiSeen(model.observed.head, (Check("lint", "failed", "1"),), "red"))


def aim_elsewhere(model):
    model.record(facts.PullSeen(replace(model.change.pull_request, base="release")))


def purge(model):
    model.see(target=replace(model.observed.target, purged=("m",)))


@pytest.mark.parametrize(
    ("event", "step", "state", "gate", "words"),
    [
        (Model.commit, steps.Check, "paused", "unchecked", "commits that qq has not checked"),
        (lambda m: m.see(gate_digest="stricter"), steps.Check, "paused", "unchecked", "qq.yaml has changed"),
        (lambda m: m.move_target("matters"), steps.Check, "paused", "unchecked", "main has moved"),
        (lambda m: m.move_target("harmless"), steps.Done, "ready", "green", "main has moved"),
        (lambda m: m.see(task=Task("T-1", "Other")), steps.CarryTask, "paused", "green", "edited"),
        (lambda m: m.see(task=Task("T-1", "Work", done=True)), steps.Done, "ready", "green", "reviewed"),
        (lambda m: m.see(task=None), steps.NeedsOperator, "blocked", "green", "cannot be read"),
        (lambda m: m.see(reviewers=("reviewer", "security")), steps.Review, "paused", "green", "security"),
        (red_resume, steps.Check, "paused", "red", "ended exhausted"),
        (lambda m: m.turn("blocked", question="Why?"), steps.Answer, "blocked", "unchecked", "Why?"),
        (lambda m: m.turn("running"), steps.Implement, "running", "unchecked", ""),
        (lambda m: m.remote("ahead", "x"), steps.TakeRemote, "paused", "green", "has not checked"),
        (lambda m: m.remote("rewritten", "x"), steps.TakeRemote, "paused", "green", "rewritten"),
        (lambda m: m.remote("rewritten here"), steps.NeedsOperator, "blocked", "green", "--force-with-lease"),
        (lambda m: m.remote("deleted"), steps.NeedsOperator, "blocked", "green", "deleted"),
        (lambda m: m.remote("diverged", "x"), steps.Repair, "paused", "green", "Someone else pushed"),
        (purge, steps.LeavePurged, "paused", "green", "main has lost"),
        (lambda m: m.check(merges=False), steps.Repair, "paused", "green", "conflicts with main"),
        (lambda m: m.pull("closed"), steps.NeedsOperator, "blocked", "green", "is closed"),
        (aim_elsewhere, steps.NeedsOperator, "blocked", "green", "aimed at release"),
        (red_ci, steps.AwaitCi, "paused", "green", "CI is red: lint"),
        (Model.begin, steps.AwaitCi, "failed", "green", "killed while waiting for CI"),
        (lambda m: m.see(remote=None), steps.Done, "ready", "green", "no forge"),
        (lambda m: m.see(merge=Merge(m.observed.head)), steps.Done, "merged", "green", "merged"),
        (lambda m: m.see(head=None), steps.NeedsOperator, "blocked", "unchecked", "is gone"),
    ],
)  # fmt: skip
def test_what_each_event_makes_of_a_ready_change(event, step, state, gate, words):
    model = ready()
    event(model)
    assert type(model.step) is step
    assert (model.status.state, model.status.gate) == (state, gate)
    assert words in model.status.reason
    assert ("merge " in model.status.next) == (state == "ready")


def test_a_fact_counts_again_once_its_inputs_are_back():
    model = ready()
    model.see(gate_digest="stricter")
    model.see(gate_digest="gate")
    assert model.status.state == "ready"


def test_an_answered_question_is_not_asked_again():
    model = Model()
    model.turn("blocked", question="Which?")
    model.end("blocked", model.step.why)
    assert model.status.active_run.questions == ["Which?"]
    model.commit()
    model.turn()
    assert (model.status.state, model.status.next) == ("paused", "qq deliver T-1")
    assert "Which?" not in model.status.reason


@pytest.mark.parametrize("event", [Model.commit, Model.turn, lambda m: m.see(gate_digest="other")])
def test_how_a_delivery_stopped_is_shown_until_something_changes(event):
    model = Model()
    model.turn()
    model.check(RED)
    model.end("exhausted", "Stopped.")
    assert (model.status.state, model.status.reason, model.status.gate) == ("exhausted", "Stopped.", "red")  # fmt: skip
    event(model)
    assert model.status.state == "paused"


def test_what_was_sent_back_is_sent_again_until_a_turn_on_it_has_finished():
    model = ready()
    model.send_back(COMMENT)
    assert model.step.problems == (COMMENT,) and not answered(model.change, model.observed)
    model.turn("failed")
    assert model.step.problems == (COMMENT,)
    model.turn()
    assert type(model.step) is steps.Check and answered(model.change, model.observed) == {"comment 1"}  # fmt: skip


def test_a_turn_of_the_operators_own_does_not_answer_what_was_waiting_to_be_sent():
    model = ready()
    model.send_back(COMMENT)
    model.turn(told=False)
    assert model.step.problems == (COMMENT,) and not answered(model.change, model.observed)


def test_a_commit_by_hand_overtakes_a_repair_but_not_an_edit_to_the_task():
    model = ready()
    model.send_back(RED)
    model.commit()
    assert type(model.step) is steps.Check
    model.send_back(orders.task_edited(model.observed.task), counts=False)
    model.commit()
    assert type(model.step) is steps.Implement


def test_a_red_job_gets_one_turn():
    model = ready()
    for expected in (steps.Repair, steps.NeedsOperator):
        model.record(facts.FeedbackSeen(model.observed.head, (RED_JOB,)))
        assert type(model.step) is expected
        model.send_back(RED_JOB)
        model.turn()
        model.check()
        assert type(model.step) is steps.AwaitCi  # the approval still stands


def test_an_objection_that_is_answered_in_words_goes_to_a_fresh_reviewer():
    model = Model()
    model.take(model.step)
    model.review(envelope=OBJECTION)
    model.take(model.step)
    model.turn()
    model.check()
    assert model.step == steps.Review("reviewer", why=model.step.why, stage="reviewing")


def test_a_comment_whose_unpushed_answer_was_set_aside_goes_back_again():
    model = ready()
    model.send_back(COMMENT)
    model.turn()
    model.commit()
    model.remote("rewritten", "x")
    model.take(model.step)
    assert not answered(model.change, model.observed)


def test_attempts_are_counted_afresh_in_a_new_round():
    model = Model()
    for expected in (1, 2, 3):
        model.turn()
        assert model.change.attempts == expected
        model.send_back(RED)
    model.record(facts.NewRound())
    assert (model.change.attempts, model.status.attempts) == (0, 1)


def test_commits_that_a_merge_left_out_are_not_hidden_by_landing():
    model = ready()
    model.record(facts.Landed(model.observed.head))
    model.see(merge=Merge(model.observed.head, whole=False), head="later")
    assert (model.status.stage, model.status.state) == ("landed", "blocked")
    assert not model.status.relies_on


def test_no_review_is_paid_for_while_the_task_cannot_be_read():
    model = Model()
    model.take(model.step)
    model.see(task=None)
    assert type(model.step) is steps.NeedsOperator and "cannot be read" in model.step.why
