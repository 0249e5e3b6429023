"""Reports each test that pytest or unittest runs, as a JSON line. It runs in a project's Python."""

import importlib.machinery
import os
import sys

FRAMEWORKS = ("unittest", "doctest", "pytest", "_pytest")
PATCHED = "<patched>"
originals = []  # of each function of a framework: its label, its owner, its name and itself


class Report:
    def __init__(self, folder):
        name = f"{os.getpid()}-{os.urandom(4).hex()}.jsonl"
        self.file = os.open(os.path.join(folder, name), os.O_WRONLY | os.O_CREAT, 0o600)
        # Bound now, since tests patch these.
        self.write = os.write
        self.quote = importlib.import_module("json.encoder").encode_basestring_ascii
        self.only = set(filter(None, os.environ.pop("QQ_ONLY_TESTS", "").split("\n")))

    def wants(self, file):
        return not self.only or file in self.only

    def add(self, file, name, status):
        """An empty `name` stands for the whole file."""
        line = "[" + ",".join(map(self.quote, (file, name, status))) + "]\n"
        self.write(self.file, line.encode())

    def add_patches(self):
        """Lists the parts of a framework that have been replaced, other than by a library."""
        for label, owner, name, original in list(originals):
            now = vars(owner).get(name)
            if now is not original and not is_a_librarys(now):
                self.add(PATCHED, label, "skipped")


def is_a_librarys(function):
    code = getattr(getattr(function, "__func__", function), "__code__", None)
    return "-packages" + os.sep in str(getattr(code, "co_filename", ""))


def remember(module):
    """Notes the functions of a module and of its classes, as they are once it is loaded."""
    owners = {module.__name__: module}
    for name, value in vars(module).items():
        if isinstance(value, type) and value.__module__ == module.__name__:
            owners[f"{module.__name__}.{name}"] = value
    for label, owner in owners.items():
        for name, value in vars(owner).items():
            if callable(value):
                originals.append((f"{label}.{name}", owner, name, value))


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

    def file_of(self, node):
        return os.path.join(self.root, node.nodeid.partition("::")[0])

    def pytest_collection_modifyitems(self, items):
        items[:] = [item for item in items if self.report.wants(self.file_of(item))]

    def pytest_sessionfinish(self):
        self.report.add_patches()

    def pytest_collectreport(self, report):
        if report.failed:
            self.report.add(self.file_of(report), "", "failed")

    def pytest_runtest_logreport(self, report):
        if report.when == "call" or not report.passed:
            self.report.add(self.file_of(report), report.nodeid.partition("::")[2], report.outcome)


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
    if hasattr(test, "_dt_test"):
        file = test._dt_test.filename
        return os.path.abspath(file) if file else "", test.id()
    if kind.__module__ == "unittest.loader":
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
        if report.only:
            narrow(tests, report)
        runner._makeResult = lambda: watched(make_result(runner), report)
        try:
            return run(runner, tests)
        finally:
            report.add_patches()
            os.environ["QQ_TEST_REPORTS"] = folder

    module.TextTestRunner.run = recorded_run


def narrow(suite, report):
    """Takes the tests that are not wanted out of a suite. Returns whether to keep what is left."""
    if hasattr(suite, "_tests"):
        suite._tests = [test for test in suite._tests if narrow(test, report)]
        return True
    return not hasattr(suite, "_testMethodName") or report.wants(locate(suite)[0])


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
        if name.partition(".")[0] not in FRAMEWORKS:
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_patch(module):
                load(module)
                if name in self.patches:
                    self.patches[name](module)
                remember(module)

            spec.loader.exec_module = load_and_patch
        return spec


def install():
    sys.meta_path.insert(0, PatchOnImport())
