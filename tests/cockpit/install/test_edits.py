# ruff: noqa: F811
from support.install import machine  # noqa: F401


def test_a_write_that_fails_halfway_leaves_no_half_line_in_the_rc(machine):
    rc = machine.write(machine.home / ".bashrc", own := "#" * 8150 + "\n")
    # -B, or Python would cache cut bytecode in the checkout.
    at_most_8192_bytes = ["sh", "-c", 'ulimit -f 16; exec "$0" -B "$@"']
    assert machine.qq("install", "--yes", prefix=at_most_8192_bytes).code == 1
    assert rc.read_text() == own
