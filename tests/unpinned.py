"""A pytest plugin (`-p unpinned`) that keeps only the tests that can run inside qq's own sandbox."""

import pytest

import agent_support
import backlog_support
import support

_PINNED = {"installed_pins", "backlog_pin"}


def _skip(*_):
    pytest.skip("it needs a pinned tool")


# A test may also ask for a pin as it runs. A plugin loads before any test imports these.
support.install_pins = agent_support.install = backlog_support.install_backlog = _skip


def pytest_collection_modifyitems(config, items):
    left_out = {item for item in items if _PINNED.intersection(item.fixturenames)}
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]
