"""Did the program end as it meant to, and quietly?"""

import re
import signal
from collections.abc import Iterator, Sequence

from ... import steps
from ...core.stacks import Stack
from ...datasets.spec import FAILURE_MESSAGE
from ...findings import Finding, Rule
from ...steps.ordering import state_after
from ...subject import events
from ..history import History, Signalled

_NOISE = re.compile(
    r"^.*?(?:Traceback \(most recent call last\)|Exception ignored|Exception in thread"
    r"|Fatal Python error|terminate called)",
    re.MULTILINE,
)
_FRAME = re.compile(r'File "(.*)", line (\d{1,9}),? in (.*)')
_ERROR_LINE = re.compile(r"^[\w.]+(?:Error|Exception|Interrupt|Exit|Empty|Full)\b.*", re.MULTILINE)
_SHOWN = 3000


def check_exit_status(history: History) -> Iterator[Finding]:
    ending = history.program[-1]
    assert isinstance(ending, steps.Exit)
    early = history.last_step < len(history.program) - 1
    if closed := history.first(events.DescriptorsClosed):
        message = "the loader closed descriptors that belong to the program"
        yield Rule.DESCRIPTORS.broken(max(0, closed.step), message)
        return
    if survived := history.first(events.Survived):
        message = f"the loader keeps {ending.how} from ending the program"
        yield Rule.SURVIVED.broken(survived.step, message)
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
        output=history.printed()[-_SHOWN:].strip() or None,
    )


def describe_status(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    names = {number.value: number.name for number in signal.Signals}
    return f"was killed by {names.get(-status, f'signal {-status}')}"


def printed_frames(text: str) -> list[tuple[str, int, str]]:
    return [(file, int(line), function) for file, line, function in _FRAME.findall(text)]


def check_output(history: History) -> Iterator[Finding]:
    """Tracebacks that no injected fault accounts for. Those printed on import are not judged."""
    if history.status is not None and any(check_exit_status(history)):
        return  # The finding about the crash shows the output.
    for step, printed in history.output.items():
        match = _NOISE.search(printed)
        if match is None or step == events.LOADING:
            continue
        text = history.printed(since_step=step)[match.start() :]
        if _is_provoked(history, step) or FAILURE_MESSAGE in text:
            return
        error = (_ERROR_LINE.findall(text) or [text.partition("\n")[0]])[0]
        frames = [history.frame(*each) for each in printed_frames(text.partition(error)[0])]
        yield Rule.TRACEBACK.broken(
            step,
            f"a traceback was printed: {error[:200]}",
            stacks=[Stack("printed", frames[::-1])] if frames else [],
            output=text[:_SHOWN].rstrip(),
        )
        return


def _is_provoked(history: History, step: int) -> bool:
    """A loader may well say that a worker died or that a sample would not pickle."""
    contract = history.capabilities.contract
    # In a cycle finalisers run in any order, and multiprocessing's own then close a pipe twice.
    if any(getattr(each, "cycle", False) for each in history.program[:step]):
        return True
    ending = history.program[step]
    if isinstance(ending, steps.Exit) and ending.status < 0:
        is_interrupt = ending.how == "SIGINT"
        if not (contract.quiet_on_interrupt if is_interrupt else contract.survives_signals):
            return True
    return any(
        isinstance(event, events.WorkerDied)
        or (isinstance(event, Signalled) and event.to_group and not contract.survives_signals)
        or (isinstance(event, events.Read) and event.sample in history.scenario.dataset.unsendable)
        for event in history.events
        if event.step <= step
    )


def check_late_reads(history: History) -> Iterator[Finding]:
    """A dropped loader must not start new batches among the exit hooks, even if it hides the error.

    One that only finishes the batch in flight, and prints nothing, does no harm.
    """
    scenario = history.scenario
    state, hook = state_after(scenario.steps), history.first(events.ModeLeft)
    let_go = not state.has_loader and not state.iterators and steps.Collect() in scenario.steps
    # Only then do we know which sample starts a batch, and that its read did not race the drop.
    is_clear_cut = (
        scenario.probe.is_indexed
        and not scenario.options.shuffle
        and "batch_size" in history.capabilities.options_for(scenario)
        and _was_idle_when_dropped(scenario.steps)
    )
    if hook is None or not let_go or not is_clear_cut:
        return
    late = {read.sample for read in history.all(events.Read) if read.time > hook.time}
    for failed in history.all(events.TransformFailed):
        if failed.sample in late and failed.sample % scenario.options.batch_size == 0:
            message = "the dropped loader began a new batch after an exit hook had run"
            expected = "no transform after the hook"
            yield Rule.LATE_TRANSFORM.broken(failed.step, message, expected, failed.message)
            return


def _was_idle_when_dropped(played: Sequence[steps.Step]) -> bool:
    is_idle = dropped_idle = True
    for step in played:
        if isinstance(step, steps.Delay):
            return False
        if isinstance(step, steps.Fill):
            is_idle = True
        elif isinstance(step, steps.Break):
            dropped_idle &= is_idle
        elif isinstance(step, steps.IteratorStep | steps.Release):
            is_idle = False
    return dropped_idle
