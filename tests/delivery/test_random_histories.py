"""`next_step` and `status`, through random pushes, merges, edits and kills.

Agents are lazy at times, checks and CI are red at times, and people act in the middle of steps.
"""

import random
from collections import Counter
from contextlib import suppress

import msgspec
import pytest

from delivery.simulation import people
from delivery.simulation.actor import COMPLETE, Actor
from delivery.simulation.scene import Scene
from qq.core.errors import Outcome, QQError
from qq.delivery import facts
from qq.delivery.change import Change
from qq.delivery.next_step import next_step
from qq.delivery.orders import for_implementer
from qq.delivery.status import inputs, status
from qq.delivery.steps import base as steps
from qq.dispatch import repair
from qq.observe.spans import Context, now
from qq.observe.usage import Usage

ATTEMPTS = 3
# Of one kind of step, with no repair and no act of people in between.
MOST_REPEATS = 3


class Killed(Exception):
    pass


class Story:
    """One Change's life. `status` is held against what truly happened at every moment of it."""

    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.scene = Scene(has_forge=seed % 4 > 0, is_stacked=seed % 3 == 0)
        self.actor = Actor(self.scene, self.chance)
        self.unrest = 0  # the chance that a moment brings an act of people, or a kill
        self.taken = Counter()
        self.step = None

    @property
    def status(self):
        return status(self.scene.change, self.scene.observe())

    @property
    def attempts(self):
        return self.scene.change.attempts

    def advance(self):
        self.taken.clear()
        while True:
            observed = self.actor.observe()
            self.step = next_step(self.scene.change, observed)
            print(type(self.step).__name__, self.step.why)
            if isinstance(self.step, steps.Repair):
                return list(self.step.problems)
            if isinstance(self.step, steps.Done | steps.NeedsOperator):
                return []
            self.taken[type(self.step)] += 1
            assert max(self.taken.values()) <= MOST_REPEATS, "a loop without progress"
            self.live_through(self.actor.take(self.step, observed))

    def send_back(self, problems):
        before = self.attempts
        self.actor.send_back(tuple(problems))
        assert self.attempts > before, "a repair that costs no attempt could go on for ever"

    def live_through(self, moments):
        for _ in moments:
            if self.chance.random() < self.unrest:
                self.happen(people.AT_ANY_TIME)
            if self.chance.random() < self.unrest / 2:
                raise Killed
            assert_truthful(self)
        assert_truthful(self)

    def happen(self, acts):
        act = self.chance.choice(acts)
        print(f"  people: {act.__name__}")
        act(self.scene, self.chance)
        self.taken.clear()

    def recover(self):
        print("  killed")
        for run in self.scene.runs.values():
            if run.progress.outcome is Outcome.RUNNING:
                run.progress.outcome = Outcome.FAILED

    def deliver(self):
        scene = self.scene
        print("qq deliver")
        ending = scene.change.ending
        scene.record(facts.Began(Context.start(), facts.Flags(), scene.has_forge))
        if ending and ending.out_of_attempts:
            scene.record(facts.NewRound())
        self.actor.ask_forge()
        left = []
        try:
            left = repair.until_accepted(self, ATTEMPTS)
            outcome = Outcome.EXHAUSTED if left else Outcome.BLOCKED
            if isinstance(self.step, steps.Done):
                outcome = Outcome.SUCCEEDED
        except Killed:
            self.recover()
            return
        except QQError as error:
            outcome = error.outcome
        digest = inputs(scene.change, scene.observe())
        scene.record(facts.Ended(now(), outcome, "Stopped.", digest, Usage(), bool(left)))
        assert self.status.outcome is outcome or outcome is Outcome.PAUSED

    def resume_by_hand(self):
        """Answers the run that asks, or else gives the implementer more to do."""
        if run := self.status.active_run or self.scene.writer:
            print("qq runs resume")
            try:
                with suppress(QQError):
                    self.live_through(self.actor.resume_by_hand(run))
            except Killed:
                self.recover()

    def pass_time(self):
        acts = [self.resume_by_hand, self.actor.refresh, self.mend]
        acts += [self.deliver, lambda: self.happen(people.BETWEEN_DELIVERIES)] * 4
        self.unrest = self.chance.choice([0, 0.1, 0.3])
        self.chance.choice(acts)()
        assert_truthful(self)

    def mend(self):
        print("  people: do_what_qq_cannot")
        people.do_what_qq_cannot(self.scene)


