"""A pnpm workspace with Vitest: the first model request and a one-line delivery, once installed.

Usage: benchmarks/run workspace [CLONE FILE]. CLONE is a pnpm repository with a committed qq.yaml, and
the line is added to its FILE; by default, both are made up.
Dependencies come from the registry that npm is set to use.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from urllib.parse import urlsplit

from harness import race, scratch_world, timed
from qq.core import config
from qq.models.scripted import bash, envelope
from qq.verify import packages
from support import supplies
from support.backlog import write_task
from support.delivery import agents, deliver

PACKAGES = ("api", "cli", "web")
BARE = "the affected checks, bare"
SETUP = "`setup`, bare"
CHECK = "pnpm exec vitest run"
TEST = """import { expect, test } from "vitest";
import { size } from "./src/index.js";
test("has a size", () => expect(size).toBeGreaterThan(0));
"""


def use_pnpm(world):
    """Puts pnpm and Node on PATH, and lets the sandbox reach the registry."""
    pnpm = supplies.pnpm()
    node = supplies.install("node").parent
    world.env["PATH"] = f"{pnpm}:{node}:{world.env['PATH']}"
    world.env |= {
        name: value for name, value in os.environ.items() if name == "NODE_EXTRA_CA_CERTS"
    }
    registry = subprocess.check_output(["npm", "config", "get", "registry"], text=True).strip()
    with open(world.repo / ".npmrc", "a") as settings:
        settings.write(f"\nregistry={registry}\n")
    grants = {"hosts": [urlsplit(registry).netloc], "read": [str(pnpm.parent)]}
    world.configure(sandbox="bubblewrap", repositories={str(world.repo): grants})


def create_workspace(world):
    world.write("package.json", json.dumps({"private": True}))
    world.write("pnpm-workspace.yaml", "packages: [packages/*]\n")
    for name in PACKAGES:
        manifest = {"name": name, "type": "module", "devDependencies": {"vitest": "3.2.4"}}
        world.write(f"packages/{name}/package.json", json.dumps(manifest))
        world.write(f"packages/{name}/src/index.js", "export const size = 1;\n")
        world.write(f"packages/{name}/index.test.js", TEST)
    world.write(".gitignore", "node_modules\n")
    subprocess.run(["pnpm", "install", "--silent"], cwd=world.repo, env=world.env, check=True)
    declared = {name: {"path": f"packages/{name}", "checks": [CHECK]} for name in PACKAGES}
    world.gate(install=["pnpm install --frozen-lockfile"], packages=declared)


def bare(world, file):
    """Prepares the operator's checkout. Returns contenders for `file`'s checks and for any setup."""
    gate = config.parse_gate((world.repo / "qq.yaml").read_text(), "qq.yaml")
    checks = packages.checks(gate, [file])

    def script(commands):
        lines = [f"(cd {each.folder} && {each.command})" for each in commands]
        return timed(["bash", "-ec", "\n".join(lines)], cwd=world.repo, env=world.env)

    steps = packages.preparation(gate, gate.packages)
    script(step.check for step in steps)()
    contenders = {BARE: script(checks)}
    if setup := [step.check for step in steps if step.kind == "setup"]:
        contenders[SETUP] = script(setup)
    return contenders


def deliveries(world, file, waits, *, main_moves):
    """A contender that delivers one line, and adds its wait for the first request to `waits`.

    The proof runs the checks on the base too, unless an earlier delivery from it has.
    """

    def run():
        number = len(waits) + 2
        if main_moves:
            world.commit({"moved.txt": f"{number}\n"})
        write_task(world, f"T-{number}", f"Add note {number}")
        edit = bash(f"echo '// Note {number}.' >> {file} && git commit -qam 'Add a note'")
        agents(world, edit, envelope())
        world.model.requests.clear()
        started = time.monotonic()
        result = deliver(world, f"T-{number}")
        assert (result["outcome"], result["gate"]) == ("succeeded", "green"), result
        waits.append(world.model.requests[0].arrived - started)
        return time.monotonic() - started

    return run


with scratch_world() as world:
    clone, file = sys.argv[1:] or (None, "packages/api/src/index.js")
    if clone:
        world.git("fetch", "-q", os.path.abspath(clone), "HEAD")
        world.git("reset", "-q", "--hard", "FETCH_HEAD")
    use_pnpm(world)
    if not clone:
        create_workspace(world)
    write_task(world, "T-1", "Start the backlog")
    world.commit({})
    waits = []
    contenders = {
        **bare(world, file),
        "qq deliver, from a new base": deliveries(world, file, waits, main_moves=True),
        "qq deliver, from a base it has checked": deliveries(world, file, waits, main_moves=False),
    }
    medians = race(f"A line added to {file}", contenders, rounds=3)
    print(f"  the goal, twice the bare checks plus 3 s: {2 * medians[BARE] + 3:.1f} s")
    warm = statistics.median(waits[1:])
    print(f"  to the first model request: {waits[0]:.1f} s cold, {warm:.1f} s warm (goal: 2 s)")
    installs = len(list(world.state.glob("repos/*/runs/*/*/*-install.log")))
    print(f"  installs in {len(waits)} deliveries: {installs}")
