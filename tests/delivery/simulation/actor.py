"""qq's steps, acted out on a scene. Only `next_step` and the facts' own rules are the real ones.

Each step records what its namesake in `qq/delivery/steps/` does, in the same order. A `yield` is a
moment between two writes, at which people may act or qq be killed.
"""

from dataclasses import dataclass, field

from msgspec.structs import replace

from delivery.simulation.scene import BRANCH, PARENT_BRANCH
from qq.core.errors import Outcome, QQError
from qq.delivery import facts, next_step, orders
from qq.delivery.steps import base as steps
from qq.dispatch.envelope import Envelope, Finding
from qq.dispatch.problems import Problem
from qq.forges.base import PullRequest
from qq.observe.spans import now
from support.studio import make_run

COMPLETE = Envelope("complete", "Done.")
QUESTION = Envelope("blocked", "I need a decision.", open_questions=["Which?"])
OBJECTION = Envelope("complete", "No.", findings=[Finding("blocking", "Off by one")])


@dataclass
class Witness:
    """What has truly happened, noted apart from the Change's facts."""

    turns: int = 0  # of any model
    task_told: str = ""  # to the implementer
    comments_told: set = field(default_factory=set)
    check: tuple = ()  # commit, gate, target's tip and whether all was well, since the last turn
    briefs: dict = field(default_factory=dict)  # by review: its role, work, Task and requests
    ci_read: tuple = ()  # commit and verdict
    comments_read: set = field(default_factory=set)
    objectors_read: tuple = ()
    described: str = ""  # the commit that the pull request's text is about


