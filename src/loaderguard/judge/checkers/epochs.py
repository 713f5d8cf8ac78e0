"""What each epoch of the first iterator delivered, for the checkers that compare epochs."""

from dataclasses import dataclass, field

from ... import steps
from ...core.predicates import Predicate
from ...findings import Finding, Rule
from ...protocol.events import Batch, EndOfEpoch, Interrupted, Raised, StepBegan
from ..history import History
from .batches import ids_in_brief


@dataclass
class DeliveredEpoch:
    build: int
    """Which of the scenario's loaders it came from, from 0."""
    number: int | None
    """What `set-epoch` said just before it began."""
    first_step: int
    last_step: int
    batches: list[list[int]] = field(default_factory=list)
    finished: bool = False
    steps: tuple[int, ...] = ()
    """The steps that took its batches, or saw its end."""

    def add(self, event: Batch | EndOfEpoch) -> None:
        self.last_step = event.step
        self.finished |= isinstance(event, EndOfEpoch)
        if event.step not in self.steps:
            self.steps += (event.step,)
        if isinstance(event, Batch):
            self.batches.append(event.samples)

    @property
    def samples(self) -> list[int]:
        return [sample for batch in self.batches for sample in batch]


def epochs_in(history: History) -> list[DeliveredEpoch]:
    """The list ends at the first error or resume, after which epochs cannot be compared."""
    epochs: list[DeliveredEpoch] = []
    build, number = -1, None
    for event in history.events:
        match event, history.program[event.step]:
            case (Raised() | Interrupted(), _) | (StepBegan(), steps.Load()):
                break
            case StepBegan(), steps.Build():
                build, number = build + 1, None
            case StepBegan(), steps.SetEpoch(epoch=told):
                number = told
            case StepBegan(), steps.Iter(iterator=0) | steps.Reset(iterator=0):
                is_unfinished = epochs and epochs[-1].build == build and not epochs[-1].finished
                if not (is_unfinished and history.capabilities.contract.continues_after_break):
                    epochs.append(DeliveredEpoch(build, number, event.step, event.step))
                number = None
            case (Batch() | EndOfEpoch()) as read, steps.IteratorStep(iterator=0):
                epochs[-1].add(read)
    return epochs


def compared(
    rule: Rule,
    old: DeliveredEpoch,
    new: DeliveredEpoch,
    message: str,
    expected: str = "",
    received: str = "",
    *,
    predicate: Predicate,
) -> Finding:
    """A finding about two orders."""
    return rule.broken(
        new.last_step,
        message,
        expected or f"samples {ids_in_brief(old.samples)}",
        received or f"samples {ids_in_brief(new.samples)}",
        predicate=predicate,
    )
