"""Does each option that the target accepts do what its name says?"""

from collections.abc import Iterator

from ... import steps
from ...core.options import SAMPLERS, UNBATCHED
from ...core.predicates import Bounded, Measure, OtherOrder, Predicate, never
from ...datasets.spec import LONG, Dataset
from ...findings import Finding, Rule
from ...protocol.events import Batch, Held, HookCalled, Raised, Read
from ..history import History, Idle
from .epochs import epochs_in

_OTHER_BATCHES = 8
"""The batches that may be on their way for each worker, beyond those that it prefetches."""
_REFUSALS = ("TypeError", "ValueError", "AssertionError", "NotImplementedError")
_PLAIN_USE = (
    *(steps.Build, steps.Iter, steps.Reset, steps.Next, steps.Finish, steps.Break),
    *(steps.Length, steps.DropLoader, steps.Exit),
)


def refuses_custom_argument(history: History) -> bool:
    """A loader may want another type for the argument than PyTorch does.

    One that promises PyTorch's sampling has to say so. An AttributeError, for one, is a crash.
    """
    custom, error = history.scenario.options.custom, history.first(Raised)
    if custom == "nothing" or error is None or history.has(Batch):
        return False
    if history.scenario.dataset.failing_hook == "callback" and _calls_of("callback", history):
        return False
    is_owed = history.capabilities.contract.pytorch_sampling and custom in (*SAMPLERS, UNBATCHED)
    return not is_owed or error.type in _REFUSALS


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
    batches, calls = list(history.all(Batch)), _calls_of("callback", history)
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


def check_batched_reads(history: History) -> Iterator[Finding]:
    is_promised = history.scenario.dataset.batched and history.capabilities.contract.batched_reads
    if is_promised and (batch := history.first(Batch)) and not _calls_of("__getitems__", history):
        yield _ignored(
            "__getitems__",
            batch.step,
            "the dataset's __getitems__() is never called",
            "a call for each batch",
            "a __getitem__() for each sample",
            Bounded(measure=Measure.CALLBACK_CALLS, least=1),
        )


def check_in_order(history: History) -> Iterator[Finding]:
    """While the first sample is held, another worker's batch must be free to go ahead."""
    options, epochs = history.scenario.options, epochs_in(history)
    if options.custom != "in_order" or options.num_workers < 2 or not history.has(Held):
        return
    has_a_choice = history.scenario.dataset.length >= 2 * options.batch_size
    if history.program[1] != steps.Hold(0) or options.shuffle or not (epochs and has_a_choice):
        return
    if len(epochs[0].batches) > 1 and epochs[0].samples == sorted(epochs[0].samples):
        yield _ignored(
            "in_order",
            epochs[0].last_step,
            "finished batches wait for a slow one though in_order is False",
            "another worker's batch first",
            "the batches in index order",
            OtherOrder(epochs[0].steps),
        )


def check_prefetch_factor(history: History) -> Iterator[Finding]:
    """Loaders count it for each worker or for all, and have queues of their own beside it."""
    options, dataset = history.scenario.options, history.scenario.dataset
    is_plain = dataset == Dataset(dataset.length, structure=dataset.structure)
    if not (options.prefetch_factor and is_plain and options.world_size == 1):
        return
    if history.program[1:4] != [steps.Iter(), steps.Next(), steps.Fill()] or history.has(Raised):
        return
    if not history.has_at(3, Idle) or "batch_size" not in history.capabilities.supported["map"]:
        return
    reads = sum(read.stands_for for read in history.all(Read) if read.step <= 3)
    least = min(dataset.length, options.prefetch_factor * options.batch_size)
    most = 2 * options.num_workers * (options.prefetch_factor + _OTHER_BATCHES) * options.batch_size
    if not least <= reads <= most and dataset.length <= LONG:
        yield _ignored(
            "prefetch_factor",
            3,
            "the read-ahead does not follow prefetch_factor",
            f"{least} to {most} samples read",
            f"{reads} with prefetch_factor={options.prefetch_factor}",
            Bounded(measure=Measure.READS, least=least, most=most),
        )


def _calls_of(hook: str, history: History) -> int:
    return sum(call.name == hook for call in history.all(HookCalled))


def _ignored(
    option: str, step: int, message: str, expected: str, received: str, predicate: Predicate
) -> Finding:
    return Rule.IGNORED_OPTION.broken(
        step, message, expected, received, subject=option, predicate=predicate
    )
