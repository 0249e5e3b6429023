"""A pnpm workspace with Vitest: the first model request and a one-line delivery, once installed.

It downloads its dependencies from the registry that npm is set to use.
"""

import json
import os
import statistics
import subprocess
import time
from urllib.parse import urlsplit

from harness import race, scratch_world, timed
from qq.models.scripted import envelope
from support import supplies
from support.backlog import write_task
from support.delivery import agents, deliver
from support.world import commit

PACKAGES = ("api", "cli", "web")
BARE = "the affected check, bare"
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
    world.write(".npmrc", f"registry={registry}\n")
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
    write_task(world, "T-1", "Start the backlog")
    subprocess.run(["pnpm", "install", "--silent"], cwd=world.repo, env=world.env, check=True)
    declared = {name: {"path": f"packages/{name}", "checks": [CHECK]} for name in PACKAGES}
    world.gate(install=["pnpm install --frozen-lockfile"], packages=declared)


def deliveries(world, waits, *, main_moves):
    """A contender that delivers one line, and adds its wait for the first request to `waits`.

    The proof runs the checks on the base too, unless an earlier delivery from it has.
    """

    def run():
        number = len(waits) + 2
        if main_moves:
            world.commit({"packages/web/src/index.js": f"export const size = {number};\n"})
        write_task(world, f"T-{number}", f"Make the size {number}")
        edit = commit("packages/api/src/index.js", f"export const size = {number};")
        agents(world, edit, envelope())
        world.model.requests.clear()
        started = time.monotonic()
        result = deliver(world, f"T-{number}")
        assert (result["outcome"], result["gate"]) == ("succeeded", "green"), result
        waits.append(world.model.requests[0].arrived - started)
        return time.monotonic() - started

    return run


with scratch_world() as world:
    use_pnpm(world)
    create_workspace(world)
    waits = []
    contenders = {
        BARE: timed(CHECK.split(), cwd=world.repo / "packages/api", env=world.env),
        "qq deliver, from a new base": deliveries(world, waits, main_moves=True),
        "qq deliver, from a base it has checked": deliveries(world, waits, main_moves=False),
    }
    medians = race("A one-line change in one of three packages", contenders, rounds=3)
    print(f"  the goal, twice the bare check plus 3 s: {2 * medians[BARE] + 3:.1f} s")
    warm = statistics.median(waits[1:])
    print(f"  to the first model request: {waits[0]:.1f} s cold, {warm:.1f} s warm (goal: 2 s)")
    installs = len(list(world.state.glob("repos/*/runs/*/*/*-install.log")))
    print(f"  installs in {len(waits)} deliveries: {installs}")
