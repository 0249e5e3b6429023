"""Proposing a gate for a workspace of 200 packages, against only reading and parsing its manifests."""

import json
import time
import tomllib

from harness import race, scratch_world
from qq.cockpit.link import proposal, rendering
from qq.cockpit.link.tree import Tree
from qq.core.git import Git

PACKAGES = 200
CI = "on: pull_request\njobs:\n  test:\n    steps:\n      - run: {}\n"


def needs(number):
    return [f"p{other}" for other in sorted({number // 2, number // 3} - {number})]


def pnpm_workspace():
    files = {"package.json": "{}", "pnpm-workspace.yaml": "packages: [packages/*]"}
    files[".github/workflows/ci.yml"] = CI.format("pnpm -r build && pnpm -r lint && pnpm -r test")
    scripts = {"build": "tsc", "lint": "eslint .", "test": "vitest"}
    for number in range(PACKAGES):
        dependencies = dict.fromkeys(needs(number), "workspace:*")
        manifest = {"name": f"p{number}", "scripts": scripts, "dependencies": dependencies}
        files[f"packages/p{number}/package.json"] = json.dumps(manifest)
    return files


def uv_workspace():
    files = {"pyproject.toml": "[tool.uv.workspace]\nmembers = ['packages/*']", "uv.lock": ""}
    for number in range(PACKAGES):
        manifest = f"[project]\nname = 'p{number}'\ndependencies = {needs(number)}"
        files[f"packages/p{number}/pyproject.toml"] = manifest
    return files


def measure(title, manifests):
    with scratch_world() as world:
        tests = {f"packages/p{n % PACKAGES}/tests/test_{n}.py": "" for n in range(10_000)}
        world.commit(manifests | tests)
        checkout = Git(world.repo / ".git", world.repo)
        parsers = {"json": json.loads, "toml": tomllib.loads}

        def parse():
            started = time.perf_counter()
            for name in checkout.fields("ls-files", "-z"):
                if parser := parsers.get(name.rpartition(".")[2]):
                    parser((world.repo / name).read_text())
            return time.perf_counter() - started

        def propose():
            started = time.perf_counter()
            proposed = proposal.propose(Tree(checkout))
            rendering.render(proposed)
            assert len(proposed.gate.packages) == PACKAGES
            return time.perf_counter() - started

        race(title, {"list the files, parse the manifests": parse, "propose a gate": propose}, 3)


measure(f"pnpm, {PACKAGES} packages", pnpm_workspace())
measure(f"uv, {PACKAGES} packages", uv_workspace())