class Actor:
    def __init__(self, scene, chance):
        self.scene = scene
        self.chance = chance
        self.witness = Witness()
        self.task = scene.task  # as last read
        self.all_goes_well = False

    def luck(self, good, *bad):
        if self.all_goes_well or self.chance.random() < 0.75:
            return good
        return self.chance.choice(bad)

    def observe(self):
        observed = self.scene.observe()
        self.task = observed.task or self.task
        remote = observed.remote
        is_shared = remote and remote.relation in ("same", "behind")
        if is_shared and facts.Pushed(remote.tip) != self.scene.change.latest(facts.Pushed):
            self.scene.record(facts.Pushed(remote.tip))
        return observed

    def ask_forge(self):
        if self.scene.pull:
            self.scene.record(facts.PullSeen(self.scene.pull))

    def take(self, step, observed):
        """Returns the moments of a step, which is taken as they are gone through."""
        acts = {
            steps.TakeRemote: self.take_remote,
            steps.LeavePurged: self.leave_purged,
            steps.CarryTask: self.carry_task,
            steps.Implement: self.implement,
            steps.Check: self.check,
            steps.Review: self.review,
            steps.FollowParents: self.follow_parents,
            steps.TakeBase: self.take_base,
            steps.Retarget: self.retarget,
            steps.Undraft: self.undraft,
            steps.Publish: self.publish,
            steps.AwaitCi: self.await_ci,
            steps.Describe: self.describe,
        }
        return acts[type(step)](step, observed)

    def take_remote(self, _step, observed):
        remote = observed.remote
        self.scene.head = remote.tip
        yield
        if remote.relation == "rewritten":
            self.scene.record(facts.Rewritten(remote.before, remote.tip), facts.Pushed(remote.tip))

    def leave_purged(self, _step, observed):
        replayed = self.scene.history.commit("work", observed.target.tip)
        self.scene.record(facts.Rewritten(observed.head, replayed))
        yield
        self.scene.head = replayed

    def carry_task(self, _step, observed):
        scene = self.scene
        yield
        found = [facts.TaskCarried(orders.task_digest(observed.task))]
        if run := scene.writer:
            pending = next_step.unanswered(scene.change, run, observed.head)
            waiting = pending.problems if pending else ()
            others = [problem for problem in waiting if problem.kind != "task_edited"]
            sent = facts.SentBack(
                commit=scene.head,
                run_id=run.run_id,
                turn=run.progress.turns,
                problems=(orders.task_edited(observed.task), *others),
                counts=bool(pending and pending.counts and pending.turn == run.progress.turns),
            )
            found.append(sent)
        scene.record(*found)

    def send_back(self, problems):
        run = self.scene.writer
        self.scene.record(facts.SentBack(self.scene.head, run.run_id, run.progress.turns, problems))

    def start_run(self, role):
        run = make_run(outcome="running", role=role, writes=role == "implementer", turns=0)
        self.scene.runs[run.run_id] = run
        self.scene.record(facts.RunStarted(run.run_id, run.asked.writes))
        return run

    def reopen(self, run):
        run.progress.outcome = Outcome.RUNNING
        run.progress.resumed = now()

    def start_turn(self, run):
        self.reopen(run)
        run.progress.turns += 1
        run.progress.envelope = None
        self.witness.turns += 1

    def end_turn(self, run, said):
        """Returns whether the run goes on to be judged."""
        run.progress.envelope = said
        if said is QUESTION:
            run.progress.outcome = Outcome.BLOCKED
        return said is not QUESTION

    def implement(self, step, observed):
        scene = self.scene
        if not scene.writer:
            self.start_run("implementer")
            self.witness.task_told = orders.for_implementer(self.task)
            yield
        if step.problems:
            sent = scene.change.latest(facts.SentBack)
            scene.record(replace(sent, told_in=scene.writer.progress.turns + 1))
        if (yield from self.write(step.problems)):
            yield from self.check(step, observed)

    def write(self, problems=()):
        """One turn of the implementer, who may be lazy, silent or in doubt, or lose its model."""
        scene = self.scene
        run = scene.writer
        self.start_turn(run)
        self.witness.check = ()
        merged = []
        for problem in problems:
            if problem.kind == "task_edited":
                self.witness.task_told = problem.evidence
            elif problem.kind == "comment":
                self.witness.comments_told.update(problem.subjects)
            elif problem.kind == "merge_needed":
                merged.append(problem.subjects[0].removeprefix("merge "))
        yield
        if self.luck("works", "changes nothing") == "works":
            scene.head = scene.history.commit("work", scene.head, *merged)
        run.measured.head = scene.head
        yield
        self.risk_outage(run)
        return self.end_turn(run, self.luck(COMPLETE, None, QUESTION))

    def risk_outage(self, run):
        if self.luck("up", "up", "up", "down") == "down":
            run.progress.outcome = Outcome.PAUSED
            raise QQError("The provider is down.", Outcome.PAUSED)

    def check(self, _step, observed):
        scene = self.scene
        run = scene.writer
        self.reopen(run)
        run.measured.head = scene.head
        aim = scene.target()
        yield
        red = Problem("red_check", "Red check.")
        red_base = Problem("red_base", "Red check.", subjects=("test_old",))
        problems = self.luck((), (red,), (red_base,))
        if not run.progress.envelope:
            problems = (Problem("no_envelope", "No envelope."),)
        run.measured.gate = "red" if problems else "green"
        run.progress.outcome = Outcome.EXHAUSTED if problems else Outcome.SUCCEEDED
        yield
        checked = facts.Checked(
            commit=scene.head,
            gate_digest=observed.gate_digest,
            target_tip=aim.purged[0] if aim.purged else aim.tip,
            run_id=run.run_id,
            turn=run.progress.turns,
            verdict=run.measured.gate,
            problems=problems,
            merges=not scene.history.conflict(scene.head, aim.tip),
        )
        scene.record(checked)
        self.witness.check = (scene.head, observed.gate_digest, aim.tip, not problems)

    def review(self, step, observed):
        scene = self.scene
        run = scene.runs.get(step.unfinished)
        if not run:
            run = self.start_run(step.role)
            reviewed = facts.Reviewed(
                commit=observed.head,
                task_digest=orders.task_digest(self.task),
                role=step.role,
                run_id=run.run_id,
                turn=scene.writer.progress.turns,
            )
            scene.record(reviewed)
            work = scene.history.work_in(observed.head)
            self.witness.briefs[run.run_id] = (
                step.role,
                work,
                self.task,
                set(self.witness.comments_told),
            )
        yield from self.read(run)

    def read(self, run):
        """One turn of a reviewer."""
        self.start_turn(run)
        yield
        self.risk_outage(run)
        if self.end_turn(run, self.luck(COMPLETE, OBJECTION, OBJECTION, QUESTION)):
            run.progress.outcome = Outcome.SUCCEEDED

    def resume_by_hand(self, run):
        """`qq runs resume`, which records no fact."""
        if not run.asked.writes:
            yield from self.read(run)
        elif (yield from self.write()):
            run.progress.outcome = self.luck(Outcome.SUCCEEDED, Outcome.EXHAUSTED)

    def follow_parents(self, _step, observed):
        scene = self.scene
        [parent] = observed.stack.parents
        yield
        if parent.merged:
            base = scene.history.commit("merge", scene.main, scene.change.stack.base)
            scene.record(facts.Stacked((parent,), base, None))
        else:
            scene.record(facts.Stacked((parent,), parent.commit, PARENT_BRANCH))

    def take_base(self, _step, observed):
        merged = self.scene.history.commit("merge", observed.head, self.scene.change.stack.base)
        self.scene.record(facts.Restacked(observed.head, merged))
        yield
        self.scene.head = merged

    def retarget(self, _step, observed):
        self.scene.pull = replace(self.scene.pull, base=observed.target.name)
        yield
        self.ask_forge()

    def undraft(self, _step, _observed):
        yield
        self.scene.record(facts.Undrafted())

    def publish(self, step, observed):
        scene = self.scene
        yield
        if observed.remote.relation != "same":
            self.ask_forge()
            if self.observe() != observed or (scene.pull and scene.pull.state != "open"):
                return
            outgoing = scene.history.contents[observed.head]
            assert not outgoing & scene.removed, "qq pushes what someone has removed"
            assert not scene.pushed or scene.pushed in outgoing, "qq forces a push"
            scene.push(observed.head)
            yield
            scene.record(facts.Pushed(observed.head))
        if scene.change.pull_request:
            yield from self.describe(step, observed)
            return
        opened = PullRequest(1, "pull/1", "open", BRANCH, observed.head, base=observed.target.name)
        scene.pull = scene.pull or opened
        yield
        self.ask_forge()

    def await_ci(self, _step, observed):
        scene = self.scene
        head = observed.head
        if comments := self.read_conversation(observed):
            yield
            scene.record(facts.FeedbackSeen(head, comments))
            return
        yield
        self.ask_forge()
        if scene.pushed != head or scene.pull.state != "open":
            return
        verdict = scene.ci.setdefault(head, self.luck("green", "red", "none"))
        problems = self.read_conversation(observed)
        if verdict == "red":
            job = orders.job_subject(head, "lint")
            problems += (Problem("red_ci", "CI is red.", subjects=(job,)),)
        yield
        scene.record(facts.CiSeen(head, (), verdict), facts.FeedbackSeen(head, problems))
        self.witness.ci_read = (head, verdict)

    def read_conversation(self, observed):
        """Returns the requests that are new, as a problem."""
        scene = self.scene
        scene.record(facts.ConversationSeen(tuple(scene.comments), scene.objectors))
        self.witness.comments_read = set(scene.comments)
        self.witness.objectors_read = scene.objectors
        new = sorted(set(scene.comments) - next_step.answered(scene.change, observed))
        return (Problem("comment", "A request.", subjects=tuple(new)),) if new else ()

    def refresh(self):
        """`qq status --refresh`, which can take a green away and never gives one."""
        scene = self.scene
        self.ask_forge()
        if not scene.pull:
            return
        self.read_conversation(scene.observe())
        tip = scene.pushed
        is_accepted = tip and tip == scene.change.accepted_commit
        if is_accepted and scene.ci.setdefault(tip, self.luck("green", "red")) == "red":
            scene.record(facts.CiSeen(tip, (), "red"))
            self.witness.ci_read = (tip, "red")

    def describe(self, _step, observed):
        self.witness.described = observed.head
        yield
        self.scene.record(facts.Described(next_step.evidence_digest(self.scene.change)))
