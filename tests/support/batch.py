"""Several Tasks, and scripted agents for each."""

import re

from qq.models import scripted
from qq.models.scripted import envelope
from support.backlog import write_task
from support.delivery import APPROVE, is_review
from support.world import commit


def task_of(request):
    return re.search(r"\b(T-\d+): ", request.texts("user")[0])[1]


def prepare(world, number, scripts=(), checks=("true",), **fields):
    """Tasks T-1 to T-`number`. Each writes a file of its own unless `scripts` has steps for it."""
    for n in range(1, number + 1):
        write_task(world, f"T-{n}", f"Feature {n}", **fields.get(f"t{n}", {}))
    world.gate(checks=list(checks))

    def script(request):
        task = task_of(request)
        steps = dict(scripts).get(task) or (commit(f"{task}.txt"), envelope())
        return APPROVE if is_review(request) else scripted.conversation(*steps)(request)

    world.model.script = script


def started(world):
    """Each Task whose implementer began a session, in order."""
    requests = world.model.requests
    return [task_of(r) for r in requests if not is_review(r) and not r.texts("assistant")]


def outcomes(result):
    return {task["task"]: task["outcome"] for task in result["tasks"]}
