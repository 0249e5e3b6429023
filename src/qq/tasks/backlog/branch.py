"""A Task's file on its Change's branch: carried there, and closed there."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from qq.core import paths
from qq.core.errors import QQError
from qq.core.git import Git
from qq.core.git.repository import Repository
from qq.core.text import id_key, one_line
from qq.tasks.backlog import closing, copies, markdown, writing
from qq.tasks.backlog.commit import Blobs, commit_files, has_own_commit
from qq.tasks.backlog.layout import Layout, blocks, layout_of, named_id
from qq.tasks.base import Task


@dataclass
class TaskFile:
    """One Task's file, in the primary checkout and in commits."""

    repo: Repository
    task: Task

    @cached_property
    def _layout(self) -> Layout:
        return layout_of(self.repo)

    def carry(self, checkout: Git, edited: bool = False) -> str | None:
        """Commits what only the primary checkout has of the Task. Returns the commit, if any.

        Once the operator has `edited` the Task, their copy replaces even the branch's own version.
        """
        repo = self.repo
        path = self.task.path
        if self._is_outside() or not (repo.primary / path).is_file():
            return None
        head = checkout.head()
        local = copies.store(repo, path)
        on_branch = self._versions(head)
        blobs: Blobs = {}
        if on_branch.get(path) != local:
            upstream = self._versions(repo.git.merge_base(repo.default_tip(), head))
            if on_branch != upstream and not edited:
                return None  # the branch has its own version by now
            shared = self._versions(repo.git.merge_base("HEAD", head))
            if shared.get(path) == local or copies.brings(repo, head, path=path, blob=local):
                return None  # the primary checkout is only behind
            if upstream != shared:
                raise QQError(
                    f"{self.task.id} changed both in {path} and on {repo.default_branch}. "
                    "Pull, so that the two are merged, and try again."
                )
            blobs = dict.fromkeys(on_branch)  # under an earlier title, too
            blobs[path] = local
            copies.mark_carried(repo, local)
        blobs |= self._missing_config(head)
        if not blobs:
            return None
        return commit_files(repo, checkout, head=head, blobs=blobs, message=self._subject("Add"))

    def close(self, checkout: Git, summary: str) -> str | None:
        """Commits the Task as done. Returns the commit, or None if there was nothing to change."""
        if self._is_outside():
            return None
        repo = self.repo
        head = checkout.head()
        on_branch = self._versions(head)
        path = self.task.path
        if on_branch and path not in on_branch:
            path = next(iter(on_branch))
        current = b""
        if on_branch:
            current = repo.git.run("cat-file", "blob", on_branch[path]).stdout
        start = self._operators_version()
        if self._keeps_terms(current, start):
            # A delegate's own closing does not count: its status and summary are replaced.
            if self._is_summed_up(current) and has_own_commit(checkout, f"Close {self.task.id}:"):
                return None
            start = current
        if start is None:
            raise QQError(
                f"{self.task.path} is gone, so {self.task.id} cannot be closed. Restore it."
            )
        content = closing.closed(repo, start, path=path, layout=self._layout, summary=summary)
        if content == current:
            return None
        primary = repo.checkout_at(repo.primary)
        blob = primary.text("hash-object", "-w", "--stdin", f"--path={path}", stdin=content)
        message = self._subject("Close")
        return commit_files(repo, checkout, head=head, blobs={path: blob}, message=message)

    def close_in_place(self, summary: str) -> None:
        """Closes the operator's own file, if the Task could not go on its branch."""
        if not self._is_outside():
            return
        path = self.task.path
        with writing.locked(self.repo) as layout:
            content = (self.repo.primary / path).read_bytes()
            if self._is_summed_up(content):
                return
            content = closing.closed(self.repo, content, path=path, layout=layout, summary=summary)
            writing.place(self.repo.primary / path, content)

    def _is_outside(self) -> bool:
        """Whether the Task is kept out of the repository: linked, ignored, or in one of its own."""
        root = self.repo.primary
        file = root / self.task.path
        if paths.real(file) != file or (root / self._layout.folder / ".git").exists():
            return True
        query = ("check-ignore", "-q", "--", f"./{self.task.path}")
        env = {"GIT_LITERAL_PATHSPECS": "0"}  # check-ignore refuses them
        return self.repo.checkout_at(root).run(*query, env=env, check=False).returncode == 0

    def _versions(self, commit: str | None) -> dict[str, str]:
        """Returns the blob id of each of the Task's files in a commit, under whatever title."""
        key = id_key(self.task.id)
        found = {}
        for path, blob in self._layout.committed(self.repo.git, commit).items():
            if path == self.task.path or named_id(path) == key:
                found[path] = blob
        return found

    def _missing_config(self, head: str) -> Blobs:
        config = self._layout.config
        if not config or not (self.repo.primary / config).is_file():
            return {}
        if self.repo.git.resolve(f"{head}:{config}"):
            return {}
        return {config: copies.store(self.repo, config)}

    def _operators_version(self) -> bytes | None:
        """Returns the primary checkout's file or, if that is behind, the default branch's."""
        file = self.repo.primary / self.task.path
        local = None
        if file.is_file():
            local = file.read_bytes()
            if self._keeps_terms(local, local):
                return local
        return self.repo.git.file(self.repo.default_tip(), self.task.path) or local

    def _keeps_terms(self, content: bytes, operators: bytes | None) -> bool:
        """Whether a version still has the operator's id, criteria and status command."""
        with suppress(QQError):
            version = markdown.parse(content, self.task.path, self._layout)
            if version.id != self.task.id or _wording(version) != _wording(self.task):
                return False
            command = self._status_command(content)
            return command is None or command == self._status_command(operators)
        return False

    def _status_command(self, content: bytes | None) -> str | None:
        if not content:
            return None
        head, _ = markdown.split(content, self.task.path)
        return blocks(head).get("onStatusChange")

    def _is_summed_up(self, content: bytes) -> bool:
        """Whether a version is closed and has a summary."""
        version = markdown.parse(content, self.task.path, self._layout)
        return closing.is_closed(version) and bool(version.summary)

    def _subject(self, verb: str) -> str:
        return one_line(f"{verb} {self.task.id}: {self.task.title}", 72)


def _wording(task: Task) -> list[str]:
    return [box.text for box in [*task.criteria, *task.definition_of_done]]
