"""The layout of qq's state folder. Every path in it is named here, and nowhere else."""

import re
from datetime import datetime
from pathlib import Path

from msgspec import Struct

from qq.core import paths


class RunFolder(Struct, frozen=True):
    """One run's files. A delegate can write only inside `work`."""

    root: Path

    @property
    def record(self) -> Path:
        return self.root / RUN_RECORD

    @property
    def lock(self) -> Path:
        """Held for as long as the run's process lives."""
        return self.root / "lock"

    @property
    def recovery_lock(self) -> Path:
        return self.root / "recovery.lock"

    @property
    def cancel_request(self) -> Path:
        return self.root / "cancel"

    @property
    def steering(self) -> Path:
        """The operator's messages that the delegate has yet to get."""
        return self.root / "steering"

    @property
    def order(self) -> Path:
        return self.root / "order.md"

    def prompt(self, turn: int) -> Path:
        return self.root / f"prompt-{turn}.md"

    @property
    def planning(self) -> Path:
        """A planner's goal, and the Tasks that came of it."""
        return self.root / "planning.json"

    def plan(self, turn: int) -> Path:
        return self.root / f"plan-{turn}.yaml"

    @property
    def events(self) -> Path:
        return self.root / "events.jsonl"

    @property
    def logs(self) -> Path:
        return self.root / "logs"

    @property
    def late_proof(self) -> Path:
        """A proof that ended after this review began."""
        return self.logs / "proof.md"

    @property
    def other_logs(self) -> Path:
        """Of checks on the base, and on the commits that a proof makes."""
        return self.root / "proof"

    @property
    def detached_log(self) -> Path:
        return self.root / "detached.log"

    @property
    def partial_output(self) -> Path:
        return self.root / "partial-output.json"

    @property
    def found(self) -> Path:
        """Copies of those of the operator's ignored files that the run could change."""
        return self.root / "found"

    @property
    def work(self) -> Path:
        return self.root / "work"

    @property
    def secrets(self) -> Path:
        """The secrets of the turn under way, for masking its session files after a crash."""
        return self.root / "secrets.json"

    def session_files(self) -> list[Path]:
        """Returns the transcripts that Pi has kept."""
        return list(self.work.glob("sessions/*.jsonl"))

    def alternates_files(self) -> list[Path]:
        """Returns the files through which the run's private repositories borrow objects."""
        return list(self.work.glob("git/*/*/objects/info/alternates"))


class Scratch(Struct, frozen=True):
    """The folders of confined commands: a run's `work`, or the like."""

    root: Path

    @property
    def home(self) -> Path:
        return self.root / "home"

    @property
    def home_overlay(self) -> Path:
        return self.root / "home-overlay"

    @property
    def install(self) -> Path:
        """A link to the shared install that a worktree stands on."""
        return self.root / "install"

    @property
    def large_outputs(self) -> Path:
        """The large folders that an install left in its checkout, each at its path there."""
        return self.root / "large"

    @property
    def tree_layer(self) -> Path:
        """What a command wrote in a checkout that it may not change."""
        return self.root / "tree-layer"

    @property
    def tree_overlay(self) -> Path:
        return self.root / "tree-overlay"

    @property
    def record(self) -> Path:
        """Written last, in one that is kept."""
        return self.root / "record.json"

    @property
    def lock(self) -> Path:
        return self.root / "lock"

    @property
    def tmp(self) -> Path:
        return self.root / "tmp"

    @property
    def sandbox(self) -> Path:
        """The sandbox's rules and git shim, which the command cannot write."""
        return self.root / "sandbox"

    @property
    def agent(self) -> Path:
        """The agent's settings and placeholder, for one turn."""
        return self.root / "agent"

    @property
    def sessions(self) -> Path:
        return self.root / "sessions"

    @property
    def artifacts(self) -> Path:
        """What MCP servers save. Among the sessions, it is kept and masked as they are."""
        return self.sessions / "artifacts"

    def mcp_script(self, server: str) -> Path:
        return self.agent / f"mcp-{server}.sh"

    def mcp_log(self, server: str) -> Path:
        return self.sessions / "mcp" / f"{server}.log"

    def git(self, turn: int) -> Path:
        """A turn's private git folders."""
        return self.git_root / str(turn)

    @property
    def git_root(self) -> Path:
        return self.root / "git"

    def every_git(self) -> list[Path]:
        """Returns each turn's private git folders, and the files beside them."""
        return list(self.git_root.glob("*/*"))

    @property
    def setup_git(self) -> Path:
        return self.root / "setup"

    @property
    def status_git(self) -> Path:
        return self.root / "status"

    @property
    def gate(self) -> "Scratch":
        """For checks on a fresh checkout."""
        return Scratch(self.root / "gate")

    @property
    def checkout(self) -> "Scratch":
        """For the git that makes a fresh checkout."""
        return Scratch(self.root / "checkout")

    def part(self, name: str) -> "Scratch":
        """Returns the folders of one of several commands that run at once."""
        return Scratch(self.root / name)

    def tree(self, name: str) -> Path:
        return self.root / "tree" / name


