"""Checking an installation. Every problem comes with its fix."""

import re
import shlex
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from functools import partial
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
from qq.models import pi_models
from qq.observe.spans import now
from qq.sandbox import choice
from qq.verify import packages

REAP_OVERDUE_AFTER = timedelta(days=8)  # a weekly scan, and a day's grace
_OPTIONAL = {"tmux": "`qq home` and `qq handoff`, or use herdr", "fzf": "`qqcd PATTERN`",
             "glow": "reading Markdown"}  # fmt: skip


class Finding(Struct):
    name: str
    state: Literal["ok", "note", "failed"]
    detail: str
    fix: str = ""


Findings = Iterator[Finding]


def _pin(name: str) -> Findings:
    verdict = pins.verify(name)
    if verdict.problems:
        yield Finding(f"pin {name}", "failed", listing(verdict.problems, 3), "qq pins install")
    else:
        yield Finding(f"pin {name}", "ok", verdict.version)


def _sandbox() -> Findings:
    chosen = choice.choose(config.operator_config().sandbox)
    yield Finding("sandbox", "ok", f"{chosen.name} launched, and denied a read and a delete")
    if chosen.caveat:
        yield Finding("sandbox", "note", chosen.caveat)


def _models() -> Findings:
    if not (pins.folder("pi") / "receipt.json").exists():
        yield Finding("model", "note", "not checked without Pi", "qq pins install")
        return
    settings, users = config.operator_config(), dict[tuple[bool, str], list[str]]()
    for name in roles.manifests():
        try:
            found = True, agents.connect(roles.load(name, settings)).model
        except QQError as error:
            found = False, str(error)
        users.setdefault(found, []).append(name)
    for (usable, said), names in users.items():
        if usable:
            yield Finding("model", "ok", f"{said} has a credential, for {listing(names)}")
        else:
            yield Finding("model", "failed", f"none usable for {listing(names)}", said)


def _login_file() -> Findings:
    path = pi_models.agent_folder() / "auth.json"
    if not path.exists():
        return
    if (mode := path.stat().st_mode & 0o777) & 0o077:
        fix = shlex.join(["chmod", "600", str(path)])
        yield Finding("login file", "failed", f"other users can open {path} ({mode:o})", fix)
    else:
        yield Finding("login file", "ok", f"{path} is private")


def _mounts() -> Findings:
    wanted = [*plan.mounts(), *plan.launchers()]
    missing = [want.edit.path for want in wanted if not edits.in_place(want.edit)]
    if missing:
        yield Finding("mounts", "failed", f"not in place: {listing(missing, 4)}", "qq install")
    else:
        yield Finding("mounts", "ok", f"skills and extension in {pi_models.agent_folder()}")
    rc = plan.shell()
    if not (rc.blocked or edits.in_place(rc.edit)):
        yield Finding("shell", "note", f"{rc.edit.path} lacks qq's line", "qq install")


def _subagents(repo: Repository | None) -> Findings:
    folders = {pi_models.agent_folder(): "", **({repo.primary / ".pi": "-l "} if repo else {})}
    found = []
    for folder, flag in folders.items():
        for source in _pi_packages(folder / "settings.json"):
            if "pi-subagents" in source:
                found.append((folder / "settings.json", f"pi remove {flag}{shlex.quote(source)}"))
        for path in folder.glob("extensions/*"):
            manifest = path / "package.json"
            named = manifest.is_file() and b'pi-subagents"' in manifest.read_bytes()
            if named or "pi-subagents" in path.name:
                found.append((path, f"move it out of {path.parent}"))
    for where, fix in found:
        yield Finding("pi-subagents", "failed", f"in {where}; its children run unconfined", fix)
    if not found:
        yield Finding("pi-subagents", "ok", "not installed")


def _pi_packages(settings: Path) -> list[str]:
    """Every string in the file: a package may be listed alone, in an object or as an extension."""
    text = settings.read_text(errors="replace") if settings.is_file() else ""
    found = re.findall(r'"((?:\\.|[^"\\])*)"(\s*:)?', text)
    return [string for string, is_key in found if not is_key]


