"""A pytest plugin (`-p unpinned`) that keeps only the tests that can run inside qq's own sandbox."""

_PINNED = {"installed_pins", "backlog_pin"}


def pytest_collection_modifyitems(config, items):
    left_out = {item for item in items if _PINNED.intersection(item.fixturenames)}
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]
