"""Makes a near neighbour of a scenario that was worth keeping."""

import random
from collections.abc import Callable, Sequence
from dataclasses import replace

from .. import steps
from ..scenario import Scenario
from ..steps.ordering import repaired

_MOST_STEPS = 24
_STARVED_BATCHES = 4
_MOVABLE = (
    *(steps.Iter, steps.Reset, steps.Next, steps.Finish, steps.Break, steps.Fill),
    *(steps.Collect, steps.Close, steps.DropLoader, steps.Exit),
)
"""These mean the same anywhere. Another step is tied to its neighbours, or to the dataset."""

Mutation = Callable[[Scenario, Scenario, random.Random], Scenario]


def mutated(parent: Scenario, donor: Scenario, chance: random.Random) -> Scenario:
    """What is new in it comes from the donor, and so from a state machine."""
    child = parent
    for mutation in chance.choices(_MUTATIONS, k=chance.randint(1, 3)):
        child = mutation(child, donor, chance)
    return replace(child, steps=repaired(child.steps)[:_MOST_STEPS])


def _movable(listed: Sequence[steps.Step]) -> list[steps.Step]:
    return [e for e in listed if type(e) in _MOVABLE and not getattr(e, "iterator", 0)]


def _span(scenario: Scenario, chance: random.Random) -> tuple[int, int]:
    start = chance.randint(0, len(scenario.steps))
    return start, start + chance.randint(1, 3)


def _insert(scenario: Scenario, donor: Scenario, chance: random.Random) -> Scenario:
    at, _ = _span(scenario, chance)
    taken = _movable(donor.steps[slice(*_span(donor, chance))])
    return replace(scenario, steps=[*scenario.steps[:at], *taken, *scenario.steps[at:]])


def _repeat(scenario: Scenario, donor: Scenario, chance: random.Random) -> Scenario:
    return _insert(scenario, scenario, chance)


def _delete(scenario: Scenario, donor: Scenario, chance: random.Random) -> Scenario:
    start, stop = _span(scenario, chance)
    listed = enumerate(scenario.steps)
    kept = [step for at, step in listed if not (start <= at < stop and _movable([step]))]
    return replace(scenario, steps=kept)


def _splice(scenario: Scenario, donor: Scenario, chance: random.Random) -> Scenario:
    ending = _movable(donor.steps[_span(donor, chance)[0] :])
    return replace(scenario, steps=[*scenario.steps[: _span(scenario, chance)[0]], *ending])


def _reconfigure(scenario: Scenario, donor: Scenario, chance: random.Random) -> Scenario:
    """The dataset was drawn for the batch size, and the steps for the timeout and the seed."""
    own = {name: getattr(scenario.options, name) for name in ("batch_size", "timeout", "seed")}
    options = replace(donor.options, world_size=1, **own)
    return replace(scenario, options=options, own_options=donor.own_options)


def _starve_a_worker(scenario: Scenario, donor: Scenario, chance: random.Random) -> Scenario:
    """One worker goes on only while the consumer waits for it, if the workers take turns."""
    options, dataset = scenario.options, scenario.dataset
    if options.num_workers < 2 or scenario.has(steps.Hold):
        return scenario
    worker, size = chance.randrange(options.num_workers), options.batch_size
    if scenario.probe.is_indexed:
        firsts = range(worker * size, dataset.length, options.num_workers * size)
    else:
        firsts = dataset.share_of(worker, options.num_workers)[::size]
    holds = [steps.Hold(sample) for sample in firsts[:_STARVED_BATCHES]]
    return replace(scenario, steps=[*holds, *scenario.steps])


_MUTATIONS: Sequence[Mutation] = (
    *(_insert, _repeat, _delete, _splice),
    *(_reconfigure, _starve_a_worker),
)