def _tools() -> Findings:
    yield Finding("git", "ok", str(programs.require("git")))
    for name, use in _OPTIONAL.items():
        if not (programs.find(name) or (name == "tmux" and programs.find("herdr"))):
            yield Finding(name, "note", "optional, and not installed", f"install it for {use}")


def _gate(repo: Repository) -> Findings:
    if declared := packages.checks(config.gate(repo)):
        yield Finding("qq.yaml", "ok", count(len(declared), "check"))
    else:
        fix = "qq link, or add `checks` to qq.yaml"
        yield Finding("qq.yaml", "note", "no checks, so every result is unchecked", fix)


def _forge(repo: Repository) -> Findings:
    if forge := forges.connect(repo, Stop(20)):
        forge.find(repo.default_branch)
        yield Finding("forge", "ok", f"{forge.name} lists this repository's pull requests")
    else:
        yield Finding("forge", "note", "none, so a delivery ends at a branch")


def _reap(last: datetime | None) -> Findings:
    if not last:
        yield Finding("reap", "note", "no report yet", "qq reap scan")
        return
    detail = f"the last report is {count((now() - last).days, 'day')} old"
    if now() - last > REAP_OVERDUE_AFTER:
        yield Finding("reap", "failed", f"overdue: {detail}", "qq reap scan; check your cron job")
    else:
        yield Finding("reap", "ok", detail)


def examine(last_reap: Callable[[Repository], datetime | None]) -> list[Finding]:
    """`last_reap` comes from the caller, since upkeep is beside this layer and not below it."""
    repo = repository.here()
    checks: dict[str, Callable[[], Findings]] = {
        **{f"pin {name}": partial(_pin, name) for name in pins.ESSENTIAL},
        "sandbox": _sandbox, "model": _models, "login file": _login_file, "mounts": _mounts,
        "pi-subagents": partial(_subagents, repo), "tools": _tools,
    }  # fmt: skip
    if here := repo:
        checks |= {"qq.yaml": partial(_gate, here), "forge": partial(_forge, here)}
        checks["reap"] = lambda: _reap(last_reap(here))
    else:
        note = Finding("repository", "note", "none here, so forge and reap were not checked")
        checks["repository"] = lambda: iter([note])
    with ThreadPoolExecutor() as pool:
        return [finding for each in pool.map(_run, checks, checks.values()) for finding in each]


def _run(name: str, check: Callable[[], Findings]) -> list[Finding]:
    try:
        return list(check())
    except (QQError, OSError) as error:
        # qq's errors name the cause, then the remedy.
        cause, *remedy = re.split(r"(?<=\.)\s+(?=[A-Z`])", str(error), maxsplit=1)
        return [
            Finding(name, "failed", cause, "".join(remedy) or "put that right, and run it again")
        ]


def stored() -> dict[str, str]:
    return {
        str(paths.config_dir()): "your config, roles and skills",
        str(paths.state_dir()): "runs with their prompts and transcripts, worktrees, spans, trash",
        str(paths.data_dir()): "pinned tools, and the pi and backlog launchers",
        str(paths.cache_dir()): "package caches",
        str(pi_models.agent_folder()): "Pi's own logins and sessions",
    }


LEAVES = {
    "model provider": "work orders, piped input, and whatever an agent reads or runs",
    "forge": "pushed branches, and pull requests with their evidence",
    "package registries": "downloads of the pins, and whatever `setup` fetches",
    "allowed hosts": "anything a delegate sends them; see `qq roles explain ROLE`",
    "pi.dev": "your own Pi's catalog refreshes, unless PI_OFFLINE=1",
    "github.com": "your own Pi's download of a missing fd or ripgrep, unless PI_OFFLINE=1",
    "a collector": "spans, only on `qq observe export`; qq has no telemetry",
}
