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
    rest = list(itertools.takewhile(lambda each: each.step < ended, rest))
    has_ended = any(isinstance(each, events.EndOfEpoch) for each in rest)
    if not isinstance(event, events.Batch):
        return []
    if finding.rule is Rule.LOST_ERROR:
        has_raised = any(isinstance(each, events.Raised) for each in rest)
        return [Clue.MAY_BE_LATE] * (has_raised or not has_ended)
    if finding.rule not in (Rule.OUT_OF_ORDER, Rule.REPEATED):
        return []
    reads = [e.step for e in before if isinstance(e, events.Read) and e.sample == event.samples[0]]
    if reads and max(reads) < began:
        return [Clue.STALE]
    later = [sample for e in rest if isinstance(e, events.Batch) for sample in e.samples]
    if finding.rule is Rule.REPEATED or len(set(later)) < len(later):
        return []
    return [Clue.SKIPPED] * has_ended if later == sorted(later) else [Clue.OVERTAKEN]
