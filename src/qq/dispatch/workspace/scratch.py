"""Giving back the disk that a run no longer needs once it has ended."""

from contextlib import suppress
from pathlib import Path

from qq.core import files
from qq.core.layout import RunFolder, Scratch
from qq.dispatch.record import Run
from qq.dispatch.workspace import found_work


def drop(run: Run, folder: RunFolder) -> None:
    """Deletes all of a run's scratch but its sessions, and commits that are nowhere else."""
    work = Scratch(folder.work)
    kept = {work.sessions}
    if run.progress.private_repos or any(map(_holds_more_than_was_imported, work.every_git())):
        kept.add(work.git_root)
    with suppress(OSError):  # reap takes what is left, with the run
        for path in set(work.root.glob("*")) - kept:
            if path.is_dir():
                files.remove_tree(path)
        found_work.drop_needless_copies(Path(run.asked.worktree), folder.found)


def _holds_more_than_was_imported(private: Path) -> bool:
    """Whether its import failed, which leaves the pack, or a delegate cloned a submodule in it."""
    return private.suffix == ".pack" or (private / "modules").exists()
