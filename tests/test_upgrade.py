"""The released qq writes state, and today's qq opens it through its commands.

Writing it is the slow part, so a class's world holds several states, and its tests share it.
"""

import json
import re
import shlex
from contextlib import contextmanager
from pathlib import Path

import pytest

from qq.models import scripted
from qq.models.scripted import bash, envelope
from support import released as released_qq
from support.backlog import write_task
from support.reap import branches, finished_branch, finished_tree
from support.studio import start_studio
from support.world import KEY, World, commit, frozen, kill, sleeper, survivors, wait_for

RUN_KEYS = [
    "outcome",
    "reason",
    "run_id",
    "trace_id",
    "branch",
    "worktree",
    "envelope",
    "base",
    "head",
    "commits",
    "files_changed",
    "uncommitted",
    "gate",
    "checks",
    "warnings",
    "denials",
    "usage",
]
# `reason` and `next` are there too, and are sentences that qq is free to reword.
CHANGE_KEYS = [
    "outcome",
    "task",
    "title",
    "stage",
    "branch",
    "worktree",
    "commit",
    "gate",
    "pull_request",
    "ci",
    "attempts",
    "runs",
    "usage",
    "trace_id",
]
CHECK = "test ! -f broken.txt"
HANG = sleeper()
FINDING = {"severity": "blocking", "title": "Off by one", "file": "finding.txt", "line": 1}
ASK = envelope("I need a decision.", "blocked", openQuestions=["Metric or imperial?"])
REPAIR = bash("git mv broken.txt repaired.txt && git commit -qm Repair")
# What the implementer does, by the word in its order. For any other word it commits a file.
PLAYS = {
    "question": [ASK, commit("question.txt"), envelope("Used metric.")],
    "red": [commit("broken.txt"), envelope("Tried."), REPAIR, envelope("Repaired it.")],
    "stubborn": [commit("broken.txt"), envelope("Nothing is wrong.")],
    "finding": [commit("finding.txt"), envelope(), commit("finding.txt", "fixed"), envelope("Ok.")],
    "comment": [commit("comment.txt"), envelope(), commit("comment.txt", "fixed"), envelope("Ok.")],
    "killed": [commit("killed.txt"), bash(HANG), envelope("Finished after all.")],
    "repairing": [commit("broken.txt"), envelope(), bash(HANG), REPAIR, envelope("Repaired it.")],
}


def word_of(request):
    return re.search(r"Case (\w+)", request.texts("user")[0])[1]


def is_review(request):
    return "edit" not in {tool["function"]["name"] for tool in request.body["tools"]}


def play(request):
    word = word_of(request)
    if not is_review(request):
        steps = PLAYS.get(word, [commit(f"{word}.txt"), envelope(f"Added {word}.txt.")])
        return scripted.conversation(*steps)(request)
    if word == "finding" and "+fixed" not in request.texts("user")[0]:
        return envelope("Not yet.", findings=[FINDING])
    if word == "reviewing" and not request.texts("assistant"):
        return bash(HANG)
    return envelope("It does what the Task asks.")


def session(world, word):
    """Returns all that the implementer has been told, as its latest request has it."""
    own = [r for r in world.model.requests if word_of(r) == word and not is_review(r)]
    return own[-1].texts("user")


@contextmanager
def no_model_work(world):
    before = len(world.model.requests)
    yield
    assert [request.last for request in world.model.requests[before:]] == []


def like(new, old):
    """Returns `new` less the keys, at any depth, that `old` lacks: adding one breaks nobody."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: like(new[key], old[key]) for key in old if key in new}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(like, new, old))
    return new


def assert_kept(new, old, keys):
    documented = {key: old[key] for key in keys}
    assert like(new, documented) == documented


def result(world, *args, **options):
    return world.qq(*args, "--json", **options).result


def kill_mid_turn(world, *args, **options):
    process = world.start(*args, **options)
    wait_for(lambda: survivors(HANG) or process.poll() is not None, 240)
    assert process.poll() is None, process.communicate()
    kill(process)


def assert_pages_render(world, texts_by_path):
    """Each path is under the repository's address."""
    process, client = start_studio(world)
    with client:
        assert client.get("/").status_code == 200
        repo = re.search(r'/([^/"]+)/runs/\d', client.get("/runs").text)[1]
        for path, text in texts_by_path.items():
            page = client.get(f"/{repo}/{path}")
            assert page.status_code == 200 and text in page.text, (path, page.text)
    process.terminate()
    world.finish(process)


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """Options that make one of a world's commands run the released qq."""
    return {"prefix": released_qq.command_prefix(tmp_path_factory.mktemp("released"))}


