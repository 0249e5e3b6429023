"""Reading issues from the forge as Tasks. A stranger's needs a writer's approval."""

from datetime import datetime

from msgspec.structs import replace

from qq.core.errors import Outcome, QQError
from qq.core.git.repository import Repository
from qq.core.text import digest_of
from qq.forges import address, conversation
from qq.forges.conversation import Remark
from qq.forges.issues import Issue, Issues
from qq.tasks.base import Task
from qq.tasks.issues import copies, ids, page, text

LONGEST = 1_000_000  # characters of an issue and its comments; a Task's file has a like limit


class Reader:
    """One look at a repository's issues."""

    def __init__(self, repo: Repository, issues: Issues) -> None:
        self.repo = repo
        self.issues = issues
        self._fetched: dict[int, Issue | None] = {}
        self._tasks: dict[int, Task] = {}

    def get(self, number: int) -> Task:
        if number not in self._tasks:
            issue = self._issue(number)
            if not issue or (issue.pull_request and issue.state == "open"):
                raise QQError(f"There is no issue #{number} in {self.issues.forge.where.name}.")
            self._tasks[number] = self._accept(issue, [])
        return self._tasks[number]

    def labelled(self, labels: list[str], problems: list[str]) -> list[Task]:
        """Returns the open issues with `labels`. Those that lack approval go to `problems`."""
        found = []
        for issue in self.issues.labelled(labels):
            self._fetched[issue.number] = issue
            try:
                self._tasks[issue.number] = self._accept(issue, labels)
            except QQError as error:
                if error.outcome is not Outcome.BLOCKED:
                    raise
                problems.append(str(error))
            else:
                found.append(self._tasks[issue.number])
        return found

    def is_closed(self, id: str) -> bool:
        number = ids.number(id)
        issue = self._issue(number) if number else None
        return bool(issue and issue.state == "closed")

    def _issue(self, number: int) -> Issue | None:
        if number not in self._fetched:
            self._fetched[number] = self.issues.get(number)
        return self._fetched[number]

    def _accept(self, issue: Issue, labels: list[str]) -> Task:
        """Returns the issue as a Task, and keeps a copy."""
        kept = copies.load(self.repo, issue.number)
        if issue.state == "closed":  # its text no longer matters, and may be anyone's by now
            known = kept or copies.Copy(task=Task(ids.of(issue.number), "Closed"), text_digest="")
            copy = replace(known, task=replace(known.task, status="closed", done=True))
        else:
            remarks = self.issues.remarks(issue)
            digest = digest_of(issue.title, issue.body)
            unchanged = bool(kept and kept.text_digest == digest)
            approving = labels or None
            if kept and not unchanged:  # a label such as `spam` approves no edit
                approving = labels or kept.task.labels
            self._demand_approval(issue, remarks, labels=approving, unchanged=unchanged)
            _require_short(issue, remarks)
            copy = copies.Copy(task=self._as_task(issue, remarks), text_digest=digest)
        if copy != kept:
            copies.save(self.repo, issue.number, copy)
        return copy.task

    def _demand_approval(
        self, issue: Issue, remarks: list[Remark], *, labels: list[str] | None, unchanged: bool
    ) -> None:
        """Refuses a stranger's issue that no writer has approved.

        A writer approves by commenting `/qq`, or by setting one of `labels`, or any if None.
        """
        trusts = self.issues.forge.trusts
        if issue.user and trusts(issue.user.login):
            return
        times = []
        for remark in remarks:
            if conversation.command(remark.body) is not None:
                times.append(datetime.fromisoformat(remark.created_at))
        wanted = set(map(str.casefold, labels or []))
        for labelling in self.issues.labellings(issue.number):
            if (labels is None or labelling.label.casefold() in wanted) and trusts(labelling.by):
                times.append(labelling.at)
        if not times:
            why = "is by someone without write access"
        elif not unchanged and self.issues.strangers_edited_since(issue, max(times)):
            why = "may have been edited since a writer approved it"
        else:
            return
        remedy = "Read it, and comment `/qq` there to approve it."
        raise QQError(f"{issue.html_url} {why}. {remedy}", Outcome.BLOCKED)

    def _as_task(self, issue: Issue, remarks: list[Remark]) -> Task:
        stated = text.parse(issue.body or "")
        # Of another repository's issues, qq knows the state only where the forge links the two.
        needed = list(filter(ids.number, map(self._id_of, stated.references)))
        for other in self.issues.prerequisites(issue):
            id = self._id_of(other.html_url)
            if ids.number(id):
                self._fetched[other.number] = other
            if ids.number(id) or other.state == "open":
                needed.append(id)
        own_id = ids.of(issue.number)
        return Task(
            id=own_id,
            title=issue.title,
            status="open",
            dependencies=[id for id in dict.fromkeys(needed) if id != own_id],
            description=stated.description,
            criteria=stated.criteria,
            labels=[label.name for label in issue.labels],
            assignees=[user.login for user in issue.assignees or []],
            milestone=issue.milestone.title if issue.milestone else "",
            comments=_discussion(remarks),
            awaits_answer=bool(remarks) and conversation.is_own(remarks[-1].body),
        )

    def _id_of(self, reference: str) -> str:
        """Returns the Task that a reference names, or the reference if it is to another place."""
        where = self.issues.forge.where
        place, _, number = reference.partition("#")
        if number and place.casefold() in ("", f"{where.owner}/{where.name}".casefold()):
            return ids.of(int(number))
        linked = address.issue(reference) or address.pull_request(reference)
        if linked and linked[0].is_same_repository(where):
            return ids.of(linked[1])
        return reference


def _require_short(issue: Issue, remarks: list[Remark]) -> None:
    length = len(issue.body or "") + sum(len(remark.body) for remark in remarks)
    if length > LONGEST:
        raise QQError(
            f"{issue.html_url} and its comments are longer than the limit of {LONGEST:,} "
            "characters. Shorten them.",
            Outcome.BLOCKED,
        )


def _discussion(remarks: list[Remark]) -> str:
    """Returns the comments as one text.

    A question of qq's counts once it has an answer, so that asking is no edit of the Task.
    """
    said = []
    unanswered = []
    for remark in remarks:
        words = page.visible(remark.body)
        if conversation.is_own(remark.body):
            unanswered.append(f"qq:\n{words}")
        elif remark.user and conversation.command(words) != "":
            said += [*unanswered, f"{remark.user.login}:\n{words}"]
            unanswered = []
    return "\n\n".join(said)
