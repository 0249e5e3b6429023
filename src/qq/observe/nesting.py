"""Which spans lie inside another of their phase, so that no time is counted twice.

Each span's id and duration are packed away, since few are needed again. A span is known by the
hashes of its trace's id and its own, which agree between processes because those are forked.
"""

from array import array
from collections import Counter
from typing import get_args

import msgspec

from qq.observe.spans import Phase

Family = tuple[str, str | None, Phase | None]  # the ids of a trace and a parent, and a phase
Members = tuple[list[str], list[float]]  # ids and durations
# A set of phases is an int, with one bit for each.
_BITS: dict[Phase | None, int] = {phase: 1 << n for n, phase in enumerate([*get_args(Phase), None])}
_pack = msgspec.msgpack.Encoder().encode
_unpack = msgspec.msgpack.Decoder(Members).decode


class Siblings:
    """Groups of spans that share their trace, parent and phase."""

    def __init__(self) -> None:
        # One entry for each group.
        self.traces = array("q")
        self.parents = array("q")  # 0 for none
        self.phases: list[Phase | None] = []
        self.members: list[bytes] = []
        # Parents that are named here, each with its trace.
        self.sought: dict[int, int] = {}
        # Parents that were found here: the phases whose time each holds, and its own parent.
        self.holds: dict[int, int] = {}
        self.above: dict[int, int] = {}

    def add(self, groups: dict[Family, Members]) -> None:
        for (trace_id, parent_id, phase), members in groups.items():
            trace = hash(trace_id)
            parent = 0
            if parent_id:
                parent = trace ^ hash(parent_id)
                self.sought[parent] = trace
            self.traces.append(trace)
            self.parents.append(parent)
            self.phases.append(phase)
            self.members.append(_pack(members))

    def find(self, sought: dict[int, int]) -> None:
        """Looks here for some parents, and takes those that it finds out of `sought`."""
        missing = Counter(sought.values())
        likely = [index for index, trace in enumerate(self.traces) if trace in missing]
        # A parent has few siblings, so a trace's large groups are seldom opened.
        likely.sort(key=lambda index: len(self.members[index]))
        for index in likely:
            trace = self.traces[index]
            if not missing[trace]:
                continue
            ids, durations = _unpack(self.members[index])
            for number, id in enumerate(ids):
                span = trace ^ hash(id)
                if span not in sought:
                    continue
                del sought[span]
                missing[trace] -= 1
                # A marker of no length holds none of its children's time.
                bits = _BITS[self.phases[index]] | _BITS[None]
                self.holds[span] = bits if durations[number] else 0
                if parent := self.parents[index]:
                    self.above[span] = parent


def outermost(parts: list[Siblings]) -> dict[Phase | None, list[float]]:
    """Returns each phase's durations, less those of spans whose time an enclosing span holds."""
    enclosing = _enclosing(parts)
    times: dict[Phase | None, list[float]] = {phase: [] for phase in _BITS}
    for part in parts:
        for parent, phase, members in zip(part.parents, part.phases, part.members, strict=True):
            if not enclosing.get(parent, 0) & _BITS[phase]:
                times[phase] += _unpack(members)[1]
    times[None] = list(filter(None, times[None]))  # without the markers
    return times


def _enclosing(parts: list[Siblings]) -> dict[int, int]:
    """Returns, for each span with children, its own phase and those of the spans above it."""
    phases: dict[int, int] = {}
    above: dict[int, int] = {}
    sought: dict[int, int] = {}
    for part in parts:
        sought |= part.sought
    for part in parts:
        for span in sought.keys() & part.holds.keys():
            del sought[span]
        part.find(sought)
        phases |= part.holds
        above |= part.above
    while above:
        span, parent = above.popitem()
        line = [span]
        while parent in above:  # popping also ends a cycle
            line.append(parent)
            parent = above.pop(parent)
        inherited = phases.get(parent, 0)
        for span in reversed(line):
            inherited |= phases[span]
            phases[span] = inherited
    return phases
