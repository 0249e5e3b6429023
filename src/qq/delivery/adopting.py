"""Taking over a pull request that qq opened on another machine, to answer what is asked on it."""

from qq.core import config
from qq.core.errors import QQError
from qq.core.git import worktrees
from qq.core.git.repository import Repository
from qq.delivery import branch_names, changes, orders, requests
from qq.delivery.change import Change
from qq.delivery.facts import Adopted, PullSeen, Pushed, TaskCarried
from qq.delivery.steps import conversation, history
from qq.forges.base import Forge
from qq.observe.spans import now
from qq.tasks.base import Task


def adopt(repo: Repository, task: Task, forge: Forge) -> Change | None:
    """Makes a Change of the Task's open pull request. None if no request there awaits a reply.

    The caller has fetched, and holds the Change's lock.
    """
    if changes.find(repo, task.id):
        raise QQError(f"{task.id} has a Change here already. Run `qq deliver {task.id}`.")
    pull = branch_names.open_pull_request(repo, task, forge)
    if not pull:
        return None
    said = forge.conversation(pull.number)
    asked = [request for request in said.requests if request.key not in said.replied]
    if not asked:
        return None
    tip = repo.remote_tip(pull.branch)
    assert tip
    if pull.base != repo.default_branch:
        raise QQError(f"{pull.url} is aimed at {pull.base}, so it stays with the qq that made it.")
    if repo.git.resolve(f"refs/heads/{pull.branch}"):
        raise QQError(f"There is a branch {pull.branch} here already. Rename or delete it.")
    change = Change(
        task=task.id,
        title=task.title,
        branch=pull.branch,
        worktree=str(worktrees.path_for(repo, pull.branch)),
        base=repo.fork_point(tip),
        started=now(),
    )
    # The operator's filters may run only on the operator's commit, so the branch starts there.
    copy = config.operator_config().repository(repo).copy
    history.switch(worktrees.create(repo, change.branch, change.base, copy), change.branch, tip)
    answered = [requests.subject(change, one) for one in said.requests if one not in asked]
    change = change.with_facts(
        TaskCarried(orders.task_digest(task)),
        Pushed(tip),
        PullSeen(pull),
        Adopted(conversation.problem_of(change, asked), tuple(answered)),
    )
    changes.save(repo, change)
    return change
