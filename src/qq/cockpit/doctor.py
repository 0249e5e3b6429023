"""Checking an installation. Every problem comes with its fix."""

import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Literal

from msgspec import Struct

from qq import forges
from qq.cockpit.install import edits, plan
from qq.core import config, paths, pins, programs
from qq.core.errors import QQError
from qq.core.git import repository
from qq.core.git.repository import Repository
from qq.core.stop import Stop
from qq.core.text import count, listing
from qq.dispatch import agents, roles
from qq.forges import access
from qq.models import pi_models
from qq.observe.spans import now
from qq.sandbox import choice
from qq.verify import packages

REAP_OVERDUE_AFTER = timedelta(days=8)  # a weekly scan, and a day's grace
_OPTIONAL_TOOLS = {
    "tmux": "`qq home` and `qq handoff`, or use herdr",
    "fzf": "`qqcd PATTERN`",
    "glow": "reading Markdown",
}


class Finding(Struct):
    name: str
    state: Literal["ok", "note", "failed"]
    detail: str
    fix: str = ""


Findings = Iterable[Finding]
LastReap = Callable[[Repository], datetime | None]


def examine(last_reap: LastReap) -> list[Finding]:
    """Runs every check side by side, and returns the findings in a fixed order.

    `last_reap` comes from the caller, since upkeep is beside this layer and not below it.
    """
    repo = repository.here()
    checks: dict[str, Callable[[], Findings]] = {}
    for name in pins.ESSENTIAL:
        checks[f"pin {name}"] = partial(_pin, name)
    checks["sandbox"] = _sandbox
    checks["model"] = _models
    checks["login file"] = _login_file
    checks["mounts"] = _mounts
    checks["pi-subagents"] = partial(_subagents, repo)
    checks["tools"] = _tools
    if repo:
        checks["qq.yaml"] = partial(_gate, repo)
        checks["forge"] = partial(_forge, repo)
        checks["reap"] = partial(_reap, repo, last_reap)
    else:
        checks["repository"] = _no_repository
    with ThreadPoolExecutor() as pool:
        return list(chain.from_iterable(pool.map(_run, checks, checks.values())))


def _run(name: str, check: Callable[[], Findings]) -> list[Finding]:
    """Returns a check's findings, or the error that stopped it as one."""
    try:
        return list(check())
    except QQError as error:
        return [Finding(name, "failed", "not usable", fix=str(error))]
    except OSError as error:
        return [Finding(name, "failed", str(error), fix="put that right, and run it again")]


def _pin(name: str) -> Findings:
    verdict = pins.verify(name)
    if verdict.problems:
        yield Finding(f"pin {name}", "failed", listing(verdict.problems, 3), fix="qq pins install")
    else:
        yield Finding(f"pin {name}", "ok", verdict.version)


def _sandbox() -> Findings:
    chosen = choice.examine(config.operator_config().sandbox)
    detail = f"{chosen.sandbox.name} launched, and denied a read and a delete"
    yield Finding("sandbox", "ok", detail)
    if chosen.limits:
        fix = chosen.obstacle.remedy if chosen.obstacle else ""
        yield Finding("sandbox", "note", chosen.limits, fix=fix)


def _models() -> Findings:
    """Yields a finding for each model in use, and for each reason that roles have none."""
    if not (pins.folder("pi") / "receipt.json").exists():
        yield Finding("model", "note", "not checked without Pi", fix="qq pins install")
        return
    settings = config.operator_config()
    roles_by_model = defaultdict(list)
    roles_by_error = defaultdict(list)
    for name in roles.manifests():
        try:
            model = agents.connect(roles.load(name, settings)).model
            roles_by_model[model].append(name)
        except QQError as error:
            roles_by_error[str(error)].append(name)
    for model, names in roles_by_model.items():
        yield Finding("model", "ok", f"{model} has a credential, for {listing(names)}")
    for message, names in roles_by_error.items():
        yield Finding("model", "failed", f"none usable for {listing(names)}", fix=message)


def _login_file() -> Findings:
    path = pi_models.agent_folder() / "auth.json"
    if not path.exists():
        return
    mode = path.stat().st_mode & 0o777
    if mode & 0o077:
        fix = shlex.join(["chmod", "600", str(path)])
        yield Finding("login file", "failed", f"other users can open {path} ({mode:o})", fix=fix)
    else:
        yield Finding("login file", "ok", f"{path} is private")


def _mounts() -> Findings:
    missing = []
    for planned in chain(plan.mounts(), plan.launchers()):
        if not edits.in_place(planned.edit):
            missing.append(planned.edit.path)
    if missing:
        yield Finding("mounts", "failed", f"not in place: {listing(missing, 4)}", fix="qq install")
    else:
        yield Finding("mounts", "ok", f"skills and extension in {pi_models.agent_folder()}")
    rc = plan.shell()
    if not (rc.blocked or edits.in_place(rc.edit)):
        yield Finding("shell", "note", f"{rc.edit.path} lacks qq's line", fix="qq install")


