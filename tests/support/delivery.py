"""A Task to deliver, and scripted agents to deliver it."""

import json
import subprocess

from qq.models import scripted
from support.backlog import write_task
from support.world import commit, frozen

APPROVE = scripted.envelope("It does what the Task asks.")


def is_review(request):
    return "# Work order\n\nReview " in request.texts("user")[0]


def agents(world, *implementer, reviews=(APPROVE,)):
    """Each fresh reviewer gives the next of `reviews`; the last one repeats."""
    implement = scripted.conversation(*(implementer or (commit(), scripted.envelope())))

    def script(request):
        if not is_review(request):
            return implement(request)
        reply = reviews[min(len(review_orders(world)), len(reviews)) - 1]
        return reply(request) if callable(reply) else reply

    world.model.script = script


def review_orders(world):
    return [
        r.texts("user")[0]
        for r in world.model.requests
        if is_review(r) and not r.texts("assistant")
    ]


def prompts(world):
    """Everything qq has said to the implementer, in its one session."""
    return [r for r in world.model.requests if not is_review(r)][-1].texts("user")


def prepare(world, checks=("test -f feature.txt",), **delivery):
    write_task(
        world, "T-1", "Add a feature", criteria=["feature.txt exists"], description="Please."
    )
    world.gate(checks=list(checks))
    world.configure(delivery={"ci_grace": "0.6s"} | delivery)
    agents(world)
    return world


def deliver(world, *arguments, on=None, **options):
    """Runs `qq deliver`, calling `on(text)` for each line of progress. Returns the result."""
    process = world.start("deliver", *(arguments or ["T-1"]), "--json", **options)
    line = {}
    for raw in process.stdout:
        line = json.loads(raw)
        if on and "event" in line:
            on(line["text"])
    assert "Traceback" not in (err := process.stderr.read()), err
    return line | {"exit": process.wait()}


def ci(hosted, *states, then=None):
    """A callback for `deliver` that gives each pushed commit the next state, within qq's grace."""
    heads = []

    def give_state():
        if (head := remote_head(hosted.world)) not in heads:
            heads.append(head)
            if then:
                then(len(heads))
            hosted.set_status(head, states[min(len(heads), len(states)) - 1], description="2 != 3")

    def on(text):
        if text == "waiting for CI":
            with frozen(hosted.world.started[-1]):
                give_state()

    return on


def remote_head(world):
    return world.git("ls-remote", "origin", "refs/heads/*qq/*").split()[0]


def shell(world, command, cwd=None):
    subprocess.run(command, shell=True, cwd=cwd or world.repo, env=world.env, check=True)


def standing(world, task="T-1"):
    """The state, gate and detail in `qq status`, which `qq change status` must agree with."""
    [item] = [i for i in world.qq("status", "--json").result["waiting"] if i["name"] == task]
    shown = world.qq("change", "status", task, "--json").result
    assert item["state"] in (shown["outcome"], shown["stage"])
    assert [item[key] for key in ("gate", "next", "stage")] == [shown[key] for key in ("gate", "next", "stage")]  # fmt: skip
    return item["state"], item["gate"], item["detail"]
