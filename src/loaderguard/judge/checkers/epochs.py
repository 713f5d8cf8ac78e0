"""What each epoch of the first iterator delivered, for the checkers that compare epochs."""

from dataclasses import dataclass, field

from ... import steps
from ...findings import Finding, Rule
from ...subject.events import Batch, EndOfEpoch, Interrupted, Raised, StepBegan
from ..history import History
from .batches import ids_in_brief


@dataclass
class Delivered:
    build: int
    """Which of the scenario's loaders it came from, from 0."""
    number: int | None
    """What `set-epoch` said just before it began."""
    first_step: int
    last_step: int
    batches: list[list[int]] = field(default_factory=list)
    finished: bool = False

    @property
    def samples(self) -> list[int]:
        return [sample for batch in self.batches for sample in batch]


def epochs_in(history: History) -> list[Delivered]:
    """The list ends at the first error or resume, after which epochs cannot be compared."""
    epochs: list[Delivered] = []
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
                epochs.append(Delivered(build, number, event.step, event.step))
                number = None
            case Batch(samples=samples), steps.IteratorStep(iterator=0):
                epochs[-1].last_step = event.step
                epochs[-1].batches.append(samples)
            case EndOfEpoch(), steps.IteratorStep(iterator=0):
                epochs[-1].last_step, epochs[-1].finished = event.step, True
    return epochs


def compared(
    rule: Rule, old: Delivered, new: Delivered, message: str, expected: str = "", received: str = ""
) -> Finding:
    """A finding about two orders. For its script it has their steps, counted back from its own."""
    spans = (old.first_step, old.last_step, new.first_step)
    return rule.broken(
        new.last_step,
        message,
        expected or f"samples {ids_in_brief(old.samples)}",
        received or f"samples {ids_in_brief(new.samples)}",
        steps_back=[new.last_step - step for step in spans],
    )
