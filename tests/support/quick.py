"""The plugin behind `tests/run --quick`: only tests that run in this process, with git at most."""

import os
import subprocess

import pytest

# Each of these stands for a program, or downloads one.
SLOW_FIXTURES = {
    "browser",
    "bubblewrapped",
    "confined",
    "gitea",
    "github",
    "herdr",
    "tmux",
    "wheel",
}


def is_quick(item):
    fixtures = set(item.fixturenames)
    runs_qq_as_a_program = "world" in fixtures and "inside" not in fixtures
    return not (runs_qq_as_a_program or fixtures & SLOW_FIXTURES)


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if not is_quick(item)])
    items[:] = filter(is_quick, items)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol():
    """Skips a test as soon as it starts a program other than git, whatever its fixtures."""
    start = subprocess.Popen.__init__

    def start_only_git(self, args, *more, **options):
        program = os.path.basename(args if isinstance(args, str) else args[0])
        if options.get("shell"):
            program = "sh"
        if program != "git":
            pytest.skip(f"needs {program}")
        start(self, args, *more, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(subprocess.Popen, "__init__", start_only_git)
        return (yield)
