"""Did the program end as it meant to?"""

import signal
from collections.abc import Iterator

from ... import steps
from ...core.predicates import Exits, Measure, never
from ...findings import Finding, Rule
from ...protocol import events
from ..history import History
from ..lifecycle import SHOWN


def check_exit_status(history: History) -> Iterator[Finding]:
    ending = history.program[-1]
    assert isinstance(ending, steps.Exit)
    early = history.last_step < len(history.program) - 1
    if closed := history.first(events.DescriptorsClosed):
        message = "the loader closed descriptors that belong to the program"
        yield Rule.DESCRIPTORS.broken(
            max(0, closed.step), message, predicate=never(Measure.CLOSED_DESCRIPTORS)
        )
        return
    if survived := history.first(events.Survived):
        message = f"the loader keeps {ending.how} from ending the program"
        yield Rule.SURVIVED.broken(
            survived.step, message, predicate=never(Measure.SURVIVED_SIGNALS)
        )
        return
    # A loader may turn a signal into an orderly exit, with any status.
    if history.status is None or (
        not early and (history.status == ending.status or ending.how in ("SIGINT", "SIGTERM"))
    ):
        return
    yield Rule.EXIT_STATUS.broken(
        max(0, history.last_step),
        f"the program {describe_status(history.status)}",
        "it goes on to the next step" if early else f"it {describe_status(ending.status)}",
        f"it {describe_status(history.status)}",
        output=history.printed()[-SHOWN:].strip() or None,
        exit_status=history.status,
        predicate=Exits(),
    )


def describe_status(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    names = {number.value: number.name for number in signal.Signals}
    return f"was killed by {names.get(-status, f'signal {-status}')}"
