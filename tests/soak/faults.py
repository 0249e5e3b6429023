"""Each fault runs a job's command while something goes wrong, puts it right, and returns the end."""

import itertools
import json
import os
import threading
from contextlib import suppress
from urllib.request import Request, urlopen

import psutil

from fakes.github import serving
from support.world import KEY, need


class Missed(Exception):
    """The command was over before the fault could strike."""


class Uncounted(Exception):
    """No fault can be aimed until the job's moments have been counted."""


def _tripped(job, chance, fault, counted="act", delays=(0, 0, 0.01, 0.1), **plan):
    if job.moments is None:
        raise Uncounted
    plan.setdefault("moment", int(chance.random() * job.moments[counted]))
    plan["delay"] = chance.random() * chance.choice(delays)
    print(fault, plan)
    root = job.world.root
    done = job.world.finish(job.start(fault=fault, seed=chance.random(), **plan))
    (root / "ballast").unlink(missing_ok=True)
    if "tripwire: hit" not in done.err and done.code == 0:
        print("missed")
        raise Missed
    assert "tripwire: hit" in done.err or fault != "kill", done
    return done


def kill(job, chance):
    return _tripped(job, chance, "kill", with_qq=True)


def kill_git(job, chance):
    """Mostly one that was asked a question, whose silence must not pass for an answer."""
    return _tripped(job, chance, "git", "git", with_qq=chance.random() < 0.2)


def kill_writing_git(job, chance):
    """One that leaves a lock, a pack or half a worktree behind."""
    plan = {"strace": need("strace"), "with_qq": chance.random() < 0.4}
    return _tripped(job, chance, "writing git", "writing git", **plan)


def kill_program(job, chance):
    """A sandbox, Pi, an installer, or anything that one of them has started."""
    delays, with_qq = (0.01, 0.1, 0.5, 1), chance.random() < 0.3
    return _tripped(job, chance, "program", "program", delays, with_qq=with_qq)


def kill_backlog(job, chance):
    plan = {"program": "backlog", "moment": 0, "with_qq": chance.random() < 0.5}
    return _tripped(job, chance, "program", "program", (0.01, 0.2), **plan)


def kill_everything(job, chance):
    return _tripped(job, chance, "everything", delays=(0.002, 0.01, 0.1, 0.5), with_qq=True)


def kill_in_sqlite(job, chance):
    """SQLite's writes are no audit events, so a system call times the kill or the full disk."""
    effect = chance.choice(["signal=KILL", "signal=KILL", "error=ENOSPC"])
    inject = f"--inject=pwrite64:{effect}:when={chance.randint(1, 60)}+"
    print(inject)
    strace = [need("strace"), "-o", os.devnull, "--trace=pwrite64", inject]
    return job.world.qq(*job.command, "--json", prefix=strace)


def full_disk(job, chance):
    return _tripped(job, chance, "fill")


def truncated_state(job, chance):
    """A power cut, after which the end of one of qq's own files has not reached the disk."""
    done = chance.choice([kill, kill_everything])(job, chance)
    places = ("*", "repos/*/*", "repos/*/*/*", "repos/*/runs/*/*", "repos/*/changes/*/*")
    places += ("repos/*/trash/*/*", "spans/*/*")
    stored = [path for place in places for path in sorted(job.world.state.glob(f"{place}.json*"))]
    _truncate_one([path for path in stored if not path.name.startswith(".")], chance)
    return done


def truncated_cache(job, chance):
    """The same for the search index, or the record of an install or of a green result."""
    done = job.again()
    cache = job.world.home / ".cache/qq"
    stored = [*cache.glob("search/*.sqlite"), *cache.glob("homes/*.kept/*/*/record.json")]
    assert stored
    _truncate_one(sorted(stored), chance)
    return done


def _truncate_one(stored, chance):
    if stored:
        path = chance.choice(stored)
        content = path.read_bytes()
        path.write_bytes(content[: int(len(content) * chance.choice([0, chance.random()]))])
        print(f"truncated {path}")


def _spell(chance, latest_start):
    """For each request in turn, whether it fails: one, two, or all from some point on."""
    start, length = chance.randrange(latest_start), chance.choice([1, 2, 1000])
    print(f"{length} requests fail from number {start}")
    return (start <= number < start + length for number in itertools.count())


def dropped_model(job, chance):
    """The provider hangs up on the relay, at once or in the middle of a reply."""
    share = chance.random()

    def cut(reply):
        if share < 0.4:
            return None
        status, headers, body = reply()
        return status, headers, body[: int(body.index(b"\n\n") * share)]

    return _with_provider(job, chance, cut)


def refusing_model(job, chance):
    """The provider answers with an error, which repeats the key."""
    status = chance.choice([400, 401, 500, 503])
    print(f"status {status}")
    error = json.dumps({"error": {"message": f"Cannot serve {KEY}."}}).encode()
    return _with_provider(
        job, chance, lambda _: (status, {"Content-Type": "application/json"}, error)
    )


def _with_provider(job, chance, fail):
    """For a spell, `fail(reply)` answers the relay, where `reply()` gives the true answer."""
    model, models = job.world.model, job.world.pi / "models.json"
    failing = _spell(chance, 2 + ("deliver" in job.command))

    def provider(request):
        def reply():
            with urlopen(Request(model.url + request.path, request.body)) as answer:
                return 200, {"Content-Type": "text/event-stream"}, answer.read()

        return fail(reply) if next(failing) else reply()

    direct = models.read_text()
    with serving(provider) as url:
        models.write_text(direct.replace(model.url, url))
        done = job.world.qq(*job.command, "--json")
    models.write_text(direct)
    return done


def forge_500(job, chance):
    failing, when = _spell(chance, 9), chance.choice(["before", "after"])
    job.forge.outage = lambda: next(failing) and when
    done = job.again()
    job.forge.outage = lambda: None
    return done


def dropped_download(job, chance):
    failing, share = _spell(chance, 1), chance.random()
    job.registry.cut = lambda: share if next(failing) else None
    done = job.again()
    job.registry.cut = lambda: None
    return done


def kill_download(job, chance):
    """With part of the file received, the installer dies, or qq, or both."""
    share, victims = chance.random(), chance.choice([[0], [1], [0, 1]])
    job.registry.cut, started = lambda: share, threading.Event()

    def strike():
        job.registry.cut, job.registry.midway = lambda: None, lambda: None
        started.wait()
        tree = [psutil.Process(qq.pid), *psutil.Process(qq.pid).children()]
        for victim in victims:
            with suppress(psutil.NoSuchProcess):
                tree[victim].kill()

    job.registry.midway = strike
    qq = job.start()
    started.set()
    done = job.world.finish(qq)
    assert done.code != 0, done
    return done
