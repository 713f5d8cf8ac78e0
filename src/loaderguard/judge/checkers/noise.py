"""Did the program print a traceback, or run a transform, that it should not have?"""

import re
from collections.abc import Iterator

from ... import steps
from ...core.details import PrintedError
from ...core.predicates import Measure, never
from ...core.stacks import Owner
from ...datasets.spec import FAILURE_MESSAGE
from ...findings import Finding, Rule
from ...protocol import events
from ..history import History, Signalled
from ..lifecycle import most_telling, traceback_printed
from ..tracebacks import Traceback, tracebacks_in
from .ending import check_exit_status

_OF_A_DEATH = re.compile(
    r"EOFError|BrokenP|Connection\w*Error|FileNotFoundError|UnpicklingError|end of file|killed"
    r"|(?:worker|process|child|pid).*(?:died|dead|exit|terminat|unexpected|abort|crash)",
    re.IGNORECASE,
)
"""What a process says when the one at the other end of its pipe is gone."""
_OF_A_CYCLE = re.compile(r"Bad file descriptor|handle is closed")
"""In a cycle finalisers run in any order, and multiprocessing's own then close a pipe twice."""
_OF_A_WORKER = re.compile(r"Exception in thread|^Process \S+:")
_AT_WORK = (steps.Build, steps.Iter, steps.Next, steps.Finish, steps.SupervisorStep)


def check_output(history: History) -> Iterator[Finding]:
    """Each traceback needs its own excuse. Those printed on import are not judged."""
    if history.status is not None and any(check_exit_status(history)):
        return  # The finding about the crash shows the output.
    unexcused: dict[PrintedError, tuple[int, Traceback]] = {}
    for step, printed in printed_tracebacks(history):
        if _is_provoked(history, step, printed) or _was_handled(history, step, printed):
            continue
        if not any(_is_part_of(printed, earlier) for _, earlier in unexcused.values()):
            unexcused.setdefault(_name_of(history, printed), (step, printed))
    crashes = {name: found for name, found in unexcused.items() if found[1].is_a_crash}
    noise = {
        name: (step, printed)
        for name, (step, printed) in unexcused.items()
        # Whether the loader gets to report the crashed worker is a race.
        if name not in crashes and not (crashes and _OF_A_DEATH.search("\n".join(printed.errors)))
    }
    of_the_crash = {name: found for name, found in unexcused.items() if name not in noise}
    for errors, shown in ((crashes, of_the_crash), (noise, noise)):
        if errors:
            tracebacks = [printed for _, printed in shown.values()]
            first = most_telling(tracebacks)
            step = next(step for step, printed in shown.values() if printed is first)
            yield traceback_printed(step, tracebacks, history.frame, list(errors))


def printed_tracebacks(history: History) -> Iterator[tuple[int, Traceback]]:
    """Each comes with the step in which it began."""
    output = {step: text for step, text in history.output.items() if step != events.LOADING}
    steps_left, step, end = iter(output.items()), 0, 0
    for traceback in tracebacks_in("".join(output.values())):
        # Its first line may begin with what an earlier step left unfinished.
        while traceback.offset + len(traceback.lines[0]) > end:
            step, text = next(steps_left)
            end += len(text)
        yield step, traceback


def _is_part_of(printed: Traceback, earlier: Traceback) -> bool:
    """Two workers that print at once cut each other's chains of exceptions into pieces."""
    causes = len(re.findall("During handling of the above|was the direct cause", earlier.text))
    return printed.error in earlier.errors[1:] or 0 < len(earlier.errors) <= causes


def _name_of(history: History, printed: Traceback) -> PrintedError:
    frames = (history.frame(*frame) for frame in reversed(printed.frames))
    frame = next((frame for frame in frames if frame.owner is Owner.LOADER), None)
    name = re.sub(r"[\d#]+", "", printed.error.partition(":")[0])[:60].strip()
    return PrintedError(name, frame.name if frame else None)


def _was_handled(history: History, step: int, printed: Traceback) -> bool:
    """The loader caught the exception, and logged it or printed it while it was at work.

    One that it prints each time that it stops is noise all the same.
    """
    if printed.is_uncaught:
        return False
    names = {error.partition(":")[0].rpartition(".")[2] for error in printed.errors}
    if any(event.type in names for event in history.all(events.Logged)):
        return True
    is_its_own = history.frame(*printed.frames[0]).owner is Owner.LOADER
    return is_its_own and isinstance(history.program[step], _AT_WORK)


def _is_provoked(history: History, step: int, printed: Traceback) -> bool:
    """A loader may say that a sample failed or that a worker died, if one did."""
    contract, said = history.capabilities.contract, "\n".join(printed.errors)
    so_far = [event for event in history.events if event.step <= step]
    done, dataset = history.program[: step + 1], history.scenario.dataset
    ending = done[-1].how if isinstance(done[-1], steps.Exit) else None
    if FAILURE_MESSAGE in printed.text or (ending == "SIGTERM" and ending in printed.text):
        return True
    # A worker that dies of a refused sample may print that only after the consumer has gone on.
    is_of_a_read = isinstance(done[-1], _AT_WORK) or _OF_A_WORKER.search(printed.lines[0])
    if dataset.may_be_refused and is_of_a_read and history.has(events.Raised):
        return True
    if _OF_A_CYCLE.search(said) and any(getattr(earlier, "cycle", False) for earlier in done):
        return True
    unsendable = any(
        isinstance(event, events.Read) and event.sample in dataset.unsendable for event in so_far
    )
    if unsendable and "pickl" in said.lower():
        return True
    signalled = any(isinstance(event, Signalled) and event.to_group for event in so_far)
    interrupted = (ending == "SIGINT" and not contract.quiet_on_interrupt) or (
        signalled and not contract.survives_signals
    )
    if interrupted and "KeyboardInterrupt" in printed.text:
        return True
    may_have_died = (
        interrupted
        or unsendable
        or any(isinstance(event, events.WorkerDied) for event in so_far)
        or (ending in ("SIGTERM", "SIGKILL") and not contract.survives_signals)
    )
    return may_have_died and bool(_OF_A_DEATH.search(said) or not printed.errors)


def check_late_transform(history: History) -> Iterator[Finding]:
    """A real transform prints its own failure, so it is no help that the loader hides it."""
    hook = history.first(events.ModeLeft)
    for failed in history.all(events.TransformFailed):
        if hook is not None and failed.time > hook.time:
            message = "a transform failed, because the loader ran it after an exit hook"
            expected = "no read once the exit has begun"
            yield Rule.LATE_TRANSFORM.broken(
                failed.step,
                message,
                expected,
                failed.message,
                predicate=never(Measure.LATE_TRANSFORMS),
            )
            return
