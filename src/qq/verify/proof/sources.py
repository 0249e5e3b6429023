"""The files that hold a commit's tests."""

from functools import cache

from qq.core.git import Git, split_nul
from qq.verify.proof import crossing, matching
from qq.verify.proof.reports import Test


class Sources:
    def __init__(self, git: Git, commit: str) -> None:
        self.git = git
        self.commit = commit
        self._read = cache(lambda path: crossing.text(git, commit, path))
        self._defining = cache(self._search)

    def files(self, test: Test) -> tuple[str, ...]:
        if test.suite and self._read(test.suite) is not None:
            return (test.suite,)
        return self._defining(matching.own_name(test))

    def text(self, test: Test) -> str:
        return "\n".join(self._read(path) or "" for path in self.files(test))

    def _search(self, name: str) -> tuple[str, ...]:
        """Finds a test whose runner names no file."""
        if not name.isidentifier():
            return ()
        pattern = f"(func|fn|def|void|fun) {name}[(]"
        found = self.git.run("grep", "-lzIE", "-e", pattern, self.commit, "--", check=False)
        return tuple(path.partition(":")[2] for path in split_nul(found.stdout))