def _subagents(repo: Repository | None) -> Findings:
    found = list(_subagents_in(pi_models.agent_folder(), remove="pi remove"))
    if repo:
        found += _subagents_in(repo.primary / ".pi", remove="pi remove -l")
    return found or [Finding("pi-subagents", "ok", "not installed")]


def _subagents_in(folder: Path, remove: str) -> Findings:
    """Yields each copy of pi-subagents that Pi would load from a folder."""

    def finding(where: Path, fix: str) -> Finding:
        return Finding(
            "pi-subagents", "failed", f"in {where}; its children run unconfined", fix=fix
        )

    settings = folder / "settings.json"
    for source in _string_values(settings):
        if "pi-subagents" in source:
            yield finding(settings, f"{remove} {shlex.quote(source)}")
    for path in folder.glob("extensions/*"):
        manifest = path / "package.json"
        named = manifest.is_file() and b'pi-subagents"' in manifest.read_bytes()
        if named or "pi-subagents" in path.name:
            yield finding(path, f"move it out of {path.parent}")


def _string_values(settings: Path) -> list[str]:
    """Returns every string value, since Pi's settings can list a package in several places."""
    if not settings.is_file():
        return []
    found = re.findall(r'"((?:\\.|[^"\\])*)"(\s*:)?', settings.read_text(errors="replace"))
    return [string for string, is_key in found if not is_key]


def _tools() -> Findings:
    yield Finding("git", "ok", str(programs.require("git")))
    for name, use in _OPTIONAL_TOOLS.items():
        replaced = name == "tmux" and programs.find("herdr")
        if not (programs.find(name) or replaced):
            yield Finding(name, "note", "optional, and not installed", fix=f"install it for {use}")


def _no_repository() -> Findings:
    yield Finding("repository", "note", "none here, so forge and reap were not checked")


def _gate(repo: Repository) -> Findings:
    if declared := packages.checks(config.gate(repo)):
        yield Finding("qq.yaml", "ok", count(len(declared), "check"))
    else:
        fix = "qq link, or add `checks` to qq.yaml"
        yield Finding("qq.yaml", "note", "no checks, so every result is unchecked", fix=fix)


def _forge(repo: Repository) -> Findings:
    if forge := forges.connect(repo, Stop(20)):
        forge.find(repo.default_branch)
        detail = f"{forge.name}: qq can push, and read pull requests and checks"
        if unseen := access.prove(repo, forge):
            yield Finding("forge", "note", f"{detail}, but not {', '.join(unseen)}")
        else:
            yield Finding("forge", "ok", detail)
    else:
        yield Finding("forge", "note", "none, so a delivery ends at a branch")


def _reap(repo: Repository, last_reap: LastReap) -> Findings:
    last = last_reap(repo)
    if not last:
        yield Finding("reap", "note", "no report yet", fix="qq reap scan")
        return
    age = now() - last
    detail = f"the last report is {count(age.days, 'day')} old"
    if age > REAP_OVERDUE_AFTER:
        fix = "qq reap scan; check your cron job"
        yield Finding("reap", "failed", f"overdue: {detail}", fix=fix)
    else:
        yield Finding("reap", "ok", detail)


def stored() -> dict[str, str]:
    """Returns what each of qq's folders holds."""
    return {
        str(paths.config_dir()): "your config, roles and skills",
        str(paths.state_dir()): "runs with their prompts and transcripts, worktrees, spans, trash",
        str(paths.data_dir()): "pinned tools, and the pi and backlog launchers",
        str(paths.cache_dir()): "package caches",
        str(pi_models.agent_folder()): "Pi's own logins and sessions",
    }


# What leaves the machine, by where it goes.
LEAVES = {
    "model provider": "work orders, piped input, and whatever an agent reads or runs",
    "forge": "pushed branches, and pull requests with their evidence",
    "notify addresses": "how a delivery ended, with its Task's title and its pull request",
    "package registries": "downloads of the pins, and whatever `install` and `setup` fetch",
    "allowed hosts": "anything a delegate sends them; see `qq roles explain ROLE`",
    "pi.dev": "your own Pi's catalog refreshes, unless PI_OFFLINE=1",
    "github.com": "your own Pi's download of a missing fd or ripgrep, unless PI_OFFLINE=1",
    "huggingface.co": "the download of an embedding model, only on `qq search --meaning`",
    "a collector": "spans, only on `qq observe export`; qq has no telemetry",
}