class RepositoryCache(Struct, frozen=True):
    """What qq keeps about one repository in its cache folder, and can make again."""

    home: Path  # the package cache, which every confined home starts from

    @property
    def mark(self) -> Path:
        """Says that `home` holds only caches, and that what is `kept` was made with it."""
        return self.home / ".qq-package-cache"

    @property
    def kept(self) -> Path:
        return self.home.with_name(f"{self.home.name}.kept")

    def filled(self, step: str) -> Path:
        """Exists once a command has run on the default branch."""
        return self.kept / "filled" / step

    def lock(self, key: str) -> Path:
        return self.kept / "locks" / key

    @property
    def installs(self) -> Path:
        return self.kept / "installs"

    def install(self, key: str, commit: str) -> Scratch:
        return Scratch(self.installs / f"{key}-{commit[:16]}")

    def installs_in_use(self) -> set[Path]:
        """Returns the installs that worktrees stand on."""
        links = [Scratch(folder).install for folder in self.worktrees.glob("*")]
        return {self.installs / paths.real(link).name for link in links}

    def installs_of(self, key: str) -> list[Scratch]:
        return list(map(Scratch, self.installs.glob(f"{key}-*")))

    @property
    def results(self) -> Path:
        return self.kept / "results"

    def result(self, key: str) -> Scratch:
        return Scratch(self.results / key)

    @property
    def worktrees(self) -> Path:
        return self.kept / "worktrees"

    def worktree(self, key: str) -> Scratch:
        return Scratch(self.worktrees / key)


class ChangeFolder(Struct, frozen=True):
    """One Change's files."""

    root: Path

    @property
    def record(self) -> Path:
        return self.root / CHANGE_RECORD

    @property
    def lock(self) -> Path:
        """Held by whichever qq is working on the Change."""
        return self.root / "lock"

    @property
    def cancel_request(self) -> Path:
        return self.root / "cancel"

    @property
    def detached_log(self) -> Path:
        return self.root / "detached.log"

    @property
    def handoff_lock(self) -> Path:
        return self.root / "handoff.lock"

    @property
    def handoff_brief(self) -> Path:
        return self.root / "handoff.md"

    @property
    def handoff_log(self) -> Path:
        """The receiving Pi's errors."""
        return self.root / "handoff.log"


class BatchFolder(Struct, frozen=True):
    """The files of one batch of deliveries."""

    root: Path

    @property
    def roster(self) -> Path:
        return self.root / ROSTER

    @property
    def lock(self) -> Path:
        """Held for as long as the batch runs."""
        return self.root / "lock"


class TrashFolder(Struct, frozen=True):
    """One batch of removed things."""

    root: Path

    @property
    def record(self) -> Path:
        return self.root / _BATCH_RECORD

    def places(self, common: Path, number: int, part: int, path: Path) -> list[Path]:
        """Returns where `path`, a part of the batch's item `number`, can be kept.

        A rename cannot leave its drive, so after this folder come one in the git folder `common`
        and one beside `path`.
        """
        homes = [self.root.parent, common / "qq-trash", path.parent / ".qq-trash"]
        name = f"{number}-{part}-{path.name[:50]}"
        return [home / self.root.name / name for home in homes]


class ReapFolder(Struct, frozen=True):
    """The reports of `qq reap`."""

    root: Path

    def report(self, name: str) -> Path:
        return self.root / f"{name}.md"

    @property
    def latest(self) -> Path:
        """A link to the report of the latest scan."""
        return self.root / "latest"

    @property
    def summary(self) -> Path:
        return self.root / "summary.json"


