"""`qq doctor --live`: one small, confined call to each role's model."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from qq.cockpit import ask
from qq.cockpit.doctor import Finding
from qq.core import config
from qq.core.errors import Outcome, QQError
from qq.core.text import elapsed, listing
from qq.dispatch import admission, agents, roles, run
from qq.dispatch.budget import Budget
from qq.dispatch.events import Event
from qq.dispatch.record import Run
from qq.models.providers import ProviderError

_ORDER = "This only tests the connection. Call `structured_output` now, with the summary 'OK'."
_SECONDS = 90


def examine() -> Iterator[Finding]:
    """Yields a finding for each model that a role may use, fallbacks included."""
    settings = config.operator_config()
    users = defaultdict(list)
    for name in roles.manifests():
        with suppress(QQError):  # the ordinary checks report an unusable role
            role = roles.load(name, settings)
            for model in role.models or [agents.connect(role).model]:
                users[role.agent, model].append(name)
    for (agent, model), names in users.items():
        subject = f"{model} through {agent}, for {listing(names)}"
        try:
            yield Finding("live", "ok", f"{subject}: {_call(agent, model)}")
        except QQError as error:
            if error.outcome is Outcome.CANCELED:
                raise
            yield Finding("live", "failed", subject, fix=str(error))


def _call(agent: str, model: str) -> str:
    """Takes one turn in an empty repository, and says what it took. No outage is waited out."""
    roles.require_read_only(ask.ROLE, "qq doctor --live")
    options = admission.Options(agent=agent, model=model, timeout=_SECONDS)
    answers = []

    def watch(_: Run, event: Event) -> None:
        if event.kind == "model":
            answers.append(event)

    with admission.start_run(ask.ROLE, _ORDER, options, ask.empty_checkout()) as job:
        job.journal.budgets = (Budget("live check", tokens=1),)  # holds back a second call
        with run.recorded(job, watch):
            try:
                run.take_turn(job, _ORDER)
            except QQError as error:
                if not (answers and error.outcome is Outcome.EXHAUSTED):
                    raise
                if answers[-1].failed:  # its retry has only met the budget
                    raise ProviderError(answers[-1].text) from None
    progress = job.run.progress
    if progress.outcome is not Outcome.SUCCEEDED:
        raise QQError(progress.reason, progress.outcome)
    return f"answered in {elapsed(progress.started, progress.ended)}, {progress.usage}"
