"""Opening a delivery: its refusals, its flags, and the lock on its Change."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

from msgspec.structs import asdict

from qq import forges, tasks
from qq.core import config
from qq.core.errors import QQError
from qq.core.git.repository import Repository
from qq.core.stop import Stop
from qq.delivery import branch_names, changes, forks, starting
from qq.delivery.change import Change
from qq.delivery.context import Delivery, Teller
from qq.delivery.facts import Began, Flags
from qq.delivery.slots import Slot
from qq.dispatch import admission, recovery, roles
from qq.dispatch.admission import Options
from qq.dispatch.budget import Budget
from qq.forges import access, transport
from qq.forges.base import Forge

IMPLEMENTER = "implementer"


def preflight(repo: Repository, options: Options) -> None:
    """Makes the refusals that would otherwise come after a Task or branch was made."""
    settings = config.operator_config()
    template = config.gate(repo).conventions.template
    if template and repo.git.file(repo.default_tip(), template) is None:
        raise QQError(
            f"qq.yaml names the template '{template}', which {repo.default_branch} lacks."
        )
    implementer = roles.load(IMPLEMENTER, settings)
    reviewers = [roles.load(name, settings) for name in settings.delivery.reviewers]
    if not implementer.writes or any(role.writes for role in reviewers):
        raise QQError("A delivery needs an implementer that writes, and read-only reviewers.")
    admission.connect(implementer, options)
    for role in reviewers:
        admission.connect(role, replace(options, model=reviewer_model(role.name, options.model)))


def refuse_early(repo: Repository, options: Options) -> None:
    """Makes every refusal, for a command that would first make a Task, or start many."""
    preflight(repo, options)
    if forge := forges.connect(repo):
        access.prove(repo, forge)


def reviewer_model(name: str, asked: str | None) -> str | None:
    """Returns `--model` for a reviewer, unless the operator has set that one apart."""
    if not asked:
        return None
    settings = config.operator_config()
    implementer = roles.load(IMPLEMENTER, settings)
    role = roles.load(name, settings)
    panel = [roles.load(other, settings) for other in settings.delivery.reviewers]
    mixed = any(other.models != implementer.models for other in panel)
    set_apart = role.agent != implementer.agent or (role.models and mixed)
    return None if set_apart else asked


def flags_of(options: Options) -> Flags:
    def tightest(kind: str) -> Any:
        caps = [getattr(budget, kind) for budget in options.budgets]
        return min((cap for cap in caps if cap is not None), default=None)

    return Flags(
        model=options.model,
        timeout=options.timeout,
        usd=tightest("usd"),
        tokens=tightest("tokens"),
        seconds=tightest("seconds"),
    )


def repeating(change: Change, options: Options) -> Options:
    """Returns the options of the command that last delivered it, but for what `options` set."""
    began = change.latest(Began)
    earlier = asdict(began.flags) if began else {}
    given = {name: value for name, value in asdict(flags_of(options)).items() if value is not None}
    flags = Flags(**earlier | given)
    budget = Budget("delivery", usd=flags.usd, tokens=flags.tokens, seconds=flags.seconds)
    return Options(model=flags.model, timeout=flags.timeout, budgets=(budget,))


@contextmanager
def begin(
    repo: Repository,
    task_id: str,
    options: Options,
    *,
    tell: Teller,
    forge: Forge | None = None,
    slot: Slot | None = None,
    stack: bool = False,
) -> Iterator[Delivery]:
    """Locks a Task's Change, starting it from its freshly fetched target if need be."""
    fetched = branch_names.to_fetch(repo, task_id)
    transport.fetch(repo, *fetched)
    preflight(repo, options)
    listed = tasks.source(repo).load()
    task = listed.get(task_id)
    if (wanted := branch_names.to_fetch(repo, task.id)) != fetched:
        transport.fetch(repo, *wanted)
    # Money stops runs only. Pushing what has been paid for, and waiting for its CI, are free.
    stop = Stop(also=[budget.check_time for budget in options.budgets])
    forge = forge or forges.connect(repo, stop, lambda text: tell(task.id, text))
    slot = slot or Slot()
    with changes.lock(repo, task.id), ExitStack() as held:
        held.callback(slot.release)
        stop.cancel_file = repo.state.change(task.id).cancel_request
        stop.cancel_file.unlink(missing_ok=True)  # left by a command that was killed
        if forge and not _has_pull_request(repo, task.id):
            access.prove(repo, forge)
        change, checkout = starting.start(repo, task, listed=listed, forge=forge, stack=stack)
        if not change.latest(Began) and (stale := forks.why_stale(repo, change.base)):
            tell(task.id, stale)
        recovery.settle_writer(repo, checkout)
        yield Delivery(
            repo=repo,
            task=task,
            change=change,
            checkout=checkout,
            forge=forge,
            settings=config.operator_config().delivery,
            options=options,
            trace=change.trace.sibling() if change.trace else options.context(),
            stop=stop,
            teller=tell,
            slot=slot,
        )


def _has_pull_request(repo: Repository, task_id: str) -> bool:
    change = changes.find(repo, task_id)
    return bool(change and change.pull_request)