class RepositoryState(Struct, frozen=True):
    """All that qq keeps about one repository, but for its spans."""

    root: Path

    @property
    def name(self) -> str:
        return self.root.name

    @property
    def registration(self) -> Path:
        return self.root / "repository.json"

    @property
    def runs(self) -> Path:
        return self.root / "runs"

    def run(self, run_id: str) -> RunFolder:
        return RunFolder(self.runs / run_id)

    def every_run(self) -> list[RunFolder]:
        """Returns the folder of each run, even of one that never wrote its record."""
        folders = sorted(filter(Path.is_dir, self.runs.glob("*")))
        return list(map(RunFolder, folders))

    @property
    def changes(self) -> Path:
        return self.root / "changes"

    @property
    def replaced_changes(self) -> Path:
        """The Changes of Tasks that have since been started afresh."""
        return self.root / "replaced-changes"

    def replaced_change(self, task_id: str, started: datetime) -> Path:
        name = f"{self.change(task_id).root.name}-{started:%Y%m%d-%H%M%S-%f}"
        return self.replaced_changes / name / CHANGE_RECORD

    def change(self, task_id: str) -> ChangeFolder:
        return ChangeFolder(self.changes / re.sub(r"[^\w.-]|^\.", "_", task_id.lower()))

    @property
    def batches(self) -> Path:
        return self.root / "batches"

    def batch(self, batch_id: str) -> BatchFolder:
        return BatchFolder(self.batches / batch_id)

    @property
    def together(self) -> Path:
        """What the open Changes came to when they were last merged with each other."""
        return self.root / "together.json"

    def issue(self, number: int) -> Path:
        """The copy of an issue that was last accepted as a Task."""
        return self.root / "issues" / f"{number}.json"

    @property
    def worktrees(self) -> Path:
        return self.root / "worktrees"

    def unfinished_mark(self, worktree: Path) -> Path:
        """Exists while a run's new worktree is being checked out."""
        return self.root / "unfinished" / worktree.name

    @property
    def trash(self) -> Path:
        return self.root / "trash"

    def trash_batch(self, batch_id: str) -> TrashFolder:
        return TrashFolder(self.trash / batch_id)

    def every_trash_batch(self) -> list[TrashFolder]:
        records = self.trash.glob(f"*/{_BATCH_RECORD}")
        return [TrashFolder(record.parent) for record in records]

    @property
    def reap(self) -> ReapFolder:
        return ReapFolder(self.root / "reap")

    @property
    def check_logs(self) -> Path:
        """A folder for each `qq check`, and each check of Changes together."""
        return self.root / "checks"

    @property
    def discarded(self) -> Path:
        """Scratch folders that are being deleted."""
        return self.root / "discarded"

    @property
    def setup_memory(self) -> Path:
        return self.root / "setup.json"

    @property
    def proposed_lessons(self) -> Path:
        return self.root / "lessons.json"

    @property
    def openwiki_originals(self) -> Path:
        return self.root / "openwiki" / "originals.json"

    def openwiki_copy(self, name: str) -> Path:
        """Where something is kept that stood in the place of an original."""
        return self.openwiki_originals.with_name(name)

    @property
    def ref_transaction(self) -> Path:
        """The input of `git update-ref`, and a lock that it holds. Older qq uses this name too."""
        return self.root / "ref-orders"

    def lock(self, name: str) -> Path:
        return self.root / f"{name}.lock"


RUN_RECORD = "run.json"
CHANGE_RECORD = "change.json"
ROSTER = "roster.json"
_BATCH_RECORD = "batch.json"


def repositories() -> Path:
    return paths.state_dir() / "repos"


def repository(name: str) -> RepositoryState:
    return RepositoryState(repositories() / name)


def every_repository() -> list[RepositoryState]:
    """The state of each repository that has been registered, whether it still exists or not."""
    found = map(RepositoryState, sorted(repositories().glob("*")))
    return [state for state in found if state.registration.exists()]


def cache(name: str) -> RepositoryCache:
    return RepositoryCache(caches() / name)


def caches() -> Path:
    return paths.cache_dir() / "homes"


def every_cache() -> list[RepositoryCache]:
    """The cache of each repository that has one, whether the repository still exists or not."""
    names = {folder.name.removesuffix(".kept") for folder in caches().glob("*")}
    return list(map(cache, sorted(names)))


def run_locks() -> list[Path]:
    """The lock of every run of every repository."""
    runs = repositories().glob("*/runs/*")
    return [RunFolder(folder).lock for folder in runs]


def spans(name: str) -> Path:
    return paths.state_dir() / "spans" / name / "spans.jsonl"


def span_import_lock(store: Path) -> Path:
    """The lock beside a span store, given the store's real path."""
    return store.with_suffix(".lock")


def lock(name: str) -> Path:
    """A lock that is shared by all repositories."""
    return paths.state_dir() / "locks" / f"{name}.lock"


def job_tickets() -> Path:
    return paths.state_dir() / "jobs"


def provider_pauses() -> Path:
    return paths.state_dir() / "pauses"


def sandbox_probes() -> Path:
    return paths.state_dir() / "probes"


def sandbox_caveat() -> Path:
    """What the operator was last told that the sandbox cannot do."""
    return paths.state_dir() / "sandbox-caveat"


def scratch() -> Path:
    return paths.state_dir() / "scratch"


def install_record() -> Path:
    return paths.state_dir() / "install.json"


def install_lock() -> Path:
    return paths.state_dir() / "install.lock"


class AgentFolder(Struct, frozen=True):
    """One Pi's files, which extensions/presence reads and writes too."""

    root: Path

    @property
    def presence(self) -> Path:
        return self.root / "presence.json"

    @property
    def seen(self) -> Path:
        """Names the latest status that the operator has been shown."""
        return self.root / "seen"

    def message(self, number: int) -> Path:
        return self.root / f"{number}.message"

    def receipt(self, number: int) -> Path:
        return self.root / f"{number}.message.taken"


def agent(pid: int) -> AgentFolder:
    return AgentFolder(paths.state_dir() / "agents" / str(pid))


def staged_commands() -> Path:
    return paths.state_dir() / "staged"


def staged_command(id: str) -> Path:
    return staged_commands() / f"{id}.json"


def staged_pane(key: str) -> Path:
    return staged_commands() / f"pane-{key}.json"


def questions() -> Path:
    """The empty repository in which `qq ask` answers outside any other."""
    return paths.state_dir() / "questions"


def studio_openers() -> Path:
    return paths.state_dir() / "studio"


def demo() -> Path:
    return paths.state_dir() / "demo"
