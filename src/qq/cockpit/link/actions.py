"""The GitHub Actions workflow that delivers ready Tasks, one to a runner."""

from pathlib import Path

from qq.core import files
from qq.core.git.repository import Repository


def workflow(repo: Repository) -> tuple[Path, str]:
    """Returns where it belongs in the primary checkout, and its content."""
    content = files.read_text(Path(__file__).with_name("workflow.yml"))
    return repo.primary / ".github" / "workflows" / "qq.yml", content
