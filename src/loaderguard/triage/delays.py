"""Where a thread can be preempted, from the lines that a profiled run has recorded."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from .. import steps
from ..findings import Finding
from ..judge.history import History
from ..protocol.events import LineRan, Read
from ..scenario import Scenario
from ..steps.ordering import repaired
from .shrink import with_fills

_LINES_BEFORE_BLOCKING = 6
_ROUNDS_OF_A_POLL = 2
_NAME = re.compile(r"(?<![\w'\"])(?!self\b)[^\W\d]\w*")
_CHANGED = re.compile(r"\.(\w+) *[-+|,]?=[^=]|(\w+)(?:\.\w+\(|\[.*\] *=[^=])|^with .*?(\w+):")
_CHANNELS = {
    "<queue>": r"\.((put|get|send|recv)(_nowait|_bytes)?|poll|qsize)\(|\.(empty|full)\(\)",
    "<signal>": r"\.((is_)?set|clear|wait(_for)?|notify(_all)?|acquire|release)\(",
    "<value>": r"\.value\b",
}
"""The two ends of one queue, event or shared value often have different names."""


@dataclass(frozen=True)
class Candidate:
    """One run of one line."""

    event: LineRan
    index: int
    """Its place among the history's events."""
    position: int
    """Where in the steps its delay goes: after the latest wait, when the loader is at rest."""
    hit: int
    shared: frozenset[str]
    """The names in the line that another thread uses too."""
    just_shared: frozenset[str]
    """Those of the line that its thread ran before."""
    is_before_blocking: bool = False
    """Whether it is among the last lines that its thread ran."""

    @property
    def line(self) -> tuple[str, str, object]:
        return _line_of(self.event)

    @property
    def around(self) -> frozenset[str]:
        return self.shared | self.just_shared

    @property
    def thread(self) -> tuple[int, int]:
        return self.event.pid, self.event.thread

    def applied_to(self, scenario: Scenario, seconds: float = steps.Delay.seconds) -> Scenario:
        event, at = self.event, self.position
        while at < len(scenario.steps) and isinstance(scenario.steps[at], steps.Delay):
            at += 1
        before, after = scenario.steps[:at], scenario.steps[at:]
        collects = steps.Break(cycle=True) in before
        delay = steps.Delay(
            event.file, event.function, event.line, self.hit, seconds, collects, event.source
        )
        return replace(scenario, steps=[*before, delay, *after])


def runs_in(profile: History) -> list[Candidate]:
    """Each run of each line, but for the later rounds of a poll. One thread alone has no races."""
    ran = list(profile.all(LineRan))
    work: list[LineRan | Read] = [*ran, *profile.all(Read)]
    if not any(map(profile.is_in_background, work)):
        return []
    shared, runs, position = _shared_names(ran), [], 0
    hits: Counter[object] = Counter()
    rounds: Counter[object] = Counter()
    latest: dict[object, frozenset[str]] = defaultdict(frozenset)
    for index, event in enumerate(profile.events):
        if not isinstance(event, LineRan):
            rounds.clear()
            if event.step > position + 1 and profile.program[event.step - 1] == steps.Fill():
                position = event.step - 1
                hits.clear()
        elif event.step > 0:
            thread, line = (event.pid, event.thread), _line_of(event)
            hits[event.pid, line] += 1
            rounds[thread, line] += 1
            names = _names_in(event.source) & shared[event.pid]
            if rounds[thread, line] <= _ROUNDS_OF_A_POLL:
                hit = hits[event.pid, line]
                runs.append(Candidate(event, index, position, hit, names, latest[thread]))
            latest[thread] = names
    return runs


def candidates_among(runs: Iterable[Candidate]) -> list[Candidate]:
    """Between two waits, each thread's last run of a line, its first, and its last but one."""
    by_thread: dict[object, list[Candidate]] = defaultdict(list)
    for run in runs:
        by_thread[run.position, run.thread].append(run)
    chosen: dict[object, Candidate] = {}
    for trail in by_thread.values():
        by_line: dict[object, list[Candidate]] = defaultdict(list)
        for left, run in enumerate(reversed(trail)):
            by_line[run.line].append(replace(run, is_before_blocking=left < _LINES_BEFORE_BLOCKING))
        for same in by_line.values():
            for run in (same[0], same[-1], *same[1:2]):
                chosen.setdefault((run.position, run.line, run.hit), run)
    return list(chosen.values())


def _line_of(event: LineRan) -> tuple[str, str, object]:
    """What a delay counts as one line."""
    return event.file, event.function, event.source or event.line


def _shared_names(ran: list[LineRan]) -> dict[int, set[str]]:
    """By process, the names that two of its threads use, and that some line may change.

    Separate processes share only channels.
    """
    lines = {(event.pid, event.thread, event.source) for event in ran}
    uses = {(pid, thread, name) for pid, thread, source in lines for name in _names_in(source)}
    in_all = Counter(name for *_, name in uses)
    in_one = Counter((pid, name) for pid, _, name in uses)
    later = {event.source for event in ran if event.function != "__init__"}
    changed = {"".join(match) for source in later for match in _CHANGED.findall(source)}
    channels = {name for name in _CHANNELS if in_all[name] > 1}
    pids = {event.pid for event in ran}
    return {pid: channels | {name for name in changed if in_one[pid, name] > 1} for pid in pids}


@functools.cache
def _names_in(source: str) -> frozenset[str]:
    channels = (name for name, use in _CHANNELS.items() if re.search(use, source))
    return frozenset([*_NAME.findall(source), *channels])


def steadier(
    scenario: Scenario, finding: Finding, profile: Callable[[Scenario], History]
) -> Iterator[Scenario]:
    """Delays that may turn a failure that comes and goes into a sure one, the likeliest first.

    The surest catches a thread that was idle, and that one more batch has woken.
    """
    suspects = {stack.place.function for stack in finding.stacks if stack.place}
    listed = [
        step
        for step in scenario.steps[: finding.step]
        if not isinstance(step, steps.Delay | steps.Fill)
    ]
    ranked = []
    for extra in ([steps.Next()], []):
        base = replace(scenario, steps=with_fills(repaired([*listed[:-1], *extra, *listed[-1:]])))
        history = profile(base)
        for run in candidates_among(runs_in(history)):
            is_caught = run.is_before_blocking and history.is_in_background(run.event)
            promise = is_caught, run.event.function in suspects, run.position, bool(run.shared)
            ranked.append((promise, run.applied_to(base)))
    yield from (option for _, option in sorted(ranked, key=lambda pair: pair[0], reverse=True))
