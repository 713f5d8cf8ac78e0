"""Does what the program has ended say so, where the contract promises that?"""

from collections.abc import Iterator

from ... import steps
from ...core.predicates import Measure, never
from ...findings import Finding, Rule
from ...protocol.events import Answered, EndOfEpoch, Raised, StepBegan
from ..history import History


def check_reuse(history: History) -> Iterator[Finding]:
    """An iterator that has had its end, or an error, may go on saying that it is at its end."""
    if not history.capabilities.contract.ends_loudly:
        return
    is_persistent = history.scenario.options.persistent_workers
    is_reading = is_cut_short = False
    for event in history.events:
        match event, history.program[event.step]:
            case StepBegan(), steps.Iter(iterator=0) | steps.Reset(iterator=0):
                is_reading, is_cut_short = True, False
            case EndOfEpoch() | Raised(), steps.IteratorStep(iterator=0):
                is_reading = is_cut_short = False
            case StepBegan(), steps.Iter() | steps.Reset() if is_persistent:
                is_cut_short = is_reading
            case StepBegan(), steps.Close():
                is_cut_short = is_reading
            case Answered(with_a_batch=gave), steps.Reuse(what=what):
                if what == "loader" or is_cut_short:
                    yield Rule.STILL_ANSWERS.broken(
                        event.step,
                        f"the {what} had been ended, and raised no error",
                        "an error",
                        "a batch" if gave else "the end of the epoch",
                        subject=what,
                        predicate=never(Measure.ANSWERS, [event.step]),
                    )
