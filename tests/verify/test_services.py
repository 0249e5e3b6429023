"""Services start inside the sandbox of each check and delegate."""

import json

import pytest

from qq.models.scripted import bash, envelope
from support import supplies
from support.world import IN_CI, commit, sleeper, survivors

# PostgreSQL refuses to run as root, so root takes another id in a namespace of its own.
POSTGRES = """
[ "$(id -u)" != 0 ] || exec unshare --user sh "$0"
initdb --no-sync --auth trust --username app "$TMPDIR/data"
exec postgres -D "$TMPDIR/data" -k "$TMPDIR" -F
"""
QUERY = "psql -h 127.0.0.1 -U app -qAt postgres -c 'create table t as select 6 * 7; table t'"


@pytest.fixture(scope="module")
def postgresql():
    folder = supplies.postgresql()
    if not folder.exists():
        (pytest.fail if IN_CI else pytest.skip)("micromamba is not installed")
    return folder


def test_the_delegate_and_the_check_each_get_a_postgresql_of_their_own(bubblewrapped, postgresql):
    world = bubblewrapped
    world.env["PATH"] += f":{postgresql}"
    world.commit({"postgres.sh": POSTGRES})
    database = {"run": "sh postgres.sh", "ready": "pg_isready -h 127.0.0.1 -U app"}
    world.gate(services={"db": database}, checks=[f"{QUERY} | grep -x 42"])
    result = world.dispatch(bash(QUERY), commit(), envelope())
    assert world.model.requests[1].last.strip() == "42"
    assert (result["outcome"], result["gate"]) == ("succeeded", "green"), result


def test_the_postgresql_that_link_proposes_is_the_one_that_ci_has(bubblewrapped, postgresql):
    world = bubblewrapped
    world.env["PATH"] += f":{postgresql}"
    env = {"POSTGRES_USER": "app", "POSTGRES_DB": "the shop's"}
    container = {"image": "postgres:16", "env": env, "ports": ["5433:5432"]}
    job = {"services": {"db": container}, "steps": [{"run": "make test"}]}
    world.commit({
        ".github/workflows/ci.yml": json.dumps({"on": "push", "jobs": {"test": job}}),
        "Makefile": "test:\n\tpsql -h 127.0.0.1 -p 5433 -U app -c 'select 1' \"the shop's\"\n",
        "backlog/config.yml": "task_prefix: x\n",
    })  # fmt: skip
    assert world.qq("link").code == 0
    done = world.qq("check")
    assert done.code == 0 and "pass  make test" in done.out, done


def test_a_service_that_fails_is_a_red_with_its_output_and_none_survives(bubblewrapped):
    sleep = sleeper()
    broken = {"run": "echo no such table; exit 3", "ready": "false"}
    bubblewrapped.gate(services={"cache": {"run": sleep}, "db": broken}, checks=["true"])
    done = bubblewrapped.qq("check")
    assert done.code == 1 and "The service 'db' exited 3" in done.out, done
    assert "no such table" in done.out and not survivors(sleep)


def test_services_are_refused_without_a_loopback_of_their_own(world):
    world.configure(sandbox="landstrip")
    world.gate(services={"db": {"run": "true"}}, checks=["true"])
    result = world.dispatch()
    assert "need bubblewrap" in result["reason"] and not world.model.requests
