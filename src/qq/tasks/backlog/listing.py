"""A backlog's Tasks at one moment: what each waits on, and what is wrong with them."""

import re
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter

from qq.core.errors import QQError
from qq.core.text import id_key
from qq.tasks import plan
from qq.tasks.backlog.layout import Layout, named_id
from qq.tasks.base import Task

Graph = dict[str, list[str]]
_NUMBER = re.compile(r"\d+")


class Backlog:
    def __init__(self, layout: Layout, tasks: list[Task], broken: dict[str, str]) -> None:
        """`broken` says, by path, why a file could not be read."""
        self.layout = layout
        self.tasks = sorted(tasks, key=_natural_order)
        self._by_key: dict[str, list[Task]] = defaultdict(list)
        for task in self.tasks:
            self._by_key[id_key(task.id)].append(task)
        for task in self.tasks:
            if task.parent and (parents := self._by_key.get(self._key(task.parent))):
                task.parent = parents[0].id
                task.parent_text = f"{parents[0].title}\n\n{parents[0].description}".strip()
        duplicates = self._duplicates()
        unreadable = {named_id(path): reason for path, reason in broken.items()}
        cycles = self._cycles()
        self._faults = duplicates | unreadable | cycles
        problems = [*broken.values(), *duplicates.values(), *cycles.values(), *self._unknown()]
        self.problems = list(dict.fromkeys(problems))

    def get(self, id: str) -> Task:
        key = self._key(id)
        if key in self._faults:
            raise QQError(self._faults[key])
        if key not in self._by_key:
            raise QQError(f"There is no Task '{id}'. `qq task list` shows them all.")
        return self._by_key[key][0]

    def knows(self, id: str) -> bool:
        """Whether any file has that id, even one that `get` refuses."""
        key = self._key(id)
        return key in self._by_key or key in self._faults

    def waiting_on(self, task: Task) -> list[str]:
        """Returns the dependencies not known to be done."""
        return [id for id in task.dependencies if not self._is_done(self._key(id))]

    def open(self) -> list[Task]:
        """Returns the open Tasks, most urgent first, less any in a cycle or with a duplicate id."""
        ranks = {name: rank for rank, name in enumerate(self.layout.priorities)}
        found = []
        for task in self.tasks:
            if not task.done and id_key(task.id) not in self._faults:
                found.append(task)
        return sorted(found, key=lambda task: ranks.get(task.priority, len(ranks)))

    def goal_finished_by(self, task: Task) -> Task | None:
        """Returns the parent that a plan made for `task`, if every other part comes before it."""
        goal = next((one for one in self.tasks if one.id == task.parent), None)
        if not goal or goal.done or not plan.origin(goal.references):
            return None
        before = {id_key(task.id)}
        queue = [task]
        for later in queue:
            for key in set(map(self._key, later.dependencies)) - before:
                before.add(key)
                queue += self._by_key.get(key, [])
        undone = {
            id_key(part.id) for part in self.tasks if part.parent == goal.id and not part.done
        }
        is_whole = not any(key.startswith(f"{id_key(goal.id)}.") for key in self._faults)
        return goal if is_whole and undone <= before else None

    def _key(self, id: str) -> str:
        """Returns the key for an id. A bare number gets the backlog's prefix."""
        key = id_key(id)
        if key[:1].isdigit() and key not in self._by_key:
            return f"{self.layout.prefix.lower()}-{key}"
        return key

    def _is_done(self, key: str) -> bool:
        return key in self._by_key and key not in self._faults and self._by_key[key][0].done

    def _duplicates(self) -> dict[str, str]:
        """Returns a message for each id that several files have."""
        messages = {}
        for key, same in self._by_key.items():
            if len(same) > 1:
                places = " and ".join(task.path for task in same)
                messages[key] = f"{same[0].id} is the id of {places}. Renumber one."
        return messages

    def _unknown(self) -> list[str]:
        """Returns a message for each dependency of an open Task that does not exist."""
        messages = []
        for task in self.tasks:
            for id in task.dependencies:
                if not task.done and not self.knows(id):
                    messages.append(f"{task.id} depends on {id}, which does not exist.")
        return messages

    def _cycles(self) -> dict[str, str]:
        """Returns a message for each open Task that waits, in the end, on itself."""
        graph = {}
        for key, (task, *_) in self._by_key.items():
            if task.dependencies and not task.done:
                graph[key] = list(map(self._key, task.dependencies))
        _keep_only_stuck(graph)
        messages: dict[str, str] = {}
        for key in graph:
            if key in messages:
                continue
            cycle = _shortest_cycle(graph, key)
            chain = " -> ".join(self._by_key[step][0].id for step in [*cycle, key])
            for step in cycle:
                messages.setdefault(step, f"Dependency cycle: {chain}. Remove one link.")
        return messages


def _keep_only_stuck(graph: Graph) -> None:
    """Removes every node that does not lead to a cycle."""
    sorter = TopologicalSorter(graph)
    try:
        sorter.prepare()
    except CycleError:
        while free := sorter.get_ready():
            sorter.done(*free)
            for key in free:
                graph.pop(key, None)
    else:
        graph.clear()


def _shortest_cycle(graph: Graph, start: str) -> list[str]:
    """Returns the nodes of the shortest cycle through `start`, or none."""
    came_from: dict[str, str] = {}
    queue = [start]
    for key in queue:
        for step in graph.get(key, []):
            if step not in came_from:
                came_from[step] = key
                queue.append(step)
        if start in came_from:
            cycle = [key]
            while cycle[-1] != start:
                cycle.append(came_from[cycle[-1]])
            return cycle[::-1]
    return []


def _natural_order(task: Task) -> list[str]:
    """Returns a sort key by which T-2 comes before T-10."""
    padded = _NUMBER.sub(lambda number: f"\0{number[0]:0>20}\0", task.id.lower())
    return padded.split("\0")
