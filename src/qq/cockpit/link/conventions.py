"""Proposing the `conventions` of a qq.yaml, from a repository's recent commits and its files."""

import re

import msgspec
import yaml

from qq.core.config import Conventions
from qq.core.conventions import kind_of
from qq.core.git import Git, split_nul

_RECENT = 50
_FEWEST = 5
_USUAL = 0.8  # the share of commits that makes a habit a rule
_TEMPLATE = re.compile(r"((\.github|\.gitea|\.forgejo|docs)/)?pull_request_template\.md", re.I)
_COMMITLINT = re.compile(r"\.commitlintrc(\.\w+)?|commitlint\.config\.\w+")
_BOT = re.compile(r"^author .*\[bot\]", re.MULTILINE)


def propose(checkout: Git) -> str:
    """Returns the YAML for what differs from the defaults, which may be nothing."""
    paths = checkout.fields("ls-files", "-z")
    commits = _recent_commits(checkout)

    def is_usual(having: list[bool]) -> bool:
        return len(commits) >= _FEWEST and sum(having) >= _USUAL * len(commits)

    typed = is_usual([bool(kind_of(message.lstrip())) for _, message in commits])
    # A forge signs the commits that it makes, whatever the team does.
    signed = ["\ngpgsig" in head and "<noreply@github.com>" not in head for head, _ in commits]
    found = Conventions(
        conventional_commits=typed or any(map(_COMMITLINT.fullmatch, paths)),
        sign_off=is_usual(["Signed-off-by: " in message for _, message in commits]),
        signed=is_usual(signed),
        template=next(filter(_TEMPLATE.fullmatch, paths), None),
    )
    if found == Conventions():
        return ""
    return yaml.safe_dump({"conventions": msgspec.to_builtins(found)}, sort_keys=False)


def _recent_commits(checkout: Git) -> list[tuple[str, str]]:
    """Returns the headers and the message of people's latest commits."""
    query = ("rev-list", "--header", "--no-merges", f"--max-count={_RECENT}", "HEAD", "--")
    commits = []
    for raw in split_nul(checkout.run(*query, check=False).stdout):
        headers, _, message = raw.partition("\n\n")
        if not _BOT.search(headers):
            commits.append((headers, message))
    return commits
