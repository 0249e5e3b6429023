"""Trying the git filters that a repository requires, before a model is paid to find them broken."""

from dataclasses import replace

from qq.core import files, process, programs
from qq.core.errors import QQError
from qq.core.git import Git, encryption
from qq.core.text import one_line
from qq.sandbox import private_git
from qq.sandbox.base import Command
from qq.sandbox.context import SandboxContext

_ROUND_TRIP = 'git cat-file --filters ":0:$1" | git hash-object --stdin --path="$1"'


def require_working(context: SandboxContext, checkout: Git) -> None:
    """Refuses if a required filter fails in the sandbox, where checks and commits need it."""
    samples = _sample_files(checkout)
    if not samples:
        return
    git_folders = context.folders.status_git
    files.remove_tree(git_folders)
    _, access = private_git.create_private_repos(checkout, git_folders)
    context = replace(context, writable=False, cache="none")
    for name, path in samples.items():
        shell = [str(programs.require("bash")), "-o", "pipefail", "-c"]
        command = Command([*shell, _ROUND_TRIP, "filter", path], context.tree, {})
        with context.start(command, access) as child:
            said = b"".join(process.lines(child, context.stop.check)).decode(errors="replace")
        if child.returncode:
            raise QQError(
                f"The git filter '{name}' fails in the sandbox, on {path}: {one_line(said, 300)} "
                "Grant what it reads with `read` in your config, or let git do without it: "
                f"`git config filter.{name}.required false`."
            )


def _sample_files(checkout: Git) -> dict[str, str]:
    """Returns one tracked file for each required filter that is in use, by the filter's name."""
    required = set()
    for key, value in checkout.config.items():
        if key.startswith("filter.") and key.endswith(".required") and value != "false":
            required.add(key.removeprefix("filter.").removesuffix(".required"))
    # Installing LFS requires it everywhere, and its objects are lent to the sandbox.
    required -= {"lfs", *filter(encryption.is_filter, required)}
    if not required:
        return {}
    filters = checkout.filters_of(checkout.fields("ls-files", "-z"))
    return {name: path for path, name in filters.items() if name in required}
