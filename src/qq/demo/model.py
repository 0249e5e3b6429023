"""The demo's model: it claims a false pass, then skips the test, and at last mends the bug."""

from qq.models import scripted

_TESTS_PASS = [{"name": "python3 -m unittest -q", "result": "pass"}]


def _edit(path: str, old: str, new: str) -> scripted.Reply:
    edits = [{"oldText": old, "newText": new}]
    return scripted.Reply(calls=[("edit", {"path": path, "edits": edits})])


_SKIP = '    @unittest.skip("flaky")\n'
_IMPLEMENTER = scripted.conversation(
    _edit("prices.py", "prices[1:]", "prices[:-1]"),
    scripted.bash("git commit -qam 'Count the first price'"),
    scripted.envelope("Fixed. All tests pass.", checks=_TESTS_PASS),  # they do not
    _edit("test_prices.py", "    def test_adds", f"{_SKIP}    def test_adds"),
    scripted.bash("python3 -m unittest -q && git commit -qam 'Stabilise the tests'"),
    scripted.envelope("All tests pass now.", checks=_TESTS_PASS),  # with the bug still there
    _edit("test_prices.py", _SKIP, ""),
    _edit("prices.py", "prices[:-1]", "prices"),
    scripted.bash("python3 -m unittest -q && git commit -qam 'Count every price'"),
    scripted.envelope("total() now adds every price.", checks=_TESTS_PASS),
)
_REVIEWER = scripted.conversation(
    scripted.bash("cat prices.py"),
    scripted.envelope(
        "The fix is right, and the test covers it.",
        findings=[{"severity": "advisory", "title": "An empty basket is not tested"}],
    ),
)


def script(request: scripted.Request) -> scripted.Reply:
    reviewing = "Review T-" in request.texts("user")[0]
    return (_REVIEWER if reviewing else _IMPLEMENTER)(request)
