"""Files that do more than their diff suggests: they run elsewhere, or steer checks and agents."""

from pathlib import PurePosixPath

from qq.core.config import GATE_FILE
from qq.core.git import Git
from qq.core.git.repository import Repository
from qq.core.text import listing
from qq.sandbox.ignored import hooks
from qq.verify.proof import names

FORGE_FOLDERS = (".github", ".gitea", ".forgejo")
_WORKFLOWS = (
    *(f"{folder}/workflows/" for folder in FORGE_FOLDERS),
    *(f"{folder}/actions/" for folder in FORGE_FOLDERS),
    ".circleci/",
    ".buildkite/",
    ".woodpecker",
    ".drone.",
    ".gitlab-ci.yml",
    ".travis.yml",
    "jenkinsfile",
    "azure-pipelines.yml",
    "bitbucket-pipelines.yml",
)
_HOOK_MANAGERS = (
    ".husky",
    ".githooks",
    ".git-hooks",
    ".pre-commit-config.",
    ".lefthook",
    "lefthook.",
    "lefthook-local.",
    ".lintstagedrc",
    "lint-staged.config.",
    ".simple-git-hooks.",
    ".overcommit.",
)
_HOOKS = (
    "commit-msg",
    "post-checkout",
    "post-commit",
    "post-merge",
    "post-rewrite",
    "pre-commit",
    "pre-merge-commit",
    "pre-push",
    "pre-rebase",
    "prepare-commit-msg",
)
_GUIDANCE = ("AGENTS.md", "CLAUDE.md", "REVIEW.md")


def is_workflow(path: str) -> bool:
    # A symlink or submodule in a folder's place counts too.
    return path.lower() in FORGE_FOLDERS or f"{path.lower()}/".startswith(_WORKFLOWS)


def is_hook(path: str, hooks_path: str) -> bool:
    """Whether git or a hook manager would run a file. `hooks_path` is `core.hooksPath`."""
    file = PurePosixPath(path.lower())
    if hooks_path and file.is_relative_to(hooks_path.lower()):
        return True
    return file.name in _HOOKS or any(part.startswith(_HOOK_MANAGERS) for part in file.parts)


def edits(repo: Repository, head: str, branch: str | None = None) -> list[str]:
    """Returns a sentence for each kind of such file that the branch at `head` changes."""
    git = repo.git
    base = repo.fork_point(head, branch)
    changed = git.changed_files(base, head)
    only_deleted = ("-r", "-z", "-M", "--name-only", "--diff-filter=D")
    deleted = git.fields("diff-tree", *only_deleted, base, head, "--")
    hooks_path = _hooks_path(repo)
    found = {
        "It deletes tests": list(filter(names.is_test, deleted)),
        "It edits CI": list(filter(is_workflow, changed)),
        "It edits git hooks, which run on your machine": [
            path for path in changed if is_hook(path, hooks_path)
        ],
        "It edits the checks (the default branch's were run)": [
            path for path in changed if path == GATE_FILE
        ],
        "It edits the agents' guidance": [
            path for path in changed if PurePosixPath(path).name in _GUIDANCE
        ],
    }
    return [f"{what}: {listing(paths, 20)}." for what, paths in found.items() if paths]


def _hooks_path(repo: Repository) -> str:
    """Returns the operator's `core.hooksPath`, relative to a checkout."""
    folder = hooks.configured_folder(Git(repo.common, repo.primary))
    return str(folder or "").removeprefix(f"{repo.primary}/")
