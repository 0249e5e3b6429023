"""Posting a delegate's question on the Task's issue. An answer there is an edit of the Task."""

from qq import tasks
from qq.core.errors import Outcome, QQError
from qq.delivery import prose
from qq.delivery.context import Delivery
from qq.delivery.facts import QuestionPosted
from qq.dispatch.record import Run


def post(work: Delivery, run: Run) -> None:
    posted = QuestionPosted(run.run_id, run.progress.turns)
    if posted in work.change.facts:
        return
    parts = [
        f"qq's {prose.inert(run.asked.role)} has a question.",
        *map(prose.rendered, [run.progress.reason, *run.questions]),
        f"Someone with write access can answer here, for the next `qq deliver {work.task.id}`.",
    ]
    try:
        if tasks.source(work.repo).ask(work.task, "\n\n".join(parts)):
            work.record(posted)
            work.tell("the question is on the issue, where a writer can answer it")
    except QQError as error:
        if error.outcome is not Outcome.FAILED:
            raise
        work.tell(f"the question could not be posted: {error}")
