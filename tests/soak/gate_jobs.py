"""Jobs on a gate with a shared install, a service and tests to compare."""

from qq.models.scripted import bash, envelope
from soak.jobs import DRAFT, Dispatch, Job
from support.proving import FIX, PROJECTS
from support.world import need, sleeper

# Slow enough to be struck halfway, and it ends with what a check looks for.
INSTALL = "mkdir env; seq 30000 > env/data; sleep 0.05; cp lock env/version; cp lock ~/version"
# A worktree has such an environment mounted, not copied.
LARGE_INSTALL = f"{INSTALL}; cd env; seq 1000 | xargs touch pyvenv.cfg"
IS_INSTALLED = "seq 30000 | cmp - env/data; cmp lock env/version; cmp lock ~/version"
IS_SERVED = 'test -s "$TMPDIR/qq-service-0/pid"'


def declare_gate(world, check, install=INSTALL):
    need("bwrap")
    service = {
        "run": f'echo $$ > "$TMPDIR/pid"; exec {sleeper()}',
        "ready": 'test -s "$TMPDIR/pid"',
    }
    world.commit({"lock": "1", ".gitignore": "env\n__pycache__\n"})
    checks = [f"{IS_INSTALLED}; {IS_SERVED}; {check}"]
    world.gate(install=[install], services={"db": service}, checks=checks)


class Check(Job):
    """`qq check`, whose install is the first, or replaces one for an older lock file."""

    command = ("check",)

    def __init__(self, world, chance, _stack):
        self.world = world
        declare_gate(world, "echo spoiled > env/data")
        if chance.random() < 0.3:
            assert self.again().code == 0
            world.commit({"lock": "2"})
        self.draft = world.write("README.md", DRAFT)

    def assert_kept(self):
        assert self.draft.read_text() == DRAFT and not (self.world.repo / "env").exists()

    def assert_done(self, result):
        """No check has changed an install, and none that is unfinished passes for whole."""
        assert [check["exit_code"] for check in result["checks"]] == [0]
        records = list(self.world.home.glob(".cache/qq/homes/*/installs/*/record.json"))
        assert records
        for record in records:
            [data] = record.parent.glob("tree/*/env/data")
            assert data.read_text().endswith("\n30000\n") and data.with_name("version").exists()


class Prove(Dispatch):
    """A fix, a refactoring or a skipped test. No fault may earn one a better verdict."""

    sandboxes = ("bubblewrap",)
    WORK = {
        "proven": FIX,
        "unproven": f"{FIX}; echo '# Sums prices.' >> prices.py",
        "redefined": "sed -i 's/^    def test_adds/    @unittest.skip(\"\")\\n&/' test_prices.py",
    }

    def __init__(self, world, chance, _stack):
        self.verdict = chance.choice(list(self.WORK))
        print(f"the verdict must be {self.verdict}")
        project = dict(PROJECTS["unittest"])
        if self.verdict == "unproven":
            project["prices.py"] = project["prices.py"].replace("1:", "0:")
        world.commit(project)
        declare_gate(world, "sh check.sh", chance.choice([INSTALL, LARGE_INSTALL]))
        self.base = world.git("rev-parse", "main")
        self.delegate_to_script(world, chance)
        self.variant = self.verdict

    def answer(self, request):
        """A skipped test is declared only once qq has found it."""
        if request.messages[-1][0] != "tool":
            return bash(
                f"bash -ec '{IS_INSTALLED}' || exit; "
                f"git diff --quiet {self.base} && {{ {self.WORK[self.verdict]}; }}; "
                "git commit -qam Work; git diff --quiet HEAD && echo committed"
            )
        if "committed" not in request.last.split():
            return envelope("I cannot commit.", "failed")
        is_found = any("changes what the tests demand" in text for text in request.texts("user"))
        declared = [{"test": "test_prices.py", "reason": "It is wrong."}] if is_found else []
        return envelope(changedTests=declared)

    def assert_done(self, result):
        assert (result["gate"], result["proof"]["verdict"]) == ("green", self.verdict), result
