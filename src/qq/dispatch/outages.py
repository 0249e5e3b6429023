"""Keeping a run going when its provider says no: wait, renew the token, or change the model."""

import time
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

import msgspec

from qq.core.errors import Outcome, QQError
from qq.core.stop import Stop
from qq.dispatch import admission
from qq.dispatch.admission import Job
from qq.models import providers

MOST_RESTARTS = 50


def wait_for_provider(job: Job) -> None:
    """Sits out a limit that any run has met. The wait does not count against the timeout."""
    agent = job.agent
    stop = job.context.stop
    while True:
        until = providers.paused_until(agent.provider, agent.secrets)
        left = until - time.time()
        if left <= 0:
            return
        reset = f"{datetime.fromtimestamp(until):%a %H:%M:%S}"
        if left > providers.LONGEST_PAUSE:
            raise QQError(f"{agent.provider}'s limit lasts until {reset}.", Outcome.PAUSED)
        job.journal.step(f"paused until {reset}, when {agent.provider}'s limit ends")
        Stop(cancel_file=stop.cancel_file, also=stop.also).sleep(left)
        stop.started += left


def get_past(job: Job, error: providers.ProviderError) -> None:
    """Prepares another try in the same session, or raises `error`."""
    if error.reset:
        # A stated reset is rounded, and may already have passed.
        providers.pause(job.agent.provider, job.agent.secrets, max(error.reset, time.time()) + 1)
    elif error.expired:
        job.journal.step("renewing the access token")  # each launch does, outside the sandbox
    elif not (error.outage and _fall_back(job)):
        raise error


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