@pytest.fixture(scope="class")
def world(tmp_path_factory, installed_pins):
    with scripted.ScriptedModel(play) as model:
        made = World(tmp_path_factory.mktemp("upgrade").resolve(), model)
        made.gate(checks=[CHECK])
        yield made
        made.close()


def write_tasks(world, *words):
    """Commits a Task for each word, and returns their ids by word."""
    ids = {}
    for number, word in enumerate(words, 1):
        ids[word] = f"T-{number}"
        file = write_task(
            world, ids[word], f"Case {word}", criteria=["It works"], description="Please."
        )
        # The released qq did not read this, and it must not count as an edit.
        file.write_text(file.read_text().replace("labels:", "references: [README.md]\nlabels:"))
    world.commit({})
    return ids


def changes(world, ids, **options):
    """Returns each Change's status by its word."""
    return {word: status_of(world, id, **options) for word, id in ids.items()}


def status_of(world, task, **options):
    return result(world, "change", "status", task, **options)


@pytest.mark.xdist_group("upgrade-runs")
class TestRuns:
    @pytest.fixture(scope="class")
    @staticmethod
    def old(world, released):
        """What the released qq said of each run, and of the spans."""
        said = {}
        for word in ("plain", "stubborn", "question"):
            said[word] = result(world, "dispatch", "implementer", f"Case {word}", **released)
        outcomes = [run["outcome"] for run in said.values()]
        assert outcomes == ["succeeded", "exhausted", "blocked"], said
        said["trace"] = result(world, "observe", "show", said["plain"]["trace_id"], **released)
        return said

    @pytest.mark.parametrize("word", ["plain", "stubborn", "question"])
    def test_a_run_keeps_every_documented_key(self, world, old, word):
        assert_kept(result(world, "runs", "show", old[word]["run_id"]), old[word], RUN_KEYS)

    def test_the_page_shows_each_run_and_its_trace(self, world, old):
        pages = {
            f"runs/{old['plain']['run_id']}": "Added plain.txt.",
            f"runs/{old['stubborn']['run_id']}": CHECK,
            f"runs/{old['question']['run_id']}": "Metric or imperial?",
            f"traces/{old['plain']['trace_id']}": "bash",
        }
        assert_pages_render(world, pages)

    def test_spans_read_the_same(self, world, old, released):
        trace = result(world, "observe", "show", old["plain"]["trace_id"])
        assert_kept(trace, old["trace"], old["trace"])
        summary = result(world, "observe", "summarize", **released)
        assert summary["spans"] and not summary["skipped"]
        assert_kept(result(world, "observe", "summarize"), summary, summary)

    def test_a_blocked_run_goes_on_in_its_session(self, world, old):
        resumed = result(world, "runs", "resume", old["question"]["run_id"], "Metric, please.")
        assert (resumed["outcome"], resumed["files_changed"]) == ("succeeded", ["question.txt"])
        assert "Metric, please." in session(world, "question")[1]

    def test_an_exhausted_run_is_told_its_problems_again(self, world, old, monkeypatch):
        told = len(session(world, "stubborn"))
        monkeypatch.setitem(PLAYS, "stubborn", [repair_if_broken])
        resumed = result(world, "runs", "resume", old["stubborn"]["run_id"])
        assert (resumed["outcome"], resumed["files_changed"]) == ("succeeded", ["repaired.txt"])
        assert CHECK in session(world, "stubborn")[told]


def repair_if_broken(request):
    return REPAIR if CHECK in request.last else envelope("Repaired it.")


