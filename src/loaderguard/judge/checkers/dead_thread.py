"""Did a thread of the loader die of an error in the epoch that then hung, or ended early?"""

from dataclasses import replace

from ... import steps
from ...core.stacks import Owner
from ...findings import Finding, Kind, Rule
from ..history import History
from ..lifecycle import SHOWN
from .noise import printed_tracebacks


def with_dead_thread(finding: Finding, history: History) -> Finding:
    """The finding, with the function that such a thread ran and with its traceback."""
    program = history.program
    is_unreported = finding.kind is Kind.HANG or finding.rule in (Rule.SHORT_EPOCH, Rule.LOST_ERROR)
    if not is_unreported or not isinstance(program[finding.step], steps.Next | steps.Finish):
        return finding
    starts = [at for at, step in enumerate(program) if step.starts_epoch]
    began = max((at for at in starts if at <= finding.step), default=0)
    # A thread that ends the epoch in a `finally` prints its error only afterwards.
    ended = min((at for at in starts if at > finding.step), default=len(program))
    for step, printed in printed_tracebacks(history):
        frames = (history.frame(*frame) for frame in printed.frames_of_its_thread)
        entry = next((frame for frame in frames if frame.owner is Owner.LOADER), None)
        if entry and began <= step < ended:
            finding = finding.with_details(dead_thread=entry.name)
            return replace(finding, output=printed.text[-SHOWN:].rstrip())
    return finding
