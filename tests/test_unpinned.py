import subprocess
import sys

from support import ROOT

SAMPLE = """
import agent_support, backlog_support, support
def test_plain(): pass
def test_fixture(installed_pins): pass
def test_pi(): support.install_pins()
def test_agent(): agent_support.install("claude")
def test_backlog(): backlog_support.install_backlog()
"""


def test_qqs_own_checks_leave_out_a_test_however_it_asks_for_a_pin(tmp_path):
    (sample := tmp_path / "test_sample.py").write_text(SAMPLE)
    pytest = [sys.executable, "-m", "pytest", "-q", "-c", ROOT / "pyproject.toml", "-p", "unpinned"]
    said = subprocess.check_output([*pytest, "-p", "no:cacheprovider", sample], text=True)
    assert "1 passed, 3 skipped, 1 deselected" in said
