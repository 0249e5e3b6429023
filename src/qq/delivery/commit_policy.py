"""Holding the implementer's commits to the repository's conventions.

A subject is its to mend. A sign-off and a signature are the operator's, so qq adds them out here.
"""

import os
import re

from qq.core import conventions
from qq.core.config import Conventions
from qq.core.git import Git
from qq.core.text import listing, one_line
from qq.dispatch.admission import Job
from qq.dispatch.problems import Problem
from qq.dispatch.workspace import measuring

_SUBJECTS = (
    "Give each commit a Conventional Commits subject, such as `fix(cart): keep the total`. "
    f"The types are {', '.join(conventions.TYPES)}."
)
_AUTHOR = re.compile(rb"^author (.*?) ?<(.*)> (\d+ [+-]\d+)$", re.MULTILINE)
_AUTHOR_VARIABLES = ("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE")


def briefing(wanted: Conventions) -> str:
    """Returns what the implementer's order ends with."""
    rules = [""]
    if wanted.conventional_commits:
        rules.append(_SUBJECTS)
    if wanted.sign_off or wanted.signed:
        rules.append("qq signs your commits after each turn, which changes their ids.")
    return "\n\n".join(rules)


def apply(job: Job) -> list[Problem]:
    """Returns the subjects that break the conventions; if none does, signs the new commits."""
    wanted = job.gate.conventions
    if not (wanted.conventional_commits or wanted.sign_off or wanted.signed):
        return []
    parents = _rewritable(job)
    own = [commit for commit in job.run.measured.commits if commit.id in parents]
    subjects = [commit.subject for commit in own if len(parents[commit.id]) == 1]
    wrong = [one_line(subject) for subject in subjects if not conventions.kind_of(subject)]
    if wanted.conventional_commits and wrong:
        headline = f"Not Conventional Commits: {listing(wrong, 3)}."
        return [Problem("bad_commits", headline, f"Reword them. {_SUBJECTS}")]
    if wanted.sign_off or wanted.signed:
        _sign(job, parents, {commit.id for commit in own})
    return []


def _rewritable(job: Job) -> dict[str, list[str]]:
    """Returns the parents of each commit that nobody else has seen or built on, oldest first."""
    run = job.run
    shared = [run.asked.base, job.context.repo.fork_point(run.measured.head, run.asked.branch)]
    shared += filter(None, [run.progress.protected_commit])
    walk = ("rev-list", "--reverse", "--topo-order", "--parents", run.measured.head)
    found = {}
    for line in job.checkout.text(*walk, "--not", "--remotes", *shared, "--").splitlines():
        commit, *parents = line.split()
        found[commit] = parents
    return found


def _sign(job: Job, parents: dict[str, list[str]], own: set[str]) -> None:
    """Remakes the commits with the same trees, so the work tree is not touched."""
    repo = job.context.repo
    wanted = job.gate.conventions
    remade: dict[str, str] = {}
    for commit, old_parents in parents.items():
        if commit not in own and remade.keys().isdisjoint(old_parents):
            continue
        headers, _, message = repo.git.run("cat-file", "commit", commit).stdout.partition(b"\n\n")
        if wanted.sign_off:
            message = conventions.signed_off(repo, job.checkout, message)
        arguments = [f"{commit}^{{tree}}"]
        for parent in old_parents:
            arguments += ["-p", remade.get(parent, parent)]
        remade[commit] = conventions.commit_tree(
            repo, job.checkout, *arguments, message=message, env=_author(headers)
        )
    head = job.run.measured.head
    if head not in remade:
        return
    job.checkout.run("update-ref", "-m", "qq: sign", "HEAD", remade[head], head)
    measuring.record_external_commits(job.checkout, job.run)
    measuring.measure(job.context, job.checkout, job.run)
    if wanted.signed and not _is_signed(repo.git, remade[head]):
        job.journal.step("the commits are not signed: your key does not work unattended")


def _author(headers: bytes) -> dict[str, str]:
    found = _AUTHOR.search(headers)
    if not found:
        return {}
    return dict(zip(_AUTHOR_VARIABLES, map(os.fsdecode, found.groups()), strict=True))


def _is_signed(git: Git, commit: str) -> bool:
    headers = git.run("cat-file", "commit", commit).stdout.partition(b"\n\n")[0]
    return b"\ngpgsig" in headers
