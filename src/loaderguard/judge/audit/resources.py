"""Do descriptors or memory grow as an epoch is read, and does the model wait for its data?"""

import itertools
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ...core.details import Clue
from ...core.stacks import Frame
from ...core.wording import counted
from ...findings import Finding, Rule
from ...protocol.records import Copied, Probe
from ..history import Resource
from .job import Epoch, Role, Share
from .outcomes import Outcome, bug_if, fault

_MIB = 1 << 20
_LEAST_POINTS = 5
_LEAST_DESCRIPTORS = 100
_LEAST_GROWTH = 128 * _MIB
_LEAST_COPIED = 48 * _MIB
_LEAST_PAGES = 4
"""A worker's own allocations may land on a page or two of a collection."""
HIGH_WAIT = 0.3
_MOSTLY = 0.5
_LEAST_WAIT_SECONDS = 1.0
_LEAST_BATCH_SECONDS = 0.01
_BOUND_IT = (
    "Close or release what each read opens, or give the cache a limit, such as "
    "functools.lru_cache(maxsize=32) around the function that opens a file."
)


def _steady_growth(points: Sequence[tuple[int, int]]) -> float:
    """The growth for each sample, or 0 if it slows down, as that of a bounded cache does."""
    if len(points) < _LEAST_POINTS:
        return 0.0
    (start, first), (near, before), (end, last) = points[1], points[-2], points[-1]
    rate, late_rate = (last - first) / max(1, end - start), (last - before) / max(1, end - near)
    rises = sum(b > a for (_, a), (_, b) in itertools.pairwise(points[-4:]))
    return rate if rate > 0 and late_rate >= 0.7 * rate and rises == 3 else 0.0