def test_a_run_killed_mid_turn_has_its_commits_imported_and_goes_on(world, released):
    kill_mid_turn(world, "dispatch", "implementer", "Case killed", **released)
    assert not world.git("log", "--all", "--format=%h", "--", "killed.txt")
    (sessions,) = world.state.glob("repos/*/runs/*/work/sessions")
    printed = world.write(sessions / "printed.log", f"key: {KEY}\n")  # its agent held the real one
    run = result(world, "runs", "show")
    assert printed.read_text() == f"key: {'*' * len(KEY)}\n"
    assert run["outcome"] == "failed" and "killed" in run["reason"]
    assert world.git("show", f"{run['branch']}:killed.txt") == "done"
    assert result(world, "runs", "resume", run["run_id"])["outcome"] == "succeeded"
    assert len(session(world, "killed")) == 2


def test_a_reap_report_is_applied_and_trash_is_restored(world, released):
    tree = finished_tree(world, "trashed")
    report = result(world, "reap", "scan", **released)["report"]
    assert result(world, "reap", "apply", report, **released)["outcome"] == "succeeded"
    assert not tree.exists() and branches(world) == {"main"}
    finished_branch(world, "nominated")
    finished_branch(world, "vetoed")
    report = Path(result(world, "reap", "scan", **released)["report"])
    report.write_text(re.sub(r"(?m)^.*vetoed.*\n", "", report.read_text()))

    assert result(world, "reap", "undo")["outcome"] == "succeeded"
    assert (tree / ".env").read_text() == "SECRET=trashed"
    assert world.git("status", "--porcelain", cwd=tree) == ""
    assert result(world, "reap", "apply", report)["outcome"] == "succeeded"
    assert branches(world) == {"main", "trashed", "vetoed"}


