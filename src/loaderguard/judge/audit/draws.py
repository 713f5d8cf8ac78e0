"""Do random draws repeat from worker to worker, or from epoch to epoch?

A dataset may seed each sample, or each epoch, alike on purpose. It then does so with no workers
too, and so only a repeat that the workers bring is a fault.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from ...findings import Finding, Rule
from ..checkers.randomness import LEAST_SHUFFLED
from ..doubt import Doubt
from .play import Epoch, Identity, Play, identities
from .reference import Reference

_LEAST_DRAWS = 4
_RESEED = (
    "Each worker starts each epoch with a copy of the generator. Seed it anew in a worker_init_fn, "
    "from get_worker_info().seed, which differs by worker and by epoch."
)
_BY_WORKER, _BY_EPOCH = "from worker to worker", "from epoch to epoch"


def check_draws(reference: Reference | None, trial: Play) -> Iterator[Finding | Doubt]:
    first = trial.epochs[0]
    found = False
    for name in dict.fromkeys(name for each in first.reads for name in each.draws):
        ways = []
        # A stream's workers must draw alike to agree on an order, which changes no sample.
        changes_samples = first.indexed_reads or (reference and reference.random_fields)
        if changes_samples and _repeats_by_worker(first, name):
            ways.append(_BY_WORKER)
        if _repeats_by_epoch(trial, name) and reference and _moves_on(reference.play, name):
            ways.append(_BY_EPOCH)
        if ways:
            found = True
            yield _repeated(trial, f"the random draws of {name}", " and ".join(ways), name)
    if reference is None or reference.play.workers:
        yield Doubt("only a run with no workers can tell whether epochs are meant to differ")
    elif not found:
        yield from _check_by_effect(reference, trial)


def _draws(epoch: Epoch, name: str) -> set[str]:
    return {each.draws[name] for each in epoch.reads if name in each.draws}


def _repeats_by_worker(epoch: Epoch, name: str) -> bool:
    by_worker = defaultdict(set)
    for each in epoch.reads:
        if name in each.draws:
            by_worker[each.pid].add(each.draws[name])
    shares = sorted(by_worker.values(), key=len)
    return any(
        len(share & longer) >= max(_LEAST_DRAWS, len(share) / 2)
        for at, share in enumerate(shares)
        for longer in shares[at + 1 :]
    )


def _repeats_by_epoch(play: Play, name: str) -> bool:
    first, second = (_draws(each, name) for each in play.epochs)
    return len(first & second) > min(len(first), len(second)) / 2


def _moves_on(play: Play, name: str) -> bool:
    draws = all(_draws(each, name) for each in play.epochs)
    return not play.workers and draws and not _repeats_by_epoch(play, name)


def _check_by_effect(reference: Reference, trial: Play) -> Iterator[Finding]:
    """A generator that was not found, such as one in native code, still shows in the samples."""
    for name in reference.random_fields:
        rate, got = (_repeated_values(each, name) for each in (reference.play, trial))
        if rate is not None and got is not None and rate < 0.05 and got > 0.5:
            yield _repeated(trial, f"the random values of sample{name}", _BY_EPOCH, name)
            return
    usual, orders = (_orders(each, reference.fixed) for each in (reference.play, trial))
    is_long = sum(len(set(each)) for each in orders[0]) >= LEAST_SHUFFLED
    if usual[0] != usual[1] and is_long and orders[0] == orders[1] and _is_reordered(reference):
        finding = Rule.RESHUFFLE.broken(
            0,
            f"every epoch has the same order {trial.label}",
            f"a new order, as {reference.play.label}",
            "the order of the first epoch",
            stacks=trial.definition(),
        )
        yield replace(
            finding,
            advice="What a worker changes in its copy of the dataset is lost, and what the program "
            "changes never reaches a persistent worker. Keep the epoch's number in shared memory, "
            "or set it before each epoch and do without persistent workers.",
        )


def _orders(play: Play, names: list[str]) -> list[set[tuple[Identity, ...]]]:
    """For each epoch, how each worker's share begins."""
    return [
        {tuple(identities(share[:LEAST_SHUFFLED], names)) for share in epoch.shares}
        for epoch in play.epochs
    ]


def _is_reordered(reference: Reference) -> bool:
    """With no workers, a stream that was cut short may simply carry on."""
    return all(each.is_whole for each in reference.play.epochs)


def _repeated_values(play: Play, name: str) -> float | None:
    """The share of the second epoch's values that the first had too."""
    first, second = (
        {each.fields.get(name) for each in epoch.reads or epoch.samples} for epoch in play.epochs
    )
    least = min(len(first), len(second))
    return len(first & second) / least if least >= 2 * _LEAST_DRAWS else None


def _repeated(trial: Play, what: str, ways: str, name: str) -> Finding:
    finding = Rule.DRAWS.broken(
        0,
        f"{what} repeat {ways}",
        "new numbers for each sample",
        f"the same numbers {ways}, {trial.label}",
        stacks=trial.definition(),
        subject=name,
    )
    return replace(finding, advice=_RESEED)
