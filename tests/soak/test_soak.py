"""A seeded soak. QQ_SOAK_ROUNDS=500 runs more; QQ_SOAK_SEED=N starts at that round's seed.

A round that fails leaves its files and `round.log` in pytest's temporary folder.
"""

import os
import subprocess
import sys
import traceback

import pytest

from qq.core import files
from soak import faults, rounds
from support.world import ROOT, need

FIRST = int(os.environ.get("QQ_SOAK_SEED", 0))
ROUNDS = int(os.environ.get("QQ_SOAK_ROUNDS", len(rounds.SHORT)))
ON_A_SMALL_DISK = 'mount -t tmpfs -o size=24m soak "$2" && exec "$0" -m soak.rounds "$@"'


def name(seed):
    return "-".join([str(seed), *(part.__name__.lower() for part in rounds.plan(seed))])


def play(seed, folder, counts):
    if rounds.plan(seed)[0] is not faults.full_disk:
        rounds.play(seed, folder, counts)
        return
    own_mounts = [need("unshare"), "--map-root-user", "--mount", "sh", "-c", ON_A_SMALL_DISK]
    command = [*own_mounts, sys.executable, str(seed), folder, counts]
    assert subprocess.run(command, cwd=ROOT / "tests").returncode == 0


@pytest.fixture(scope="session")
def counts(tmp_path_factory, worker_id):
    """One folder for all of this run's workers."""
    own = tmp_path_factory.getbasetemp()
    return (own if worker_id == "master" else own.parent) / "soak-counts"


@pytest.mark.parametrize("seed", range(FIRST, FIRST + ROUNDS), ids=name)
def test_after_a_fault_nothing_survives_or_is_lost_and_a_rerun_finishes(
    seed, tmp_path_factory, installed_pins, counts, capfd
):
    folder = tmp_path_factory.mktemp(f"soak-{seed}-").resolve()
    try:
        play(seed, folder, counts)
    except Exception as error:
        said = "".join(capfd.readouterr())
        (folder / "round.log").write_text(said + traceback.format_exc())
        error.add_note(f"{said}\nKept in {folder}")
        raise
    files.remove_tree(folder)
