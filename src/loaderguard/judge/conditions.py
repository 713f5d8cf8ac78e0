"""Which conditions hold at a step of a scenario, and how to say them."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from .. import steps
from ..core.conditions import AnyCondition, Condition, OptionValue, Role
from ..core.options import CALLBACKS, SAMPLERS, UNBATCHED
from ..scenario import Scenario
from ..steps.ordering import has_two_iterators

Conditions = frozenset[AnyCondition]

_LARGE_BYTES = 1 << 15
"""Half of what a pipe holds."""
_CUT_AN_EPOCH_SHORT = (Condition.RAISES, Condition.WORKER_DIES, Condition.TWO_ITERATORS)


def conditions_at(scenario: Scenario, step: int) -> Conditions:
    done = scenario.program[: step + 1]
    holds = {**_of_settings(scenario), **_of_steps(done)}
    holds[Condition.WORKER_DIES] |= bool(scenario.dataset.exiting)
    holds[Condition.FAILED_START] |= scenario.dataset.pickling != "works"
    holds[Condition.SLOW_READ] |= bool(scenario.dataset.slow)
    own = (OptionValue(f"{name}={value}") for name, value in scenario.own_options.items())
    return frozenset([*filter(holds.__getitem__, holds), *_of_epochs(done), *own])


def in_order(conditions: Collection[AnyCondition]) -> list[AnyCondition]:
    own = (condition for condition in conditions if isinstance(condition, OptionValue))
    return [
        *sorted(own, key=lambda condition: condition.value),
        *(condition for condition in Condition if condition in conditions),
    ]


def with_role(conditions: Iterable[AnyCondition], *roles: Role) -> Conditions:
    return frozenset(condition for condition in conditions if condition.role in roles)


def in_words(conditions: Collection[AnyCondition]) -> list[str]:
    implied = {weaker for condition in conditions for weaker in condition.implies}
    if Condition.UNFINISHED in conditions:  # What comes after it is a later epoch, if any.
        implied.add(Condition.NEW_EPOCH)
    return [condition.words for condition in in_order(conditions) if condition not in implied]


def as_one_phrase(phrases: Sequence[str]) -> str:
    """Such as "with persistent workers and a full prefetch, when the dataset raises"."""
    by_first_word: dict[str, list[str]] = {}
    for first, _, rest in (phrase.partition(" ") for phrase in phrases):
        by_first_word.setdefault(first, []).append(rest)
    return ", ".join(f"{first} {listed(rests)}" for first, rests in by_first_word.items())


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def with_equivalents(conditions: Conditions) -> Conditions:
    """Add those that a loader cannot tell from these. A bug that needs them may show here too."""
    more = set(conditions)
    if Condition.THREADS in conditions:  # With no workers, what prefetches is a thread as well.
        more.add(Condition.NO_WORKERS)
    if Condition.FORK in conditions:  # The child reads from a loader that it does not keep.
        more.add(Condition.LOADER_DROPPED)
    if {Condition.STOPPED_START, Condition.FAILED_START} & conditions or (
        Condition.NEW_EPOCH in conditions and not conditions.isdisjoint(_CUT_AN_EPOCH_SHORT)
    ):
        more |= {Condition.NEW_EPOCH, Condition.UNFINISHED}
    return frozenset(more)


def _of_settings(scenario: Scenario) -> dict[Condition, bool]:
    options, dataset = scenario.options, scenario.dataset
    shares = scenario.probe.worker_shares(dataset, options)
    raised = dataset.error if dataset.failing else None
    batch_bytes = options.batch_size * (dataset.array_bytes + dataset.text_bytes)
    return {
        Condition.NO_WORKERS: not options.num_workers,
        Condition.WORKERS: options.num_workers > 0,
        Condition.SEVERAL_WORKERS: options.num_workers > 1,
        Condition.THREADS: options.worker_type == "thread" and options.num_workers > 0,
        Condition.PERSISTENT: options.persistent_workers,
        Condition.SPAWN: options.multiprocessing_context in ("spawn", "forkserver"),
        Condition.SHUFFLE: options.shuffle,
        Condition.DROP_LAST: options.drop_last,
        Condition.RANKS: options.world_size > 1,
        Condition.SMALL_PREFETCH: options.prefetch_factor == 1,
        Condition.ITERABLE: dataset.kind == "iterable",
        Condition.PIECES: scenario.probe.needs_workers,
        Condition.REMAINDER: any(len(share) % options.batch_size for share in shares),
        Condition.RAISES: raised is not None,
        Condition.STOP_ITERATION: raised == "StopIteration",
        Condition.TWO_ARGUMENTS: raised == "two-arguments",
        Condition.UNPICKLABLE_ERROR: raised in ("unpicklable", "local-class"),
        Condition.UNPICKLABLE_SAMPLE: bool(dataset.unpicklable),
        Condition.TENSORS: dataset.tensors,
        Condition.SUBCLASS: dataset.structure == "subclass",
        Condition.REWINDS: dataset.rewinds,
        Condition.EMPTY: not dataset.length,
        Condition.NEEDS_MODE: dataset.needs_mode,
        Condition.SEEDED: options.seed is not None,
        Condition.BLANK: bool(dataset.blank),
        Condition.TEXT: dataset.structure == "text",
        Condition.CACHED: dataset.cached,
        Condition.HOOK_RAISES: dataset.failing_hook not in ("none", "callback"),
        Condition.CALLBACK_RAISES: dataset.failing_hook == "callback",
        Condition.LATE_END: dataset.ends_late,
        Condition.NATIVE: bool(dataset.native),
        Condition.READ_COLLECTS: bool(dataset.collecting),
        Condition.HOOK_SHUFFLES: dataset.shuffles == "in-set_epoch",
        Condition.UNREPEATABLE: dataset.shuffles == "each-pass",
        Condition.UNCOLLATED: dataset.attached != "nothing",
        Condition.EXTRA_VALUES: dataset.extra != "nothing",
        Condition.SEPARATE_RANKS: scenario.separate_ranks,
        Condition.OWN_SAMPLER: options.custom in SAMPLERS,
        Condition.UNBATCHED: options.custom == UNBATCHED,
        Condition.CALLBACK: options.custom in CALLBACKS,
        Condition.GENERATOR: options.custom == "generator",
        Condition.UNORDERED: options.custom == "in_order",
        Condition.BATCHED_READS: dataset.batched,
        Condition.LARGE: batch_bytes >= _LARGE_BYTES,
    }


def _of_steps(done: Sequence[steps.Step]) -> dict[Condition, bool]:
    def has(*kinds: type, **fields: object) -> bool:
        return any(
            isinstance(step, kinds) and fields.items() <= vars(step).items() for step in done
        )

    return {
        Condition.WORKER_DIES: has(steps.KillWorker),
        Condition.WORKER_STUCK: has(steps.Hold, stuck=True),
        Condition.CTRL_C: has(steps.Signal, signal="SIGINT") or has(steps.Exit, how="SIGINT"),
        Condition.INTERRUPTED: has(steps.Interrupt),
        Condition.SIGTERM: has(steps.Signal, signal="SIGTERM"),
        Condition.KILLED: has(steps.Exit, how="SIGTERM") or has(steps.Exit, how="SIGKILL"),
        Condition.CYCLE: has(steps.Break, cycle=True),
        Condition.KEPT: has(steps.Next, steps.Finish, keep=True),
        Condition.TWO_ITERATORS: has_two_iterators(done),
        Condition.TWO_LOADERS: has(steps.BuildSecond),
        Condition.CLOSED_AND_KEPT: has(steps.SetAside),
        Condition.TIMEOUT: has(steps.TimeOut),
        Condition.FAILED_START: has(steps.FailStart),
        Condition.NEW_PROCESS: has(steps.ResumeElsewhere),
        Condition.POOL_USED: has(steps.Compute),
        Condition.STOPPED_START: has(steps.StopStart),
        Condition.EDITED: has(steps.Edit),
        Condition.MANY_FILES: has(steps.Crowd, by="files"),
        Condition.MANY_OBJECTS: has(steps.Crowd, by="objects"),
        Condition.BUSY_THREAD: has(steps.Crowd, by="thread"),
        Condition.FORK: has(steps.Fork),
        Condition.FULL_PREFETCH: has(steps.Fill, steps.Pause),
        Condition.SLOW_READ: has(steps.Hold),
        Condition.RACE: has(steps.Delay),
    }


def _of_epochs(done: Sequence[steps.Step]) -> Iterator[Condition]:
    """A break, a reset, a close and an exit all leave an epoch, and so are one condition."""
    builds = [at for at, step in enumerate(done) if isinstance(step, steps.Build)]
    latest = done[builds[-1] :]
    starts = [step.iterator for step in latest if isinstance(step, steps.Iter | steps.Reset)]
    if len(starts) > (len(set(starts)) if steps.BuildSecond() in latest else 1):
        yield Condition.NEW_EPOCH
    # What an earlier loader did is no part of the epoch that this one is reading.
    if unfinished_epochs(latest if isinstance(done[-1], steps.IteratorStep) else done):
        yield Condition.UNFINISHED
    if reads_after_the_end(latest):
        yield Condition.ASKED_AGAIN
    dropped = latest.index(steps.DropLoader()) if steps.DropLoader() in latest else len(latest)
    read_later = {
        step.iterator for step in latest[dropped:] if isinstance(step, steps.Next | steps.Finish)
    }
    if read_later - ({1} if steps.BuildSecond() in latest else set()):
        yield Condition.LOADER_DROPPED
    if isinstance(done[-1], steps.ResumeElsewhere):
        yield Condition.RESUMED
    if loads := [at for at, step in enumerate(done) if isinstance(step, steps.Load)]:
        since = sum(step.starts_epoch for step in done[loads[-1] :])
        yield Condition.RESUMED if since <= 1 else Condition.AFTER_RESUME
        before = done[: loads[-1]]
        saved = max(at for at, step in enumerate(before) if isinstance(step, steps.Save))
        reading = [step for step in before[:saved] if isinstance(step, steps.IteratorStep)]
        if since <= 1 and reading and isinstance(reading[-1], steps.Finish):
            yield Condition.SAVED_AT_END


def unfinished_epochs(done: Sequence[steps.Step]) -> list[tuple[int, int]]:
    """For each epoch that was left before its end, the step that left it and its iterator."""
    reading: set[int] = set()
    left = []
    for at, step in enumerate(done):
        own = {step.iterator} if isinstance(step, steps.IteratorStep) else set(reading)
        is_orderly_exit = isinstance(step, steps.Exit) and step.status >= 0
        if is_orderly_exit or isinstance(step, steps.Break | steps.Reset | steps.Close):
            left += [(at, iterator) for iterator in sorted(own & reading)]
            reading -= own
        if isinstance(step, steps.Finish):
            reading -= own
        elif isinstance(step, steps.Iter | steps.Reset):
            reading |= own
    return left


def reads_after_the_end(done: Sequence[steps.Step]) -> list[int]:
    finished: set[int] = set()
    late = []
    for at, step in enumerate(done):
        if isinstance(step, steps.Next | steps.Finish) and step.iterator in finished:
            late.append(at)
        elif isinstance(step, steps.Finish):
            finished.add(step.iterator)
        elif isinstance(step, steps.Iter | steps.Reset):
            finished.discard(step.iterator)
    return late
