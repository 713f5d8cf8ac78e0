"""Is an order that should be the same as an earlier one the same?"""

import itertools
from collections.abc import Iterator

from ... import steps
from ...core.predicates import Bounded, Measure, OtherOrder, Reading, SameOrder, never
from ...core.wording import counted
from ...findings import Finding, Rule
from ...protocol import events
from ..expectation import expectation
from ..history import History, Signalled
from .epochs import DeliveredEpoch, compared, epochs_in
from .randomness import LEAST_SHUFFLED

_DISTURBANCES = (events.Raised, events.WorkerDied, events.Interrupted, Signalled)


def check_steady_order(history: History) -> Iterator[Finding]:
    """Workers that take turns on a stream do so in the same way in each epoch."""
    scenario = history.scenario
    is_fixed = history.capabilities.has_a_fixed_order(scenario) and not scenario.options.shuffle
    if not is_fixed or scenario.options.world_size > 1 or history.has(*_DISTURBANCES):
        return
    if expectation(scenario, history.capabilities).ordered:
        return  # Each epoch is held to the dataset's own order, and one fault is one finding.
    for old, new in itertools.pairwise(epoch for epoch in epochs_in(history) if epoch.finished):
        if old.samples != new.samples and sorted(old.samples) == sorted(new.samples):
            yield compared(
                Rule.ORDER_CHANGES,
                old,
                new,
                "two epochs of a stream differ in order",
                predicate=SameOrder(new.steps, earlier=old.steps),
            )
            return


def check_resumed_order(history: History) -> Iterator[Finding]:
    """The run that saved goes on, and so shows what the resumed one has to give.

    Later epochs count only with a seed, as without one they may draw on the program's generators.
    """
    scenario, capabilities = history.scenario, history.capabilities
    if not capabilities.has_a_fixed_order(scenario) or history.has(*_DISTURBANCES):
        return
    has_a_seed = scenario.options.seed is not None and "seed" in capabilities.options_for(scenario)
    for unbroken, resumed in _runs_in(history):
        for old, new in list(zip(unbroken, resumed, strict=False))[: None if has_a_seed else 1]:
            # A state that was saved at the last batch may resume the next epoch.
            if not (old.finished and new.finished and old.samples and old.number == new.number):
                break
            if old.samples != new.samples:
                message = "the resumed run differs from the one that went on unbroken"
                yield compared(
                    Rule.RESUMED_ORDER,
                    old,
                    new,
                    message,
                    predicate=SameOrder(new.steps, earlier=old.steps),
                )
                return


def check_finished_epoch(history: History) -> Iterator[Finding]:
    """A state from an epoch's last batch may resume with nothing, or with the next epoch.

    The same epoch again shows by its number, where the loader is told one, or else by its order.
    """
    for unbroken, resumed in _runs_in(history)[:1]:
        if not (unbroken and resumed and unbroken[0].finished) or unbroken[0].samples:
            return
        again = resumed[0]
        before = [
            epoch for epoch in epochs_in(history) if epoch.first_step < unbroken[0].first_step
        ]
        if not (before and again.samples):
            return
        saved = before[-1]
        if history.capabilities.sets_epoch:
            told = history.program[again.first_step - 1]
            is_repeated = isinstance(told, steps.SetEpoch) and told.epoch == saved.number
            owed: Reading = Bounded(again.steps, may_be_refused=True, most=0)
        else:
            # A program that sets its seed again as it resumes may repeat an order by itself.
            options = history.scenario.options
            is_random = options.shuffle and options.seed is None
            is_telling = is_random and len(saved.samples) >= LEAST_SHUFFLED
            is_repeated = is_telling and again.samples == saved.samples
            owed = OtherOrder(again.steps, may_be_refused=True, earlier=saved.steps)
        if is_repeated:
            message = "the epoch had no batch left when it was saved, and is served again"
            yield compared(
                Rule.EPOCH_REPEATED, saved, again, message, "no more of that epoch", predicate=owed
            )


def _runs_in(history: History) -> list[tuple[list[DeliveredEpoch], list[DeliveredEpoch]]]:
    """For each resume, the epochs that followed the save, and those that followed the load."""
    runs: list[tuple[list[DeliveredEpoch], list[DeliveredEpoch]]] = []
    unbroken: list[DeliveredEpoch] = []
    current: list[DeliveredEpoch] = []
    number, is_part_way = None, False
    for event in history.events:
        match event, history.program[event.step]:
            case events.StepBegan(), steps.Build():
                current, number, is_part_way = [], None, False
            case events.StepBegan(), steps.SetEpoch(epoch=told):
                number = told
            case events.StepBegan(), steps.Save():
                # Before its first batch, a loader may not have drawn the epoch's order.
                current = [DeliveredEpoch(0, number, event.step, event.step)]
                unbroken = current if is_part_way else []
            case events.StepBegan(), steps.Load():
                runs.append((unbroken, current := []))
            case events.StepBegan(), steps.ResumeElsewhere():
                runs.append(
                    (unbroken, current := [DeliveredEpoch(0, None, event.step, event.step)])
                )
            case events.StepBegan(), steps.Iter() | steps.Reset():
                current.append(DeliveredEpoch(0, number, event.step, event.step))
                is_part_way = False
            case (events.Batch() | events.EndOfEpoch()) as read, step if current and not isinstance(
                step, steps.Fork
            ):
                is_part_way = isinstance(event, events.Batch)
                current[-1].add(read)
                current[-1].finished = not is_part_way
    return runs


def check_length(history: History) -> Iterator[Finding]:
    dataset = history.scenario.dataset
    if not history.scenario.probe.is_indexed or dataset.failing or dataset.blank:
        return
    for given in history.all(events.LengthGiven):
        build = history.program[: given.step].count(steps.Build()) - 1
        for epoch in epochs_in(history):
            is_due = epoch.finished and epoch.build == build and epoch.first_step > given.step
            if is_due and len(epoch.batches) != given.batches:
                message = "len(loader) is not the number of batches in the epoch"
                yield Rule.LENGTH.broken(
                    epoch.last_step,
                    message,
                    f"{counted(given.batches, 'batch')}, as len(loader) says",
                    counted(len(epoch.batches), "batch"),
                    predicate=never(Measure.LENGTH_ERROR, (given.step, *epoch.steps)),
                )
                return
