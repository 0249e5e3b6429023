"""Each fault runs a job's command while something goes wrong, puts it right, and returns the end."""

import itertools
import shlex
import sys
from pathlib import Path
from urllib.request import Request, urlopen

from fake_github import serving
from support import QQ

TRIPWIRE = Path(__file__).with_name("tripwire.py")


class Missed(Exception):
    """The command was over after this many moments, before the fault could strike."""


def _tripped(job, chance, fault):
    moment = int(chance.random() * job.moments)
    delay = chance.choice([0, 0, chance.random() / 100, chance.random() / 10])
    print(f"{fault} {delay:.3f} s after moment {moment}")
    root = job.world.root
    wire = [sys.executable, "-I", TRIPWIRE, fault, moment, delay, root]
    # The shell drops the usual way of starting qq, which follows the prefix.
    prefix = ["sh", "-c", f'shift {len(QQ)}; exec {shlex.join(map(str, wire))} "$@"', "sh"]
    done = job.world.qq(*job.command, "--json", prefix=prefix)
    (root / "ballast").unlink()
    if (root / "moments").exists():
        assert done.code == 0, done
        raise Missed(int((root / "moments").read_text()))
    return done


def kill(job, chance):
    return _tripped(job, chance, "kill")


def full_disk(job, chance):
    return _tripped(job, chance, "fill")


def truncated_state(job, chance):
    """A power cut: qq dies, and the end of one of its own files never reaches the disk."""
    done = kill(job, chance)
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
    done = job.world.qq(*job.command, "--json")
    job.forge.outage = lambda: None
    return done
