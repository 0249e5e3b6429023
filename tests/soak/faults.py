"""Each fault runs a job's command while something goes wrong, puts it right, and returns the end."""

import itertools
import threading
from contextlib import suppress
from urllib.request import Request, urlopen

import psutil

from fakes.github import serving
from support.world import need


class Missed(Exception):
    """The command was over before the fault could strike. Holds the job's true `moments`."""


def _tripped(job, chance, fault, counted="act", delays=(0, 0, 0.01, 0.1), **plan):
    plan["moment"] = int(chance.random() * job.moments[counted])
    plan["delay"] = chance.random() * chance.choice(delays)
    print(fault, plan)
    root = job.world.root
    done = job.world.finish(job.start(fault=fault, seed=chance.random(), **plan))
    (root / "ballast").unlink(missing_ok=True)
    if (root / "moments").exists() and done.code == 0:
        print(f"missed, with {(passed := int((root / 'moments').read_text() or 1))} moments")
        raise Missed(job.moments | {counted: passed})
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
    job.moments = job.moments | {"program": 1}
    plan = {"program": "backlog", "with_qq": chance.random() < 0.5}
    return _tripped(job, chance, "program", "program", (0.01, 0.2), **plan)


def kill_everything(job, chance):
    return _tripped(job, chance, "everything", delays=(0.002, 0.01, 0.1, 0.5), with_qq=True)


def full_disk(job, chance):
    return _tripped(job, chance, "fill")


def truncated_state(job, chance):
    """A power cut, after which the end of one of qq's own files has not reached the disk."""
    done = chance.choice([kill, kill_everything])(job, chance)
    places = ("*", "repos/*/*", "repos/*/*/*", "repos/*/runs/*/*", "repos/*/changes/*/*")
    places += ("repos/*/trash/*/*", "spans/*/*")
    stored = [path for place in places for path in sorted(job.world.state.glob(f"{place}.json*"))]
    if stored := [path for path in stored if not path.name.startswith(".")]:
        path = chance.choice(stored)
        content = path.read_bytes()
        path.write_bytes(content[: int(len(content) * chance.choice([0, chance.random()]))])
        print(f"truncated {path}")
    return done


def _spell(chance, latest_start):
    """For each request in turn, whether it fails: one, two, or all from some point on."""
    start, length = chance.randrange(latest_start), chance.choice([1, 2, 1000])
    print(f"{length} requests fail from number {start}")
    return (start <= number < start + length for number in itertools.count())


def dropped_model(job, chance):
    model, models = job.world.model, job.world.pi / "models.json"
    failing, share = _spell(chance, 2 + ("deliver" in job.command)), chance.random()

    def relay(request):
        if (fails := next(failing)) and share < 0.4:
            return None
        with urlopen(Request(model.url + request.path, request.body)) as reply:
            body = reply.read()
        kept = body[: int(body.index(b"\n\n") * share)] if fails else body
        return 200, {"Content-Type": "text/event-stream"}, kept

    direct = models.read_text()
    with serving(relay) as url:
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
