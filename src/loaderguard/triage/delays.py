"""Where a thread can be preempted, from the lines that a profiled run has recorded."""

from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from .. import steps
from ..findings import Finding
from ..judge.history import History
from ..protocol.events import LineRan, Started
from ..scenario import Scenario
from ..steps.ordering import repaired
from .shrink import with_fills

_LINES_BEFORE_BLOCKING = 6


@dataclass(frozen=True)
class Candidate:
    delay: steps.Delay
    position: int
    """Where in the steps it goes."""
    context: tuple[object, ...]
    is_before_blocking: bool
    """Whether it is among the last lines that a background thread ran before it had to wait."""
    is_before_a_stop: bool

    def applied_to(self, scenario: Scenario) -> Scenario:
        before, after = scenario.steps[: self.position], scenario.steps[self.position :]
        return replace(scenario, steps=[*before, self.delay, *after])


def steadier(
    scenario: Scenario, finding: Finding, profile: Callable[[Scenario], History]
) -> Iterator[Scenario]:
    """Delays that may turn a failure that comes and goes into a sure one, the likeliest first.

    The surest catches a thread that was idle, and that one more batch has woken. The line that
    first showed the failure is often only next to the real window.
    """
    delays = [step for step in scenario.steps if isinstance(step, steps.Delay)]
    functions = {step.function for step in delays}
    functions.update(stack.place.function for stack in finding.stacks if stack.place)
    listed = [
        step for step in scenario.steps[: finding.step] if step not in (*delays, steps.Fill())
    ]
    ranked = []
    for extra in ([steps.Next()], []):
        base = replace(scenario, steps=with_fills(repaired([*listed[:-1], *extra, *listed[-1:]])))
        ranked += [
            (_promise(candidate, functions), candidate.applied_to(base))
            for candidate in candidates_in(profile(base))
        ]
    yield from (option for _, option in sorted(ranked, key=lambda pair: pair[0], reverse=True))


def _promise(candidate: Candidate, suspects: set[str]) -> tuple[int, ...]:
    is_suspect = candidate.delay.function in suspects
    return candidate.is_before_blocking, is_suspect + candidate.is_before_a_stop


def candidates_in(profile: History) -> Iterator[Candidate]:
    """Each line that ran between two waits, at its first hit there and at its last."""
    lines = [event for event in profile.all(LineRan) if event.step > 0]
    if not profile.has(Started) or len({(event.pid, event.thread) for event in lines}) < 2:
        return
    program = profile.scenario.program
    waits = [number for number, step in enumerate(program) if isinstance(step, steps.Fill)]
    hits: Counter[tuple[int, int, str, str, int]] = Counter()
    trails: dict[object, deque[object]] = {}
    for event in lines:
        start = max((wait for wait in waits if wait < event.step), default=0)
        key = start, event.pid, event.file, event.function, event.line
        hits[key] += 1
        if profile.is_in_background(event):
            trail = trails.setdefault(
                (start, event.pid, event.thread), deque(maxlen=_LINES_BEFORE_BLOCKING)
            )
            trail.append(key)
    before_blocking = {key for trail in trails.values() for key in trail}
    for key, count in hits.items():
        start, _, file, function, line = key
        end = min((wait for wait in waits if wait > start), default=None)
        following = None if end is None else program[end + 1]
        stops_it = isinstance(following, steps.Break | steps.Reset | steps.Close)
        has_garbage = steps.Break(cycle=True) in program[: end or len(program)]
        for hit in {1, count}:
            is_last = hit == count
            context = file, line, is_last, program[start + 1].name, following and following.name
            yield Candidate(
                steps.Delay(file, function, line, hit, collects=has_garbage),
                start,
                (*context, has_garbage),
                is_last and key in before_blocking,
                is_last and stops_it,
            )