@pytest.mark.xdist_group("upgrade-changes")
class TestChangesWithNoForge:
    SETTLED = ("landed", "retired", "abandoned", "started", "ready", "question", "red", "finding")
    KILLED = ("killed", "repairing", "reviewing")

    @pytest.fixture(scope="class")
    @staticmethod
    def old(world, released):
        """What the released qq said of each Change."""
        settled = TestChangesWithNoForge.SETTLED
        ids = write_tasks(world, *settled, *TestChangesWithNoForge.KILLED)
        world.configure(delivery={"attempts": 1})
        for word, command in (("landed", "land"), ("retired", "retire")):
            branch = result(world, "deliver", ids[word], **released)["branch"]
            world.git("merge", "-q", "--no-edit", branch)
            assert world.qq("change", command, ids[word], **released).code == 0
        for word in ("started", "abandoned"):
            assert world.qq("change", "start", ids[word], **released).code == 0
        assert world.qq("change", "retire", ids["abandoned"], "--unmerged", **released).code == 0
        [ready] = world.repo.glob("backlog/tasks/*ready.md")
        ready.write_text(ready.read_text().replace("Please.", "Not committed yet."))
        ends = {"ready": "succeeded", "question": "blocked", "red": "exhausted"}
        for word, outcome in (ends | {"finding": "exhausted"}).items():
            delivered = result(world, "deliver", ids[word], **released)
            assert delivered["outcome"] == outcome, delivered
        said = changes(world, {word: ids[word] for word in settled}, **released)
        world.configure(delivery={"attempts": 2})
        # Its status would recover a killed run, which is left for today's qq to do.
        for word in TestChangesWithNoForge.KILLED:
            kill_mid_turn(world, "deliver", ids[word], **released)
            said[word] = {"task": ids[word]}
        return said

    @pytest.mark.parametrize("word", SETTLED)
    def test_a_change_keeps_every_documented_key(self, world, old, word):
        now = status_of(world, old[word]["task"])
        expected = old[word]
        if word == "abandoned":  # it went on showing the outcome that it had before
            expected = expected | {"outcome": "canceled"}
        assert_kept(now, expected, CHANGE_KEYS)
        assert now["reason"] and bool(now["next"]) == bool(old[word]["next"])

    def test_status_and_the_page_show_each_change(self, world, old):
        status = result(world, "status")
        waiting = {entry["name"] for entry in status["waiting"]}
        assert not status["problems"] and not status["running"]
        for word in ("ready", "question", "red", "finding", *self.KILLED):
            assert old[word]["task"] in waiting
        texts = {word: f"Case {word}" for word in old}
        texts |= {"question": "Metric or imperial?", "red": CHECK, "finding": "Off by one"}
        assert_pages_render(world, {f"changes/{old[word]['task']}": texts[word] for word in old})

    def test_a_ready_change_is_delivered_again_with_no_model_work(self, world, old):
        with no_model_work(world):
            again = result(world, "deliver", old["ready"]["task"])
        assert_kept(again, old["ready"], ["outcome", "stage", "commit", "gate", "runs"])

    def test_a_ready_change_is_no_longer_ready_under_a_new_gate(self, world, old):
        before = world.git("rev-parse", "HEAD")
        world.write("qq.yaml", json.dumps({"checks": [CHECK, "test -f README.md"]}))
        world.git("commit", "-qm", "Add a check", "qq.yaml")
        try:
            now = status_of(world, old["ready"]["task"])
        finally:
            world.git("reset", "-q", "--keep", before)
        assert (now["outcome"], now["gate"]) == ("paused", "unchecked")

    def test_a_landed_change_stays_merged(self, world, old):
        with no_model_work(world):
            assert result(world, "deliver", old["landed"]["task"])["outcome"] == "succeeded"

    def test_an_abandoned_change_comes_back_from_the_trash(self, world, old):
        assert result(world, "reap", "undo")["outcome"] == "succeeded"
        back = status_of(world, old["abandoned"]["task"])
        assert (back["outcome"], back["stage"]) == ("paused", "started")
        assert Path(back["worktree"]).is_dir()

    def test_a_started_change_is_delivered_on_its_branch(self, world, old):
        done = result(world, "deliver", old["started"]["task"])
        assert (done["outcome"], done["branch"]) == ("succeeded", old["started"]["branch"])

    def test_a_question_still_waits_for_its_answer(self, world, old):
        with no_model_work(world):
            blocked = result(world, "deliver", old["question"]["task"])
        assert blocked["outcome"] == "blocked" and "Metric or imperial?" in blocked["reason"]
        [run] = old["question"]["runs"]
        done = result(world, "runs", "resume", run, "Metric, please.", "--deliver")
        assert (done["outcome"], done["stage"], done["runs"][0]) == ("succeeded", "ready", run)
        assert "Metric, please." in session(world, "question")[1]

    @pytest.mark.parametrize(("word", "problem"), [("red", CHECK), ("finding", "Off by one")])
    def test_an_exhausted_change_goes_on_in_its_session(self, world, old, word, problem):
        done = result(world, "deliver", old[word]["task"])
        assert (done["outcome"], done["runs"][0]) == ("succeeded", old[word]["runs"][0]), done
        _, feedback = session(world, word)
        assert problem in feedback
        subjects = world.git("log", "--format=%s", f"main..{done['branch']}")
        assert subjects.count("Close ") == 1

    @pytest.mark.parametrize(
        ("word", "file", "prompts"),
        [
            ("killed", "killed.txt", 2),
            ("repairing", "repaired.txt", 3),
            ("reviewing", "reviewing.txt", 1),
        ],
    )
    def test_a_killed_delivery_goes_on_in_its_sessions(self, world, old, word, file, prompts):
        killed = status_of(world, old[word]["task"])
        assert killed["outcome"] == "failed" and "killed" in killed["reason"]
        done = result(world, "deliver", old[word]["task"])
        assert (done["outcome"], done["attempts"]) == ("succeeded", killed["attempts"]), done
        assert len(done["runs"]) == 2 and set(killed["runs"]) <= set(done["runs"])
        assert world.git("show", f"{done['branch']}:{file}") == "done"
        assert len(session(world, word)) == prompts

    def test_the_merge_command_that_was_printed_still_lands(self, world, old):
        """This moves main, so it comes last."""
        task = old["ready"]["task"]
        *by_hand, land = map(shlex.split, old["ready"]["next"].split(" && "))
        assert [command[1] for command in by_hand] == ["stash", "merge"]
        for command in by_hand:
            world.git(*command[1:])
        assert result(world, *land[1:])["stage"] == "landed"
        assert world.git("status", "--porcelain") == world.git("stash", "list") == ""
        assert result(world, "task", "show", task)["done"]
        for id in (task, old["landed"]["task"]):
            assert result(world, "change", "retire", id)["stage"] == "retired"


