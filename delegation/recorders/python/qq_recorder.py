"""Reports each test that pytest or unittest runs, as a JSON line. It runs in a project's Python."""

import importlib.machinery
import os
import sys


class Report:
    def __init__(self, folder):
        name = f"{os.getpid()}-{os.urandom(4).hex()}.jsonl"
        self.file = os.open(os.path.join(folder, name), os.O_WRONLY | os.O_CREAT, 0o600)
        # Bound now, since tests patch these.
        self.write = os.write
        self.quote = importlib.import_module("json.encoder").encode_basestring_ascii

    def add(self, file, name, status):
        """An empty `name` stands for the whole file."""
        line = "[" + ",".join(map(self.quote, (file, name, status))) + "]\n"
        self.write(self.file, line.encode())


def claim():
    """Returns a report for the outermost session. One that a test starts is that test's own."""
    folder = os.environ.pop("QQ_TEST_REPORTS", None)
    if not folder or not os.access(folder, os.W_OK):
        return None
    search = os.environ.pop("PYTHONPATH", "").split(os.pathsep)
    own = os.pathsep.join(entry for entry in search if entry != os.path.dirname(__file__))
    if own:
        os.environ["PYTHONPATH"] = own
    return Report(folder)


class PytestPlugin:
    def __init__(self, report, root):
        self.report = report
        self.root = root

    def pytest_collectreport(self, report):
        if report.failed:
            self.report.add(os.path.join(self.root, report.nodeid.split("::")[0]), "", "failed")

    def pytest_runtest_logreport(self, report):
        if report.when == "call" or not report.passed:
            file, _, name = report.nodeid.partition("::")
            self.report.add(os.path.join(self.root, file), name, report.outcome)


def pytest_configure(config):
    folder = os.environ.get("QQ_TEST_REPORTS")
    report = claim()
    if not report:
        return
    config.add_cleanup(lambda: os.environ.update(QQ_TEST_REPORTS=folder))
    # One failure must not hide how the other tests fare.
    config.option.continue_on_collection_errors = True
    config.option.maxfail = 0
    config.pluginmanager.register(PytestPlugin(report, str(config.rootdir)))


def patch_pytest(module):
    module.default_plugins += (__name__,)


def locate(test):
    """Returns the file and the name of a unittest case."""
    kind = type(test)
    if kind.__name__ == "_FailedTest":
        path = test._testMethodName.replace(".", os.sep) + ".py"
        candidates = [os.path.abspath(os.path.join(folder, path)) for folder in sys.path]
        return next(filter(os.path.exists, candidates), path), ""
    if kind.__name__ == "_ErrorHolder":  # "setUpClass (module.Class)" or "setUpModule (module)"
        owner = test.id().partition("(")[2].rstrip(")")
        return file_of(owner) or file_of(owner.rpartition(".")[0]), ""
    if kind.__module__ in ("doctest", "unittest.loader"):
        return "", test.id()
    return file_of(kind.__module__), f"{kind.__name__}::{test._testMethodName}"


def file_of(module):
    file = getattr(sys.modules.get(module), "__file__", None)
    return os.path.abspath(file) if file else ""


def patch_unittest(module):
    run = module.TextTestRunner.run
    make_result = module.TextTestRunner._makeResult

    def recorded_run(runner, tests):
        folder = os.environ.get("QQ_TEST_REPORTS")
        report = claim()
        if not report:
            return run(runner, tests)
        runner.failfast = False
        runner._makeResult = lambda: watched(make_result(runner), report)
        try:
            return run(runner, tests)
        finally:
            os.environ["QQ_TEST_REPORTS"] = folder

    module.TextTestRunner.run = recorded_run


def watched(result, report):
    def watch(method, status):
        original = getattr(result, method)

        def recorded(test, *details):
            subtest_passed = method == "addSubTest" and details[1] is None
            if not subtest_passed:
                report.add(*locate(getattr(test, "test_case", test)), status)
            return original(test, *details)

        setattr(result, method, recorded)

    watch("addSuccess", "passed")
    for method in ("addFailure", "addError", "addSubTest", "addUnexpectedSuccess"):
        watch(method, "failed")
    for method in ("addSkip", "addExpectedFailure"):
        watch(method, "skipped")
    return result


class PatchOnImport:
    """Patches a runner once it is imported, so that other programs load nothing more."""

    patches = {"_pytest.config": patch_pytest, "unittest.runner": patch_unittest}

    def find_spec(self, name, path=None, target=None):
        if name not in self.patches:
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        if spec:
            load = spec.loader.exec_module

            def load_and_patch(module):
                load(module)
                self.patches[name](module)

            spec.loader.exec_module = load_and_patch
        return spec


def install():
    sys.meta_path.insert(0, PatchOnImport())
