"""Were the dataset's hooks called in order and once, and did their errors arrive?

A loader may call a hook from a thread that runs ahead of the consumer, or only as the next epoch
starts. So calls are placed among the dataset's reads, and not among the consumer's steps.
"""

import itertools
from collections.abc import Iterator

from ... import steps
from ...core.details import HookProblem
from ...core.predicates import Bounded, Measure, Raises, never
from ...datasets.spec import FAILURE_MESSAGE
from ...findings import Finding, Rule
from ...protocol.events import HookCalled, Raised, Read
from ..history import History
from .epochs import epochs_in

BEGIN, END = "on_epoch_begin", "on_epoch_end"


def check_hooks(history: History) -> Iterator[Finding]:
    """Only plain, whole epochs are judged. What is owed after a break is not agreed."""
    scenario, epochs = history.scenario, epochs_in(history)
    is_plain = all(epoch.finished and not epoch.build for epoch in epochs) and not scenario.has(
        steps.Fork, steps.BuildSecond, steps.Load, steps.ResumeElsewhere, steps.KillWorker
    )
    if not (scenario.dataset.hooks and epochs and is_plain) or history.has(Raised):
        return
    for hook in (BEGIN, END):
        if problem := _problem_of(hook, history, len(epochs)):
            message = f"the dataset's {hook}() {problem}"
            expected = f"one call {'before' if hook == BEGIN else 'after'} each epoch's reads"
            calls = sum(event.name == hook for event in history.all(HookCalled))
            received = f"{calls} in {len(epochs)} epochs, and one that {problem}"
            yield Rule.HOOKS.broken(
                epochs[-1].last_step,
                message,
                expected,
                received,
                subject=hook,
                hook_problem=problem,
                predicate=_bound_on(hook, problem, len(epochs), scenario.dataset.length),
            )
            return


def _bound_on(hook: str, problem: HookProblem, epochs: int, length: int) -> Bounded:
    if problem is HookProblem.TOO_LATE:
        return never(Measure.READS_BEFORE_HOOK, of=hook)
    if problem is HookProblem.TOO_SELDOM:
        return Bounded(measure=Measure.HOOK_CALLS, least=epochs - (hook == END), of=hook)
    return Bounded(measure=Measure.SAMPLES_BETWEEN_HOOKS, least=length, of=hook)


def _problem_of(hook: str, history: History, epochs: int) -> HookProblem | None:
    calls = [event for event in history.all(HookCalled) if event.name == hook]
    if not calls:
        return None
    whole = {sample for epoch in epochs_in(history)[:1] for sample in epoch.samples}
    for pid in dict.fromkeys(call.pid for call in calls):
        spans = _reads_around(hook, pid, history)
        # A worker process has a copy of its own, and may be given any part of an epoch, or none.
        in_a_worker = history.is_in_a_child(next(call for call in calls if call.pid == pid))
        if hook == BEGIN and any(read.pid == pid or not in_a_worker for read in spans[0]):
            return HookProblem.TOO_LATE
        between = spans[1:-1] if hook == BEGIN else spans[:-1]
        least = (
            min(1, len(whole)) if in_a_worker or history.scenario.options.drop_last else len(whole)
        )
        if any(len({read.sample for read in span}) < least for span in between):
            return HookProblem.TOO_SOON
    return HookProblem.TOO_SELDOM if len(calls) < epochs - (hook == END) else None


def _reads_around(hook: str, pid: int, history: History) -> list[list[Read]]:
    """The reads before the process's first call, between each two, and after its last."""
    spans: list[list[Read]] = [[]]
    for event in history.events:
        if isinstance(event, Read):
            spans[-1].append(event)
        elif isinstance(event, HookCalled) and (event.name, event.pid) == (hook, pid):
            spans.append([])
    return spans


def check_hook_errors(history: History) -> Iterator[Finding]:
    """The error may come as late as the next epoch's end."""
    hook = history.scenario.dataset.failing_hook
    failed = next((event for event in history.all(HookCalled) if event.name == hook), None)
    if failed is None or history.has(Raised):
        return
    ended = [
        epoch for epoch in epochs_in(history) if epoch.finished and epoch.last_step >= failed.step
    ]
    if len(ended) > (hook == END):
        yield Rule.LOST_ERROR.broken(
            ended[-1].last_step,
            f"the dataset's {hook}() raised an error that never reached the consumer",
            f"an error that says '{FAILURE_MESSAGE}s, in {hook}()'",
            "the end of the epoch",
            predicate=Raises(),
        )


def check_open_file(history: History) -> Iterator[Finding]:
    """Two processes that read through one opening of a file move each other's offset."""
    if all(event.name != "reopen" for event in history.all(HookCalled)):
        return
    reads = sorted(
        (read for read in history.all(Read) if read.opened_by), key=lambda read: read.opened_by
    )
    for _, same_file in itertools.groupby(reads, lambda read: read.opened_by):
        *_, last = sharing = list(same_file)
        if len(readers := {read.pid for read in sharing}) > 1:
            yield Rule.SHARED_FILE.broken(
                last.step,
                "worker processes read through a file that they did not open themselves",
                "reopen() in each worker process, before its first read",
                f"{len(readers)} processes on one file offset",
                predicate=Bounded(measure=Measure.READERS_OF_ONE_FILE, most=1),
            )
            return