def _reads_of(epoch: Epoch, probes: list[Probe]) -> int:
    """How many samples one reader has in the whole epoch, as far as is known."""
    whole = (epoch.setup.batches or 0) * (epoch.setup.batch_size or 0) or epoch.sample_count
    return max(probes[-1].samples, whole // max(1, epoch.setup.workers))


def growth(share: Share) -> Iterator[Outcome]:
    """What keeps a file open keeps its buffers too, so that is one bug."""
    found = [*_descriptors(share)]
    yield from found
    if not any(isinstance(outcome, Finding) for outcome in found):
        yield from _memory(share)


def _descriptors(share: Share) -> Iterator[Outcome]:
    for epoch in share.used:
        for probes in epoch.probes_by_reader():
            rate = _steady_growth([(probe.samples, probe.descriptors) for probe in probes])
            last = probes[-1]
            grown = last.descriptors - probes[0].descriptors
            is_settled = epoch.progress.is_closed or last.descriptors > last.descriptor_limit / 2
            if (
                rate
                and grown >= _LEAST_DESCRIPTORS
                and is_settled
                and any(p.opened > 0 for p in probes[-2:])
            ):
                yield fault(
                    Rule.CENSUS,
                    epoch,
                    f"open files pile up as {epoch.setup.dataset} is read",
                    "a bounded number of descriptors",
                    f"{probes[0].descriptors:,} and then {last.descriptors:,} after "
                    f"{counted(last.samples, 'sample')} in one process{_with_memory(probes)}; "
                    f"the limit is {last.descriptor_limit:,}",
                    _BOUND_IT,
                    at=epoch.setup.reads_at,
                    resources=[Resource.DESCRIPTORS.value],
                )
                return
        yield from _held_batches(epoch)


def _with_memory(probes: list[Probe]) -> str:
    grown = (probes[-1].memory - probes[0].memory) // _MIB
    is_steady = _steady_growth([(probe.samples, probe.memory) for probe in probes])
    return f", whose memory grew by {grown:,} MiB" if is_steady and grown >= 16 else ""


def _held_batches(epoch: Epoch) -> Iterator[Outcome]:
    marks = [*{mark.batches: mark for mark in epoch.marks}.values()][:-1]
    rate = _steady_growth([(mark.batches, mark.descriptors) for mark in marks])
    if (
        epoch.setup.workers
        and rate >= 0.5
        and marks[-1].descriptors - marks[0].descriptors >= _LEAST_DESCRIPTORS
    ):
        last = marks[-1]
        left = max(0, (epoch.setup.batches or 0) - last.batches)
        finding = fault(
            Rule.CENSUS,
            epoch,
            f"open files pile up in the main process as it takes batches of {epoch.setup.dataset}",
            "a bounded number of descriptors",
            f"{marks[0].descriptors:,} and then {last.descriptors:,} after "
            f"{counted(last.batches, 'batch')}; the limit is {last.descriptor_limit:,}",
            "Each tensor from a worker holds a descriptor for as long as it is kept. Keep "
            "tensor.clone() or tensor.tolist() in its place.",
            at=epoch.start.driven_at,
            resources=[Resource.DESCRIPTORS.value],
        )
        yield bug_if(last.descriptors + rate * left > 0.9 * last.descriptor_limit, finding)


def _memory(share: Share) -> Iterator[Outcome]:
    """A cache stops growing after an epoch. One in a worker that ends with the epoch is waste."""
    earlier: dict[int, float] = {}
    found: Outcome | None = None
    for epoch in (epoch for epoch in share.used if epoch.progress.is_closed):
        for probes in epoch.probes_by_reader():
            rate = _steady_growth([(probe.samples, probe.memory) for probe in probes])
            last, setup = probes[-1], epoch.setup
            is_large = rate * _reads_of(epoch, probes) >= _LEAST_GROWTH
            if is_large and last.memory - probes[0].memory >= _LEAST_GROWTH / 2:
                # A persistent worker meets new samples for some epochs, and fewer in each.
                is_again = rate >= 0.9 * earlier.get(last.pid, 2 * rate) and setup.workers <= 4
                is_wasted = setup.workers and not setup.is_persistent and _is_forked(epoch)
                finding = fault(
                    Rule.CENSUS,
                    epoch,
                    f"memory grows in the process that reads {setup.dataset}",
                    "a bounded amount, or a cache that later epochs use",
                    f"{rate / 1024:,.0f} KiB for each sample: {probes[0].memory // _MIB:,} MiB, "
                    f"and then {last.memory // _MIB:,} after {counted(last.samples, 'sample')} of "
                    f"epoch {epoch.number}",
                    _BOUND_IT,
                    at=setup.reads_at,
                    resources=[Resource.MEMORY.value],
                )
                found = bug_if(is_again or is_wasted, finding)
                if found is finding:
                    yield finding
                    return
            earlier[last.pid] = rate or float("inf") if epoch.is_complete else float("inf")
    if found is not None:
        yield found


def _is_forked(epoch: Epoch) -> bool:
    """Whether the readers are processes of their own."""
    return len({probe.pid for probe in epoch.probes}) == len(epoch.probes_by_reader())


def copy_on_read(share: Share) -> Iterator[Outcome]:
    for epoch in share.used[:1]:
        series: dict[str, list[list[tuple[int, Copied]]]] = defaultdict(list)
        reads = 0
        for probes in epoch.probes_by_reader():
            reads = max(reads, _reads_of(epoch, probes))
            for name in {copied.attribute for copied in probes[-1].copies}:
                series[name].append(
                    [(p.samples, c) for p in probes for c in p.copies if c.attribute == name]
                )
        for name, workers in series.items():
            projected = int(sum(_projected(measured, reads) for measured in workers))
            if projected >= _LEAST_COPIED:
                yield fault(
                    Rule.CENSUS,
                    epoch,
                    f"worker memory grows by copy-on-read of {name}",
                    f"its {workers[0][0][1].size // _MIB} MiB of Python objects stay shared with "
                    "the workers",
                    f"{sum(w[-1][1].copied for w in workers) // _MIB} MiB copied after "
                    f"{counted(sum(w[-1][0] for w in workers), 'sample')}, and about "
                    f"{projected // _MIB} MiB in a whole epoch with "
                    f"{counted(len(workers), 'worker')}",
                    "Reading a Python object writes its reference count, which copies its page "
                    "into the worker. Keep the items in a numpy array that is not of objects, in "
                    "Arrow, "
                    "or packed into one buffer.",
                    at=epoch.setup.reads_at,
                    resources=[Resource.MEMORY.value],
                    subject=name,
                    clues=[Clue.COPY_ON_READ],
                )


def _projected(measured: list[tuple[int, Copied]], reads: int) -> float:
    """One worker's bytes after so many reads. The start is left out of the rate, as warm-up."""
    read, last = measured[-1]
    read_early, early = next(pair for pair in measured if pair[0] >= read / 8)
    if last.pages - early.pages < _LEAST_PAGES:
        return last.copied
    rate = (last.copied - early.copied) / (read - read_early)
    return min(last.size, last.copied + rate * max(0, reads - read))


def slowest_lines(epochs: Sequence[Epoch]) -> list[tuple[Frame, float]]:
    """Each has its share of the traced time. A reader's first batch is left out, as warm-up."""
    traces = [p.trace for epoch in epochs for p in epoch.probes if p.trace and p.batch]
    seconds: dict[Frame, float] = defaultdict(float)
    for trace in traces:
        for line, spent in zip(trace.lines, trace.line_seconds, strict=False):
            seconds[line] += spent
    total = sum(trace.seconds for trace in traces) or 1.0
    ranked = sorted(seconds.items(), key=lambda item: -item[1])[:3]
    return [(line, spent / total) for line, spent in ranked if spent >= 0.05 * total]


def waiting(share: Share) -> Iterator[Outcome]:
    """Any small model waits for its data. Only a wait that workers would surely hide is a bug."""
    epochs = [e for e in share.training if e.role is Role.TRAINING and not e.start.in_background]
    waited, seconds = (
        sum(getattr(e.progress, name) for e in epochs) for name in ("waited", "seconds")
    )
    batches = sum(epoch.progress.batches for epoch in epochs)
    traces = [p.trace for epoch in epochs for p in epoch.probes if p.trace and p.batch]
    if (
        waited < max(_LEAST_WAIT_SECONDS, _MOSTLY * seconds, _LEAST_BATCH_SECONDS * batches)
        or not traces
    ):
        return
    reading = statistics.median(trace.seconds for trace in traces)
    asleep = statistics.median(trace.asleep for trace in traces)
    setup = epochs[0].setup
    if reading < _LEAST_BATCH_SECONDS * max(1, setup.workers):
        return
    lines = slowest_lines(epochs)
    step = max(seconds - waited, 0.001 * batches) / batches
    finding = fault(
        Rule.INPUT_BOUND,
        epochs[0],
        f"the model waits for {setup.dataset} most of the time, with "
        f"{counted(setup.workers, 'worker')}",
        "a batch that is ready when a step ends",
        f"waiting for {waited / seconds:.0%} of {seconds:.1f} s. A batch takes "
        f"{1000 * reading:.0f} ms "
        f"to read, {1000 * asleep:.0f} of them asleep, and a step {1000 * step:.0f} ms",
        f"Set num_workers to {min(16, max(setup.workers + 1, round(reading / step + 0.5)))} or "
        "more, with persistent_workers=True, or make the slowest line faster.",
        at=lines[0][0] if lines else None,
    )
    has_a_real_step = step >= _LEAST_BATCH_SECONDS / 2
    yield bug_if(
        not setup.workers
        and asleep >= max(_LEAST_BATCH_SECONDS, _MOSTLY * reading)
        and has_a_real_step,
        finding,
    )
