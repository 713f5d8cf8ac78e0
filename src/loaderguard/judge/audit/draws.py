"""Do the random draws of the reading code repeat: by worker, by epoch or by rank?

Two readers repeat each other if a generator that both draw from starts in the same state.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...findings import Rule
from .epochs import are_comparable
from .job import Epoch, Loader, Rank, Share
from .outcomes import Outcome, bug_if, fault
from .samples import agreement

_GLOBALS = {
    "the random module": "random.seed(seed)",
    "numpy.random": "numpy.random.seed(seed)",
    "torch's default generator": "torch.manual_seed(seed)",
    "paddle's default generator": "paddle.seed(seed)",
}
_FROM_THE_WORKERS_SEED = "seed = get_worker_info().seed % 2**32"
_LEAST_SAMPLES = 8


@dataclass(frozen=True)
class _Sequence:
    """How one reader's draws from one generator begin."""

    pid: int
    states: tuple[int, ...]
    keys: tuple[int, ...]
    may_be_seeded_by_sample: bool

    def repeats(self, other: "_Sequence") -> bool:
        if not self.may_be_seeded_by_sample:
            return self.states[0] == other.states[0]
        # A seed for each sample gives the same state only after the same sample.
        return (
            self.keys != other.keys and len(self.states) > 2 and self.states[1:] == other.states[1:]
        )


def _sequences(epoch: Epoch) -> dict[str, list[_Sequence]]:
    reseeds = any(reader.reseeds for reader in epoch.readers)
    found = defaultdict(list)
    for probes in epoch.probes_by_reader():
        states: dict[str, list[int]] = {}
        for draw in (draw for probe in probes for draw in probe.draws):
            states.setdefault(draw.generator, [draw.before]).append(draw.after)
        for name, own in states.items():
            keys = tuple(probes[0].keys)
            found[name].append(_Sequence(probes[0].pid, tuple(own), keys, reseeds))
    return found


def _any_repeat(some: Sequence[_Sequence], others: Sequence[_Sequence]) -> bool:
    return any(one.repeats(other) for one in some for other in others)


def repeated_draws(share: Share) -> Iterator[Outcome]:
    ways: dict[str, dict[str, Epoch]] = defaultdict(dict)
    for epoch in share.training:
        for name, sequences in _sequences(epoch).items():
            if any(_any_repeat([s], [o for o in sequences if o.pid != s.pid]) for s in sequences):
                ways[name].setdefault("from worker to worker", epoch)
    for earlier, later in share.successive():
        before = _sequences(earlier) if are_comparable(earlier, later) else {}
        for name, sequences in _sequences(later).items():
            if _any_repeat(sequences, before.get(name, ())):
                ways[name].setdefault("from epoch to epoch", later)
    for name, epochs in list(ways.items())[:1]:
        epoch, how = next(iter(epochs.values())), " and ".join(epochs)
        others = "".join(f", and so do those of {other}" for other in ways if other != name)
        finding = fault(
            Rule.DRAWS,
            epoch,
            f"the random draws of {name} repeat {how}",
            "new numbers for each sample",
            f"the generator starts in the same state {how}, as in epoch {epoch.number}{others}",
            _fix(name, epoch),
            at=None if name in _GLOBALS else epoch.setup.reads_at,
            subject=name,
        )
        # The workers of a stream must draw alike to agree on an order, which changes no sample.
        yield bug_if(not epoch.setup.is_stream or "from epoch to epoch" in epochs, finding)


def _fix(name: str, epoch: Epoch) -> str:
    if not epoch.setup.workers:
        return (
            "Seed the generator once, before the first epoch, or add the epoch's number to its "
            "seed."
        )
    if name in _GLOBALS:
        return (
            f"In the worker_init_fn, take {_FROM_THE_WORKERS_SEED}, which differs by worker and by "
            f"epoch, and call {_GLOBALS[name]}. Do not seed the main process again for each epoch."
        )
    return (
        "Each worker starts each epoch with a copy of this generator. In a worker_init_fn, give "
        f"get_worker_info().dataset a new one from {_FROM_THE_WORKERS_SEED}, which differs by "
        "worker and by epoch."
    )


def frozen_draws(share: Share) -> Iterator[Outcome]:
    """The first epoch draws random numbers, and a later one serves the same samples without any."""
    for earlier, later in share.successive():
        if not earlier.draws or later.draws or not later.probes or later.setup.is_stream:
            continue
        common, agreeing = agreement(earlier.samples, later.samples)
        is_seeded = any(reader.reseeds for reader in earlier.readers)
        if common >= _LEAST_SAMPLES and min(agreeing.values(), default=0) == 1 and not is_seeded:
            yield fault(
                Rule.DRAWS,
                later,
                f"the augmentation of {later.setup.dataset} is drawn once, and then repeats",
                "new numbers for each sample in each epoch",
                f"epoch {earlier.number} draws from {earlier.draws[0]}; epoch {later.number} draws "
                f"nothing, and {common:,} of {common:,} samples are the same",
                "Cache each sample before its random transform, and apply that at each read.",
                at=later.setup.reads_at,
            )
            return


def draws_by_rank(loader: Loader) -> Iterator[Outcome]:
    for round_ in loader.rounds(loader.job.trains)[:2]:
        seen: dict[object, tuple[Rank, Epoch, _Sequence]] = {}
        for rank, epoch in round_:
            for name, sequences in _sequences(epoch).items():
                own = min(sequences, key=lambda sequence: sequence.states)
                key = name, rank.process.group, own.states[own.may_be_seeded_by_sample]
                other, its_epoch, its = seen.setdefault(key, (rank, epoch, own))
                # Ranks that share a batch must draw alike.
                if its_epoch.head.keys[:8] != epoch.head.keys[:8] and own.repeats(its):
                    yield _repeated_by_rank(name, other, rank, epoch)
                    return


def _repeated_by_rank(name: str, one: Rank, other: Rank, epoch: Epoch) -> Outcome:
    finding = fault(
        Rule.RANK_DRAWS,
        epoch,
        f"the random draws of {name} repeat from rank to rank",
        "other numbers on each rank",
        f"ranks {one.number} and {other.number} start from the same state in epoch "
        f"{epoch.number}, so each applies the same augmentation to its samples",
        "Seed each rank with seed + rank once the data has been split. A generator of the "
        "dataset's or the loader's own needs the rank in its seed too.",
        subject=name,
    )
    # Many jobs give every rank one seed on purpose, and leave the rest to the framework.
    seeds_its_workers = epoch.setup.workers and epoch.setup.has_worker_init
    has_one_seed = one.process.seed == other.process.seed and not seeds_its_workers
    may_be_meant = (has_one_seed and name in _GLOBALS) or epoch.setup.is_stream
    return bug_if(one.process.group is not None and not may_be_meant, finding)
