"""The repair loop, for a run and for a delivery alike."""

from typing import Protocol

from qq.dispatch.problems import Problem


class Work(Protocol):
    """Work whose problems a delegate can be asked to repair."""

    @property
    def attempts(self) -> int:
        """How many tries the delegate has had."""
        ...

    def advance(self) -> list[Problem]:
        """Takes the work as far as it goes, and returns what stands in its way."""
        ...

    def send_back(self, problems: list[Problem]) -> None:
        """Makes `problems` the subject of the delegate's next try."""
        ...


def until_accepted(work: Work, most_attempts: int) -> list[Problem]:
    """Sends problems back until none is left. Returns those that outlast the attempts."""
    problems = work.advance()
    while problems and work.attempts < most_attempts:
        work.send_back(problems)
        problems = work.advance()
    return problems
