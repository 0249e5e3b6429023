"""What people do to a scene. An act that makes no sense just then does nothing."""

from msgspec.structs import replace

from qq.tasks.base import Task


def edit_task(scene, chance):
    """There are few wordings, so that some edits put an earlier one back."""
    scene.task = Task("T-1", chance.choice(["Work", "More work", "Other work"]))


def lose_task(scene, _chance):
    scene.task = None


def edit_gate(scene, chance):
    scene.gate = chance.choice(["gate", "stricter", "looser"])


def choose_reviewers(scene, chance):
    scene.reviewers = tuple(chance.sample(["reviewer", "security"], chance.randint(1, 2)))


def move_main(scene, chance):
    kind = chance.choice(["docs", "docs", "code", "clash"])
    scene.mainline.append(scene.history.commit(kind, scene.main))


def rewind_main(scene, _chance):
    if len(scene.mainline) > 1 and not scene.parent:
        scene.removed.add(scene.mainline.pop())


def push_to_branch(scene, _chance):
    if scene.pushed:
        scene.push(scene.history.commit("work", scene.pushed))


def rewrite_branch(scene, _chance):
    if scene.pushed:
        scene.removed |= scene.history.work_in(scene.pushed)
        scene.push(scene.history.commit("work", scene.change.base))


def delete_branch(scene, _chance):
    scene.pushed = None
    scene.earlier_tips = []


def close_pull_request(scene, _chance):
    if scene.pull and not scene.merged:
        scene.pull = replace(scene.pull, state="closed")


def comment(scene, chance):
    if scene.pull:
        scene.comments.append(f"comment {len(scene.comments)}")
        scene.objectors = chance.choice([(), ("sam",)])


def run_ci_again(scene, _chance):
    scene.ci.pop(scene.pushed, None)


def move_parent(scene, chance):
    if scene.parent and not scene.parent.merged:
        commit = scene.history.commit(chance.choice(["code", "clash"]), scene.parent.commit)
        scene.parent = replace(scene.parent, commit=commit)


def close_parent(scene, _chance):
    scene.is_parent_lost = bool(scene.parent and not scene.parent.merged)


def squash_parent(scene, _chance):
    if scene.parent and not (scene.parent.merged or scene.is_parent_lost):
        scene.parent = replace(scene.parent, merged=True)
        scene.mainline.append(scene.history.commit("code", scene.main))


def merge(scene, chance):
    """Seldom, since it ends the story, and with no regard for whether the Change is ready."""
    commit = scene.pushed if scene.has_forge else scene.head
    if commit and not scene.change.stacked_on and chance.random() < 0.1:
        scene.merged = scene.merged or commit
        scene.pull = scene.pull and replace(scene.pull, state="merged")


def commit_by_hand(scene, _chance):
    scene.head = scene.history.commit("work", scene.head)


def reset_to_earlier_commit(scene, chance):
    if earlier := scene.history.work_in(scene.head):
        scene.head = chance.choice(sorted(earlier))


AT_ANY_TIME = [
    *[edit_task, edit_gate, move_main, push_to_branch, comment] * 3,
    *[move_parent, squash_parent, run_ci_again, choose_reviewers, rewind_main, rewrite_branch],
    *[lose_task, delete_branch, close_pull_request, close_parent, merge],
]
BETWEEN_DELIVERIES = [*AT_ANY_TIME, commit_by_hand, commit_by_hand, reset_to_earlier_commit]


def do_what_qq_cannot(scene):
    """Clears each obstacle that only people can."""
    scene.task = scene.task or Task("T-1", "Work")
    scene.is_parent_lost = False
    scene.objectors = ()
    scene.ci.clear()
    if scene.pull and scene.pull.state == "closed":
        scene.pull = replace(scene.pull, state="open")
    relation = scene.remote().relation
    if relation in ("deleted", "rewritten here"):
        scene.removed -= scene.history.work_in(scene.head)  # they have put it back themselves
        scene.push(scene.head)
    elif relation == "diverged":
        scene.head = scene.history.commit("work", scene.head, scene.pushed)
    stack = scene.change.stack
    for tip in filter(None, [stack and stack.base, scene.target().tip]):
        if scene.history.conflict(scene.head, tip):
            scene.head = scene.history.commit("work", scene.head, tip)
