"""Keeping a run going when its provider says no: wait, or change the model."""

import time
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

import msgspec

from qq.core.errors import Outcome, QQError
from qq.core.stop import Stop
from qq.dispatch import admission
from qq.dispatch.admission import Job
from qq.models import pauses
from qq.models.providers import ProviderError

MOST_RESTARTS = 50
MOST_PAUSES = 5  # in a row, with no call going through
_MOST_FOR_A_QUOTA = 2  # some state a reset, though they will never have one


def wait_for_provider(job: Job) -> None:
    """Sits out a pause that any run has started. The wait does not count against the timeout."""
    agent = job.agent
    stop = job.context.stop
    while True:
        until = pauses.paused_until(agent.account)
        left = until - time.time()
        if not 0 < left <= pauses.LONGEST:
            return
        reset = f"{datetime.fromtimestamp(until):%a %H:%M:%S}"
        job.journal.step(f"paused until {reset}, when {agent.provider} is tried again")
        Stop(cancel_file=stop.cancel_file, also=stop.also).sleep(left)
        stop.started += left


def prepare_retry(job: Job, error: ProviderError, failures: int) -> None:
    """Prepares another try in the same session, or raises `error`.

    `failures` counts the turns in a row, this one included, that have ended in an error.
    """
    if error.passing and not error.limited and _fall_back(job):
        return
    until = _end_of_pause(error, failures)
    if until is None:
        raise error
    if until - time.time() > pauses.LONGEST:
        # Not shared: by the next run there may be more credit, or another model or login.
        reset = f"{datetime.fromtimestamp(until):%a %d %b %H:%M}"
        raise QQError(f"{job.agent.provider}'s limit lasts until {reset}. {error}", Outcome.PAUSED)
    pauses.extend(job.agent.account, until)


def _end_of_pause(error: ProviderError, failures: int) -> float | None:
    """When to try again, or None if waiting is of no use."""
    if failures > (_MOST_FOR_A_QUOTA if error.lasting else MOST_PAUSES):
        return None
    length = pauses.length(failures)
    if not (error.reset or (error.passing and length is not None)):
        return None
    # A stated time is rounded, and may already have passed.
    stated = max(error.retry_at, time.time()) + 1 if error.retry_at else 0
    if stated and failures == 1:
        return stated
    return max(stated, time.time() + (length or 0))


def _fall_back(job: Job) -> bool:
    """Switches to the role's next usable model. False if there is none."""
    models = job.role.models
    current = job.run.asked.model
    if job.options.model or current not in models:
        return False
    for model in models[models.index(current) + 1 :]:
        with suppress(QQError):  # no credential for it, or no price to hold a budget to
            options = replace(job.options, agent=job.agent.name, model=model)
            job.agent = admission.connect(job.role, options)
            job.run.asked = msgspec.structs.replace(job.run.asked, model=model)
            job.journal.step(f"{current} is down; falling back to {model}")
            return True
    return False