def assert_truthful(story):
    scene = story.scene
    shown = story.status
    is_ready = shown.state in ("ready", "stacked")
    assert is_ready == shown.next.startswith(("merge ", "git merge "))
    if shown.outcome is not Outcome.RUNNING:
        assert shown.reason and shown.next
        assert (shown.state == "merged") == bool(scene.merged)
    if is_ready or (shown.gate == "green" and not scene.merged):
        assert_checked(scene, story.actor.witness)
    if is_ready:
        assert_fit_to_merge(scene, story.actor.witness)
        assert_reviewed(scene, story.actor.witness)
    if is_ready and scene.has_forge:
        assert_published(scene, story.actor.witness)
    if shown.state == "ready" and scene.parent:
        assert scene.parent.merged


def assert_checked(scene, witness):
    commit, gate, tip, was_green = witness.check
    assert (commit, gate, was_green) == (scene.head, scene.gate, True)
    assert scene.history.move(tip, scene.target().tip) != "matters"


def assert_fit_to_merge(scene, witness):
    assert witness.task_told == for_implementer(scene.task)
    assert not scene.history.conflict(scene.head, scene.target().tip)
    assert not scene.history.contents[scene.head] & scene.removed
    if scene.parent and not scene.parent.merged:
        assert scene.history.holds(scene.head, scene.parent.commit)
        assert not scene.is_parent_lost


def assert_reviewed(scene, witness):
    """Each reviewer's last word on this work and this Task is yes, in sight of every request."""
    for role in scene.reviewers:
        subject = (role, scene.history.work_in(scene.head), scene.task)
        reviews = [run_id for run_id, brief in witness.briefs.items() if brief[:3] == subject]
        assert scene.runs[reviews[-1]].progress.envelope is COMPLETE
        assert witness.briefs[reviews[-1]][3] == witness.comments_told


def assert_published(scene, witness):
    assert scene.pushed == witness.described == scene.head
    assert scene.pull.base == scene.target().name
    assert witness.ci_read in ((scene.head, "green"), (scene.head, "none"))
    assert witness.comments_read <= witness.comments_told
    assert not witness.objectors_read


def story_so_far(seed):
    """Half of the stories begin with a Change that is ready, which has the most to lose."""
    story = Story(seed)
    if story.chance.random() < 0.5:
        story.actor.all_goes_well = True
        story.deliver()
        story.actor.all_goes_well = False
    for _ in range(story.chance.randint(5, 40)):
        story.pass_time()
    story.unrest = 0
    return story


@pytest.mark.parametrize("seed", range(60))
def test_it_is_never_ready_without_current_facts_and_always_gets_there(seed):
    story = story_so_far(seed)
    story.actor.all_goes_well = True
    for _ in range(3):
        story.mend()
        if story.status.active_run:
            story.resume_by_hand()
        story.deliver()
    assert story.status.outcome is Outcome.SUCCEEDED
    change = story.scene.change
    assert msgspec.json.decode(msgspec.json.encode(change), type=Change) == change


@pytest.mark.parametrize("seed", range(60, 90))
def test_an_undisturbed_delivery_misses_nothing_and_repeating_it_costs_no_turn(seed):
    story = story_so_far(seed)
    scene = story.scene
    story.deliver()
    shown = story.status
    if shown.state in ("ready", "stacked") and scene.has_forge:
        assert scene.pull.state == "open" and scene.ci[scene.head] != "red"
        assert set(scene.comments) == story.actor.witness.comments_told and not scene.objectors
    if shown.outcome in (Outcome.SUCCEEDED, Outcome.BLOCKED) and shown.gate != "red":
        turns = story.actor.witness.turns
        story.deliver()
        assert (story.status.state, story.actor.witness.turns) == (shown.state, turns)


@pytest.mark.parametrize(
    "act", sorted(set(people.BETWEEN_DELIVERIES), key=lambda act: act.__name__)
)
def test_a_ready_change_stays_truthful_through_any_one_act(act):
    for seed in range(12):
        story = Story(seed)
        story.actor.all_goes_well = True
        story.deliver()
        story.happen([act])
        assert_truthful(story)
        story.deliver()
        assert_truthful(story)
