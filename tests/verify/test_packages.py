import pytest

from qq import tasks
from qq.core import config
from qq.core.config import Gate, Package
from qq.core.errors import QQError
from qq.core.git import repository
from qq.verify import packages

GATE = Gate(
    packages={
        "web": Package("apps/web", depends_on=["api"]),
        "api": Package("services/api", depends_on=["schema", "web"]),
        "schema": Package("libs/schema"),
        "tool": Package("libs/schema-tool"),
    }
)


@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        (["libs/schema/a.json"], "web api schema"),
        (["libs/schema-tool/a.py", "backlog/tasks/t-1 - A.md"], "tool"),
        (["apps/web/a.ts"], "web api"),
        (["libs/schema-tool/a.py", "Makefile"], "web api schema tool"),
        (["backlog/hook.py", "libs/schema-tool/a.py"], "web api schema tool"),
        ([], "web api schema tool"),
    ],
)
def test_affected_packages(inside, changed, expected):
    work = tasks.source(repository.locate()[0]).without_bookkeeping(changed)
    assert packages.affected(GATE, work) == expected.split()


@pytest.mark.parametrize(
    ("package", "cause"),
    [
        ({"path": "ap"}, "is not on that branch"),
        ({"path": "api", "depends_on": "apy"}, "Did you mean 'api'"),
    ],
)
def test_a_mistyped_package_is_refused(inside, package, cause):
    inside.commit({"api/file": "x"})
    inside.gate(packages={"api": package})
    with pytest.raises(QQError, match=cause):
        config.gate(repository.locate()[0])
