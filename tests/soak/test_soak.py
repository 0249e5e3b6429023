"""A seeded soak. QQ_SOAK_ROUNDS=500 runs more; QQ_SOAK_SEED=N starts at that round's seed."""

import os
import subprocess
import sys

import pytest

from soak import faults, rounds
from support.world import ROOT, need

FIRST = int(os.environ.get("QQ_SOAK_SEED", 0))
ROUNDS = int(os.environ.get("QQ_SOAK_ROUNDS", len(rounds.SHORT)))
ON_A_SMALL_DISK = 'mount -t tmpfs -o size=24m soak "$2" && exec "$0" -m soak.rounds "$@"'


def name(seed):
    return "-".join([str(seed), *(part.__name__.lower() for part in rounds.plan(seed))])


@pytest.mark.parametrize("seed", range(FIRST, FIRST + ROUNDS), ids=name)
def test_after_a_fault_nothing_survives_or_is_lost_and_a_rerun_finishes(
    seed, tmp_path, installed_pins
):
    if rounds.plan(seed)[0] is not faults.full_disk:
        rounds.play(seed, tmp_path.resolve())
        return
    own_mounts = [need("unshare"), "--map-root-user", "--mount", "sh", "-c", ON_A_SMALL_DISK]
    command = [*own_mounts, sys.executable, str(seed), tmp_path.resolve()]
    assert subprocess.run(command, cwd=ROOT / "tests").returncode == 0
