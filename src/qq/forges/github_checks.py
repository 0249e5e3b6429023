"""A commit's checks on GitHub: check runs, Actions workflows and statuses."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import chain
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec import Struct

from qq.core.http import Client, HttpError, if_available
from qq.forges import rest
from qq.forges.base import Check, CiRules
from qq.forges.rest import Identified

_NEEDS_APPROVAL = "It waits for approval."
_STALLED = {
    "action_required": _NEEDS_APPROVAL,
    "waiting": _NEEDS_APPROVAL,
    "cancelled": "It was cancelled.",
    "stale": "It went stale.",
}


class _Output(Struct):
    title: str | None = None
    summary: str | None = None
    text: str | None = None


class _Run(Struct, kw_only=True):
    id: int
    name: str | None = None
    status: str | None = None
    conclusion: str | None = None
    html_url: str | None = None

    def check(self, id: str, summary: str) -> Check:
        check = Check(
            name=self.name or "workflow",
            state="pending",
            id=id,
            url=self.html_url or "",
            summary=summary,
        )
        if stalled := _STALLED.get(self.conclusion or self.status or ""):
            check.state = "stalled"
            check.summary = stalled
        elif self.conclusion == "skipped":
            check.state = "skipped"
        elif self.status == "completed":
            check.state = "passed" if self.conclusion in rest.PASSING else "failed"
            check.summary = summary or f"It ended as {self.conclusion}."
        return check


class _CheckRun(_Run):
    output: _Output
    check_suite: Identified | None = None


class _WorkflowRun(_Run):
    workflow_id: int
    event: str
    path: str = ""
    check_suite_id: int | None = None
    run_attempt: int = 1


class _Workflow(Struct):
    path: str
    state: str


class _Page(Struct):
    check_runs: list[_CheckRun] = []
    workflow_runs: list[_WorkflowRun] = []
    jobs: list[_Run] = []
    statuses: list[rest.Status] = []
    workflows: list[_Workflow] = []


class _Required(Struct):
    contexts: list[str] = []
    enforcement_level: str = ""


class _Protection(Struct):
    required_status_checks: _Required | None = None


class _Branch(Struct):
    protection: _Protection | None = None


class _Rule(Struct):
    type: str
    parameters: dict[str, Any] = {}


@dataclass
class Checks:
    api: Client
    path: str  # the repository's
    _sees_check_runs: bool = True  # a fine-grained token does not

    def on(self, commit: str) -> list[Check]:
        # Workflows first: one that ends between the two requests then still reads as pending.
        workflows = self._workflow_runs(commit)
        latest = {(run.workflow_id, run.event): run for run in workflows}.values()
        jobs_by_suite = self._check_runs(commit)
        for workflow in workflows:
            if workflow not in latest:
                jobs_by_suite.pop(workflow.check_suite_id, None)
            elif not self._sees_check_runs:
                jobs_by_suite[workflow.check_suite_id] += self._jobs(workflow)
        wholes = []
        for workflow in latest:
            wholes += _reconcile(workflow, jobs_by_suite[workflow.check_suite_id])
        return [*chain.from_iterable(jobs_by_suite.values()), *wholes, *self._statuses(commit)]

    def rules(self, base: str) -> CiRules:
        if_available(lambda: self._check_runs(base))  # to learn whether the token may
        rules = CiRules(required=self._required(base))
        if not self._sees_check_runs:
            rules.unseen.append("checks by apps other than Actions")
        pages = if_available(lambda: self._pages("/actions/workflows"))
        if pages is not None:
            rules.workflow_folders.append(".github/workflows")
            for workflow in chain.from_iterable(page.workflows for page in pages):
                if workflow.state != "active":
                    rules.disabled.append(workflow.path)
        return rules

    def _required(self, base: str) -> list[str]:
        """Returns the checks that branch protection or a ruleset demands."""
        name = quote(base, safe="")
        found = []
        branch = self.api.optional(f"{self.path}/branches/{name}", _Branch)
        classic = branch and branch.protection and branch.protection.required_status_checks
        if classic and classic.enforcement_level != "off":
            found += classic.contexts
        path = f"{self.path}/rules/branches/{name}"
        for rule in if_available(lambda: list(self.api.items(path, _Rule, per_page=100))) or []:
            if rule.type == "required_status_checks":
                found += [check["context"] for check in rule.parameters.get(rule.type, [])]
        return list(dict.fromkeys(found))

    def _pages(self, path: str, **query: str) -> list[_Page]:
        return list(self.api.pages(self.path + path, _Page, per_page=100, **query))

    def _check_runs(self, ref: str) -> defaultdict[int | None, list[Check]]:
        """Returns a commit's check runs by their suite's id, which is 0 for those with none."""
        suites: defaultdict[int | None, list[Check]] = defaultdict(list)
        if not self._sees_check_runs:
            return suites
        try:
            pages = self._pages(f"/commits/{quote(ref, safe='')}/check-runs", filter="latest")
        except HttpError as error:
            if error.status != 403 or error.transient:
                raise
            self._sees_check_runs = False
            return suites
        for run in chain.from_iterable(page.check_runs for page in pages):
            output = "\n".join(filter(None, msgspec.structs.astuple(run.output)))
            suite = run.check_suite.id if run.check_suite else 0
            suites[suite].append(run.check(f"run-{run.id}", output))
        return suites

    def _jobs(self, workflow: _WorkflowRun) -> list[Check]:
        pages = self._pages(f"/actions/runs/{workflow.id}/jobs", filter="latest")
        jobs = chain.from_iterable(page.jobs for page in pages)
        return [job.check(f"run-{job.id}", "") for job in jobs]

    def _statuses(self, commit: str) -> list[Check]:
        pages = self._pages(f"/commits/{quote(commit, safe='')}/status")
        return [status.check() for status in chain.from_iterable(page.statuses for page in pages)]

    def _workflow_runs(self, commit: str) -> list[_WorkflowRun]:
        """Returns a commit's workflow runs, oldest first."""
        try:
            pages = self._pages("/actions/runs", head_sha=commit)
        except HttpError as error:
            if error.status == 404:  # a server without Actions
                return []
            raise
        runs = chain.from_iterable(page.workflow_runs for page in pages)
        return sorted(runs, key=lambda run: run.id)


def _reconcile(workflow: _WorkflowRun, jobs: list[Check]) -> list[Check]:
    """Brings `jobs` in line with their workflow. Returns it as a check, if they do not show it."""
    whole = workflow.check(f"workflow-{workflow.id}-{workflow.run_attempt}", "")
    whole.workflow = workflow.path.partition("@")[0]
    for job in jobs:
        job.workflow = whole.workflow
        # Only the workflow's end tells whether a job that failed has `continue-on-error`.
        if job.state == "failed" and whole.state == "pending":
            job.state = "pending"
        elif job.state in ("failed", "stalled") and whole.state == "passed":
            job.state = "ignored"
    # A job that waits for another has no check run yet, nor has a workflow that cannot start.
    states = {job.state for job in jobs}
    shown = whole.state in states or (jobs and whole.state == "passed")
    return [] if shown else [whole]
