"""Does each option that the target accepts do what its name says?"""

from collections.abc import Iterator

from ... import steps
from ...core.predicates import Bounded, Measure, never
from ...findings import Finding, Rule
from ...protocol.events import Batch, HookCalled, Raised, Read
from ..history import History
from .epochs import epochs_in

_PLAIN_USE = (
    *(steps.Build, steps.Iter, steps.Reset, steps.Next, steps.Finish, steps.Break),
    *(steps.Length, steps.DropLoader, steps.Exit),
)


def refuses_custom_argument(history: History) -> bool:
    """A loader may want another type for the argument than PyTorch does."""
    is_custom = history.scenario.options.custom != "nothing"
    return is_custom and history.has(Raised) and not history.has(Batch)


def check_persistence(history: History) -> Iterator[Finding]:
    """Only plain, whole epochs count. After anything else, a loader may want new workers."""
    options = history.scenario.options
    if not options.persistent_workers or history.has(Raised) or history.scenario.dataset.exiting:
        return
    epochs = epochs_in(history)
    is_plain = all(
        isinstance(step, _PLAIN_USE) and not getattr(step, "iterator", 0)
        for step in history.program
    )
    if (
        len(epochs) < 2
        or not is_plain
        or any(epoch.build or not epoch.finished for epoch in epochs)
    ):
        return
    readers = {read.pid for read in history.all(Read) if history.is_in_a_child(read)}
    if len(readers) > options.num_workers:
        yield _ignored(
            "persistent_workers",
            epochs[-1].last_step,
            "persistent workers are started anew in a later epoch",
            f"at most {options.num_workers} worker processes",
            f"{len(readers)} in {len(epochs)} epochs",
            Bounded(measure=Measure.READING_PROCESSES, most=options.num_workers),
        )


def check_start_method(history: History) -> Iterator[Finding]:
    method = history.scenario.options.multiprocessing_context
    forks_by_itself = history.ranks or history.scenario.has(steps.Fork, steps.ResumeElsewhere)
    if method not in ("spawn", "forkserver") or forks_by_itself:
        return
    batch = history.first(Batch)
    if batch and any(read.in_a_fork and read.step <= batch.step for read in history.all(Read)):
        message = f"the workers are forked though multiprocessing_context is {method}"
        predicate = never(Measure.FORKED_READERS)
        yield _ignored("multiprocessing_context", batch.step, message, method, "fork", predicate)


def check_collate_fn(history: History) -> Iterator[Finding]:
    if history.scenario.options.custom != "collate_fn":
        return
    batches, calls = list(history.all(Batch)), len(list(history.all(HookCalled)))
    if calls < len(batches):
        yield _ignored(
            "collate_fn",
            batches[-1].step,
            "a batch is made without collate_fn",
            f"{len(batches)} calls",
            f"{calls} calls",
            Bounded(measure=Measure.CALLBACK_CALLS, least=len(batches)),
        )


def check_worker_init_fn(history: History) -> Iterator[Finding]:
    batches = list(history.all(Batch))
    if history.scenario.options.custom != "worker_init_fn" or not batches:
        return
    ready = set()
    for event in history.events:
        if isinstance(event, HookCalled):
            ready.add(event.pid)
        elif isinstance(event, Read) and event.pid not in ready and history.is_in_a_child(event):
            yield _ignored(
                "worker_init_fn",
                batches[-1].step,
                "a worker reads before it has called worker_init_fn",
                "a call in each worker process, before its first read",
                f"a read of sample {event.sample}",
                never(Measure.READS_BEFORE_CALLBACK),
            )
            return


def _ignored(
    option: str, step: int, message: str, expected: str, received: str, predicate: Bounded
) -> Finding:
    return Rule.IGNORED_OPTION.broken(
        step, message, expected, received, subject=option, predicate=predicate
    )
