"""Did the program end as it meant to, and quietly?"""

import re
import signal
from collections.abc import Iterator, Sequence

from .. import steps
from ..capabilities import Capabilities
from ..findings import Finding, Kind, Rule
from ..history import History
from ..ordering import state_after
from ..stacks import Stack
from ..subject.probe import FAILURE_MESSAGE

_NOISE = re.compile(
    rb"^.*?(?:Traceback \(most recent call last\)|Exception ignored|Exception in thread"
    rb"|Fatal Python error|terminate called)",
    re.MULTILINE,
)
_FRAME = re.compile(r'File "(.*)", line (\d+),? in (.*)')
_ERROR_LINE = re.compile(r"^[\w.]+(?:Error|Exception|Interrupt|Exit|Empty|Full)\b.*", re.MULTILINE)
_SHOWN = 3000


def check_exit_status(history: History, target: Capabilities) -> Iterator[Finding]:
    program = history.scenario.program
    ending = program[-1]
    assert isinstance(ending, steps.Exit)
    early = history.last_step < len(program) - 1
    if closed := history.first("descriptors-closed"):
        message = "the loader closed descriptors that belong to the program"
        yield Finding(Kind.CRASH, max(0, closed.step), message, rule=Rule.DESCRIPTORS)
        return
    if survived := history.first("survived"):
        message = f"the loader keeps {ending.how} from ending the program"
        yield Finding(Kind.HANG, survived.step, message, rule=Rule.SURVIVED)
        return
    # A loader may turn a signal into an orderly exit, with any status.
    if history.status is None or (
        not early and (history.status == ending.status or ending.how in ("SIGINT", "SIGTERM"))
    ):
        return
    text = history.output[-_SHOWN:].decode(errors="replace").strip()
    yield Finding(
        Kind.CRASH,
        max(0, history.last_step),
        f"the program {spell_status(history.status)}",
        "it goes on to the next step" if early else f"it {spell_status(ending.status)}",
        f"it {spell_status(history.status)}",
        output=text or None,
    )


def spell_status(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    names = {number.value: number.name for number in signal.Signals}
    return f"was killed by {names.get(-status, f'signal {-status}')}"


def check_output(history: History, target: Capabilities) -> Iterator[Finding]:
    """Tracebacks that no injected fault accounts for. Those printed on import are not judged."""
    if history.status is not None and any(check_exit_status(history, target)):
        return  # the crash's finding shows the output
    begins = list(history.of_kind("step"))
    offsets = [max(0, event["output_offset"] - history.output_start) for event in begins]
    for event, start, end in zip(
        begins, offsets, [*offsets[1:], len(history.output)], strict=False
    ):
        match = _NOISE.search(history.output[start:end])
        if match is None:
            continue
        text = history.output[start + match.start() :].decode(errors="replace")
        if _is_provoked(history, target, event.step) or FAILURE_MESSAGE in text:
            return
        errors = _ERROR_LINE.findall(text) or [text.partition("\n")[0]]
        first_traceback = text.partition(errors[0])[0]
        frames = [
            history.frame(file, int(line), name)
            for file, line, name in _FRAME.findall(first_traceback)
        ]
        message = f"a traceback was printed: {errors[0][:200]}"
        stacks = [Stack("printed", frames[::-1])] if frames else []
        yield Finding(
            Kind.EXIT_NOISE, event.step, message, stacks=stacks, output=text[:_SHOWN].rstrip()
        )
        return


def _is_provoked(history: History, target: Capabilities, step: int) -> bool:
    """A loader may well say that a worker died or a sample would not pickle."""
    # In a cycle finalisers run in any order, and multiprocessing's own then close a pipe twice.
    if any(getattr(each, "cycle", False) for each in history.scenario.program[:step]):
        return True
    ending = history.scenario.program[step]
    if isinstance(ending, steps.Exit) and ending.status < 0:
        contract = target.contract
        if not (
            contract.quiet_on_interrupt if ending.how == "SIGINT" else contract.survives_signals
        ):
            return True
    return any(
        event.kind == "killed"
        or (
            event.kind == "signalled"
            and event["to"] == "group"
            and not target.contract.survives_signals
        )
        or (event.kind == "read" and event["sample"] in history.scenario.dataset.unsendable)
        for event in history.events
        if event.step <= step
    )


def check_late_reads(history: History, target: Capabilities) -> Iterator[Finding]:
    """A dropped loader that starts new batches among the exit hooks, even if it hides the error.

    One that only finishes the batch in flight, and prints nothing, does no harm.
    """
    scenario = history.scenario
    state, hook = state_after(scenario.steps), history.first("mode-hook")
    let_go = not state.has_loader and not state.iterators and steps.Collect() in scenario.steps
    # Only then is the batch that a sample starts known, and the read no race with the drop.
    is_clear_cut = (
        scenario.dataset.kind == "map"
        and not scenario.options.shuffle
        and "batch_size" in target.options_for(scenario)
        and _was_at_rest_when_dropped(scenario.steps)
    )
    if hook is None or not let_go or not is_clear_cut:
        return
    late = {event["sample"] for event in history.of_kind("read") if event.time > hook.time}
    for event in history.of_kind("transform-failed"):
        if event["sample"] in late and event["sample"] % scenario.options.batch_size == 0:
            message = "the dropped loader began a new batch after an exit hook had run"
            yield Finding(
                Kind.EXIT_NOISE,
                event.step,
                message,
                "no transform after the hook",
                event["message"],
            )
            return


def _was_at_rest_when_dropped(played: Sequence[steps.Step]) -> bool:
    at_rest = dropped_at_rest = True
    for step in played:
        if isinstance(step, steps.Delay):
            return False
        if isinstance(step, steps.Fill):
            at_rest = True
        elif isinstance(step, steps.Break):
            dropped_at_rest &= at_rest
        elif isinstance(step, steps.IteratorStep | steps.Release):
            at_rest = False
    return dropped_at_rest
