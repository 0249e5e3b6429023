"""Telling the operator, through Apprise, that something is ready or needs them.

A notice is made of names, a state and a link. No reason goes in, since one can quote code or a log.
"""

from collections.abc import Callable

from qq.core import config
from qq.core.errors import Outcome
from qq.core.git.repository import Repository
from qq.core.text import digest_of, one_line
from qq.delivery.context import Delivery
from qq.delivery.facts import Notified
from qq.delivery.status import FINISHED, Status
from qq.tasks.base import Task


def of_ending(work: Delivery, found: Status) -> None:
    """Sends word of how a delivery ended, unless that is the last thing that was said."""
    is_news = found.outcome is not Outcome.CANCELED and found.stage not in FINISHED
    if not (is_news and config.operator_config().notify):
        return
    asks = found.active_run
    first_commit = work.change.same_work_as(found.commit)[-1:]
    question = asks and (asks.run_id, asks.progress.turns)
    notified = Notified(digest_of(found.state, first_commit, question))
    if notified == work.change.latest(Notified):
        return
    work.record(notified)
    what = f"is {found.state}" if found.outcome is Outcome.SUCCEEDED else f"stopped: {found.state}"
    headline = f"{work.repo.name}: {found.task} {'has a question' if asks else what}"
    lines = [one_line(found.title), found.where, f"See: qq change status {found.task}"]
    send(headline, "\n".join(lines), work.tell)


def of_failed_start(
    repo: Repository, task: Task, outcome: Outcome, complain: Callable[[str], None]
) -> None:
    """Sends word of a Task in a batch that stopped with no delivery to report it."""
    body = f"{one_line(task.title)}\nSee: qq status"
    send(f"{repo.name}: {task.id} stopped: {outcome}", body, complain)


def send(title: str, body: str, complain: Callable[[str], None]) -> None:
    """Sends to every address. One that fails is named by its place, since it may hold a token."""
    for number, address in enumerate(config.operator_config().notify, 1):
        try:
            trouble = _send_to(address, _mentioning_nobody(title), _mentioning_nobody(body))
        except Exception as error:  # whatever a service's plugin raises, no outcome may change
            trouble = f"failed with {type(error).__name__}"
        if trouble:
            complain(f"no notice was sent: address {number} of `notify` {trouble}")


def _send_to(address: str, title: str, body: str) -> str | None:
    """Returns what went wrong."""
    import apprise  # slow to import

    service = apprise.Apprise()
    if not service.add(address):
        return "is not one that Apprise knows"
    sent = service.notify(title=title, body=body, body_format=apprise.NotifyFormat.TEXT)
    return None if sent else "did not take it"


def _mentioning_nobody(text: str) -> str:
    """Breaks up `@everyone` and `<!channel>` with a space of no width."""
    return text.replace("@", "@\u200b").replace("<", "<\u200b")
