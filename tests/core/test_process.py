import pytest

from qq.core import process
from qq.core.errors import QQError
from support.world import sleeper, survivors, wait_for


def test_an_error_never_quotes_the_credential_in_a_url():
    complaint = "could not read Password for 'https://dummy-token@forge.test': no terminal"
    with pytest.raises(QQError, match=r"Password for 'https://forge\.test': no terminal"):
        process.run(["sh", "-c", 'echo "$0" >&2; exit 1', complaint])


def test_the_children_of_a_killed_program_die_too():
    sleep = sleeper()
    with pytest.raises(ChildProcessError):
        process.run(["sh", "-c", f"{sleep} >&- 2>&- & kill -9 $$"], check=False)
    wait_for(lambda: not survivors(sleep), 20)
