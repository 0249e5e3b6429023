import pytest

from qq.core.errors import QQError
from qq.core.git import Git, repository
from support.killed_git import killed_at

QUESTIONS = {
    "rev-parse": lambda git: git.resolve("HEAD"),
    "symbolic-ref": lambda git: git.branch(),
    "merge-base": lambda git: git.is_ancestor("HEAD", "main"),
    "merge-tree": lambda git: git.run("merge-tree", "--write-tree", "HEAD", "main", check=False),
}


@pytest.mark.parametrize("command", QUESTIONS)
def test_a_killed_git_has_not_said_no(inside, monkeypatch, command):
    killed_at(inside, command)
    monkeypatch.setenv("PATH", inside.env["PATH"])
    with pytest.raises(ChildProcessError, match=f"git {command} was killed by signal 9"):
        QUESTIONS[command](Git(inside.repo / ".git"))


@pytest.mark.parametrize(
    ("left", "command"),
    [
        ("index.lock", "read-tree HEAD"),
        ("refs/heads/old.lock", "update-ref -d refs/heads/old"),
        ("packed-refs.lock", "update-ref -d refs/heads/old"),
        ("packed-refs.new", "update-ref -d refs/heads/old"),
        ("config.lock", "config a.b c"),
    ],
)
def test_a_lock_is_named_with_the_remedy_and_never_removed(inside, left, command):
    inside.git("branch", "old")
    inside.git("pack-refs", "--all")
    git, lock = Git(inside.repo / ".git", inside.repo), inside.write(f".git/{left}", "")
    with pytest.raises(QQError, match=f"locked out by {lock}. If no git .* delete that file"):
        git.run(*command.split())
    lock.unlink()
    git.run(*command.split())


def test_a_root_commits_files_are_listed_whatever_the_operators_settings(inside):
    inside.git("config", "log.showRoot", "false")
    assert repository.locate()[1].text("log", "--format=", "--name-only") == "README.md"


def test_a_branch_and_a_commit_that_was_absent_are_asked_about_afresh(inside):
    git = repository.locate()[0].git
    first = inside.commit({"a.txt": "one"})
    other = inside.root / "other"
    inside.git("clone", "-q", inside.repo, other)
    inside.write(other / "a.txt", "two")
    inside.git("commit", "-qam", "Two", cwd=other)
    second = inside.git("rev-parse", "HEAD", cwd=other)

    def answers():
        return git.file("main", "a.txt"), git.file(second, "a.txt"), git.is_ancestor(first, second)

    assert answers() == (b"one", None, False)
    inside.git("pull", "-q", "--ff-only", other, "main")
    assert answers() == (b"two", b"two", True)
