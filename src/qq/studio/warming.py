"""Reading, as the server starts, what a page's first visit would otherwise wait for."""

from contextlib import suppress

from qq.core.errors import QQError
from qq.core.git import repository
from qq.dispatch import runs
from qq.search import cache
from qq.studio import charts, diffs

_LATEST_RUNS = 100


def warm_up() -> None:
    """Fills the caches that first pages need. What fails here fails again there, and says why."""
    for repo in repository.known():
        with suppress(QQError, OSError):
            for run_id in runs.ids(repo)[-_LATEST_RUNS:]:
                for path in runs.load(repo, run_id).measured.files_changed:
                    diffs.lexer_for(path)
            charts.summary(repo, 0)
            cache.consult(repo, lambda _: None)
