"""What the rest of an epoch tells about its first wrong batch.

A clue changes no verdict. It lets two findings be seen as one bug, and gives that a better title.
"""

import itertools

from ... import steps
from ...core.details import Clue
from ...findings import Finding, Rule
from ...protocol import events
from ..history import History


def clues_to(finding: Finding, history: History, position: int) -> list[Clue]:
    """`position` is that of the event that was found to be wrong."""
    event, program = history.events[position], history.program
    starts = [at for at, step in enumerate(program) if isinstance(step, steps.Iter | steps.Reset)]
    began = max((at for at in starts if at <= event.step), default=0)
    ended = min((at for at in starts if at > event.step), default=len(program))
    before, rest = history.events[:position], history.events[position:]
    rest = list(itertools.takewhile(lambda event: event.step < ended, rest))
    has_ended = any(isinstance(event, events.EndOfEpoch) for event in rest)
    if not isinstance(event, events.Batch):
        return []
    if finding.rule is Rule.LOST_ERROR:
        has_raised = any(isinstance(event, events.Raised) for event in rest)
        return [Clue.MAY_BE_LATE] if has_raised or not has_ended else []
    if finding.rule not in (Rule.OUT_OF_ORDER, Rule.REPEATED):
        return []
    reads = [
        read.step
        for read in before
        if isinstance(read, events.Read) and read.sample == event.samples[0]
    ]
    # A loader may begin to read when it is built, before any epoch.
    if reads and max(reads) < began and began > min(starts, default=0):
        return [Clue.STALE]
    later = [
        sample for event in rest if isinstance(event, events.Batch) for sample in event.samples
    ]
    if finding.rule is Rule.REPEATED or len(set(later)) < len(later):
        return []
    if later != sorted(later):
        return [Clue.OVERTAKEN]
    return [Clue.SKIPPED] if has_ended else []