def deliver_with_ci(hosted, task, state, **options):
    """Delivers, giving the pushed commit a CI status of `state`, and returns the result."""
    world = hosted.world
    process = world.start("deliver", task, "--json", **options)
    reported = set()
    for text in process.stdout:
        line = json.loads(text)
        if line.get("text") == "waiting for CI":
            with frozen(process):
                head = world.git("ls-remote", "origin", f"refs/heads/qq/{task.lower()}-*").split()[
                    0
                ]
                if head not in reported:
                    hosted.set_status(head, state, description="2 != 3")
            reported.add(head)
    process.wait()
    return line


@pytest.mark.xdist_group("upgrade-pull-requests")
class TestChangesOnGitea:
    @pytest.fixture(scope="class")
    @staticmethod
    def ids(world):
        return write_tasks(world, "green", "job", "comment")

    @pytest.fixture(scope="class")
    @staticmethod
    def hosted(world, ids, gitea):
        return gitea.host(world)

    @pytest.fixture(scope="class")
    @staticmethod
    def old(world, ids, hosted, released):
        """What the released qq said of each Change."""
        world.configure(delivery={"ci_grace": "6s"})
        deliver_with_ci(hosted, ids["green"], "success", **released)
        deliver_with_ci(hosted, ids["job"], "failure", **released)
        pull = deliver_with_ci(hosted, ids["comment"], "success", **released)["pull_request"]
        hosted.comment(pull["number"], "Please say fixed.", "comment.txt", 1)
        world.configure(delivery={"ci_grace": "0.3s"})
        world.qq("deliver", ids["comment"], **released)  # CI never starts on the fix
        world.configure(delivery={"ci_grace": "6s"})
        said = changes(world, ids, **released)
        assert [c["outcome"] for c in said.values()] == ["succeeded", "blocked", "blocked"], said
        assert len(session(world, "job")) == len(session(world, "comment")) == 2
        return said

    @pytest.mark.parametrize("word", ["green", "job", "comment"])
    def test_a_change_keeps_every_documented_key(self, world, ids, old, word):
        assert_kept(status_of(world, ids[word]), old[word], CHANGE_KEYS)

    def test_the_page_shows_each_pull_request(self, world, old):
        pages = {f"changes/{c['task']}": c["pull_request"]["url"] for c in old.values()}
        assert_pages_render(world, pages)

    def test_a_green_pull_request_is_delivered_again_with_no_model_work(self, world, old):
        with no_model_work(world):
            again = result(world, "deliver", old["green"]["task"])
        assert_kept(again, old["green"], ["outcome", "stage", "commit", "pull_request", "ci"])

    def test_a_red_job_does_not_go_back_again(self, world, hosted, old):
        with no_model_work(world):
            blocked = result(world, "deliver", old["job"]["task"])
            assert (blocked["outcome"], blocked["ci"]) == ("blocked", "red"), blocked
            hosted.set_status(old["job"]["commit"], "success")
            done = result(world, "deliver", old["job"]["task"])
        assert (done["outcome"], done["commit"]) == ("succeeded", old["job"]["commit"]), done

    def test_a_handled_comment_does_not_go_back_again(self, world, hosted, old):
        hosted.set_status(old["comment"]["commit"], "success")
        with no_model_work(world):
            done = result(world, "deliver", old["comment"]["task"])
        assert (done["outcome"], done["commit"]) == ("succeeded", old["comment"]["commit"]), done

    def test_a_squashed_pull_request_is_landed_and_retired(self, world, hosted, old):
        """This moves main, so it comes last."""
        hosted.merge(old["green"]["pull_request"]["number"], "squash")
        assert result(world, "change", "land", old["green"]["task"])["stage"] == "landed"
        assert (world.repo / "green.txt").exists()
        assert result(world, "change", "retire", old["green"]["task"])["stage"] == "retired"
