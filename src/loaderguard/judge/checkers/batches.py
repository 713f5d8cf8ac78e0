"""Holds the batches of one epoch to what it should deliver."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from ...core.details import Clue, Extent
from ...core.predicates import (
    Bounded,
    Equals,
    Measure,
    NoRepeats,
    Raises,
    Reading,
    SameOrder,
    never,
)
from ...datasets.spec import FAILURE_MESSAGE
from ...findings import Finding, Rule
from ...protocol.events import Batch
from ...steps import BuildSecond, Interrupt, Next, TimeOut
from ..expectation import expectation, least_full_batch
from ..history import History

_PROBLEMS = {
    Rule.NO_SAMPLE: "holds no sample",
    Rule.DAMAGED: "holds a damaged sample",
    Rule.FOREIGN: "holds samples of the other loader's dataset",
    Rule.MIXED: "mixes the arrays of some samples with the texts of others",
    Rule.REPEATED: "repeats a sample",
    Rule.OUT_OF_ORDER: "is not the one that comes next",
    Rule.SURPLUS: "is one too many",
    Rule.BATCH_SIZE: "is larger than batch_size",
    Rule.SHORT_BATCH: "is one short batch too many",
}
_FLAWS_OF_ONE_BATCH = {
    Rule.NO_SAMPLE: Measure.DAMAGED_BATCHES,
    Rule.DAMAGED: Measure.DAMAGED_BATCHES,
    Rule.FOREIGN: Measure.FOREIGN_BATCHES,
    Rule.MIXED: Measure.MIXED_BATCHES,
}


@dataclass
class ExpectedEpoch:
    delivered: set[int] = field(default_factory=set)
    last_sample: int = -1
    batches: int = 0
    short_batches: int = 0
    largest_batch: int = 1
    finished: bool = False
    has_failed: bool = False
    """A sample's error has reached the consumer, which excuses that sample's batch."""
    has_just_raised: bool = False
    """No batch has come since an error. The loader may now go on, stop, or raise again."""
    was_interrupted: bool = False
    """No batch has come since a wait was interrupted, which ends a generator."""
    lost_a_worker: bool = False
    excused: bool = False
    """Nothing more is owed, as the loader was closed or could not go on without its worker."""
    positions: list[frozenset[int]] = field(default_factory=lambda: [frozenset()])
    """For an endless stream, where it may be: each is what the current pass has delivered."""
    samples: int = 0
    may_be_refused: bool = False
    """The epoch is a resume that a loader cannot be sure to get right, so an error will do."""
    steps: tuple[int, ...] = ()
    """The steps that have read it. A resumed epoch has those from before the save too."""
    flawed_batch: int = 0
    """The first wrong batch, from 1. After it, the batches are only counted."""
    repeats: int = 0
    is_given_up: bool = False
    """After a wrong error or a damaged batch, nothing more can be told of this epoch."""

    @property
    def may_end(self) -> bool:
        return self.excused or self.has_just_raised or self.was_interrupted

    def is_rising(self, received: list[int]) -> bool:
        return sorted(received) == received and received[0] > self.last_sample

    def may_go_on_from(self, last: "ExpectedEpoch") -> None:
        """An endless stream need not start again. After a fault it may go on from anywhere."""
        was_cut = last.excused or last.has_failed or last.lost_a_worker or last.is_given_up
        was_cut |= not last.positions
        self.positions = [] if was_cut else [*self.positions, *last.positions]

    def resumed(self) -> "ExpectedEpoch":
        """What is left of this epoch. Once its end has been seen, that is a whole new one."""
        if self.flawed_batch or self.is_given_up:
            return ExpectedEpoch(is_given_up=True, excused=True)
        if self.excused or self.has_failed:
            return ExpectedEpoch(excused=True)
        if self.finished:
            return ExpectedEpoch()
        return ExpectedEpoch(set(self.delivered), positions=self.positions, steps=self.steps)


class BatchChecker:
    def __init__(self, history: History) -> None:
        self._scenario = history.scenario
        self._program = history.program
        self._dataset = history.scenario.dataset
        self._expected = expectation(history.scenario, history.capabilities)
        self._pads = history.capabilities.contract.pads_last_batch
        self._has_arrays = self._has_texts = False

    def batch(self, batch: Batch, epoch: ExpectedEpoch, failed: Collection[int]) -> Finding | None:
        """`failed` are the samples that have raised, or refused to be pickled."""
        total = len(self._expected.samples)
        if self._dataset.blank and not batch.arrays + batch.texts:
            return None
        if not epoch.batches and len(epoch.delivered) == total > 0:
            epoch.delivered.clear()  # A state saved at the last batch may resume the next epoch.
        epoch.batches += 1
        batch = self._without_padding(batch, epoch)
        if epoch.flawed_batch:
            return self._after_a_flaw(batch, epoch)
        received, wanted = batch.samples, None
        if not (epoch.excused or epoch.has_failed):
            wanted = self._expected.next_batch(len(epoch.delivered), len(received))
        failures_due = set(wanted or ()).intersection(failed, self._dataset.failing)
        rule = self._damage(batch)
        if not rule and failures_due and received != wanted:
            return lost_error(batch.step, failures_due, f"samples {ids_in_brief(received)}")
        if not (rule := rule or self._flaw(received, wanted, epoch)):
            self._count(batch, epoch)
            return None
        finding = self._broken(rule, batch, epoch, self._in_its_place(rule, wanted, epoch))
        if rule not in _FLAWS_OF_ONE_BATCH:
            epoch.flawed_batch = epoch.batches
            self._count(batch, epoch)
        return finding

    def _in_its_place(self, rule: Rule, wanted: list[int] | None, epoch: ExpectedEpoch) -> str:
        if len(epoch.delivered) == len(self._expected.samples):
            return "the end of the epoch"
        if wanted:
            return f"samples {ids_in_brief(wanted)}"
        if rule in (Rule.BATCH_SIZE, Rule.SHORT_BATCH):
            return f"{self._expected.batch_size} samples"
        return "samples that this epoch has not yet delivered"

    def _after_a_flaw(self, batch: Batch, epoch: ExpectedEpoch) -> Finding | None:
        self._count(batch, epoch)
        rule = self._damage(batch)
        return None if rule is None else self._broken(rule, batch, epoch, "whole samples")

    def _count(self, batch: Batch, epoch: ExpectedEpoch) -> None:
        received, before = batch.samples, len(epoch.delivered)
        epoch.delivered.update(received)
        epoch.repeats += before + len(received) - len(epoch.delivered)
        epoch.last_sample = received[-1] if received else epoch.last_sample
        epoch.has_just_raised = epoch.was_interrupted = False
        epoch.largest_batch = max(epoch.largest_batch, len(received))

    def extent_of(self, epoch: ExpectedEpoch) -> Extent | None:
        is_cut = epoch.may_end or epoch.has_failed or epoch.lost_a_worker
        if is_cut or not (epoch.finished and self._expected.whole):
            return None
        total, workers = len(self._expected.samples), max(1, self._scenario.options.num_workers)
        size = self._expected.batch_size or epoch.largest_batch
        lost = max(0, total - len(epoch.delivered))
        return Extent.of_samples(lost, epoch.repeats, total, size * workers)

    def _broken(self, rule: Rule, batch: Batch, epoch: ExpectedEpoch, expected: str) -> Finding:
        shown = f"samples {ids_in_brief(batch.samples)}"
        if rule is Rule.FOREIGN:
            foreign = [sample % self._dataset.length for sample in batch.samples]
            shown = f"the other dataset's {ids_in_brief(foreign)}"
        if rule in (Rule.NO_SAMPLE, Rule.DAMAGED, Rule.MIXED):
            shown = batch.shown or describe_leaves(batch)
        message = f"batch {epoch.batches} of the epoch {_PROBLEMS[rule]}"
        predicate = self._of_one_batch(rule, batch) or self._of_the_epoch(rule, batch, epoch)
        return rule.broken(batch.step, message, expected, shown, predicate=predicate)

    def _of_one_batch(self, rule: Rule, batch: Batch) -> Bounded | None:
        if rule is Rule.BATCH_SIZE:
            return Bounded(
                (batch.step,), measure=Measure.BATCH_SIZE, most=self._expected.batch_size
            )
        measure = _FLAWS_OF_ONE_BATCH.get(rule)
        return never(measure, [batch.step]) if measure else None

    def _of_the_epoch(self, rule: Rule, batch: Batch, epoch: ExpectedEpoch) -> Reading:
        """Once a correct loader may have raised, the samples that it owes are not known exactly."""
        if rule is Rule.SHORT_BATCH:
            most = self._expected.short_batches
            return Bounded(epoch.steps, measure=Measure.SHORT_BATCHES, most=most)
        is_exact = not (epoch.excused or epoch.has_failed or epoch.lost_a_worker)
        if rule is Rule.OUT_OF_ORDER and is_exact and (bound := self._of_its_size(batch, epoch)):
            return bound
        owed = self._all_that_is_due(epoch)
        if rule is Rule.REPEATED and not (is_exact and self._expected.ordered):
            owed = NoRepeats(epoch.steps, may_be_refused=epoch.may_be_refused)
        elif rule is Rule.OUT_OF_ORDER and not (is_exact or epoch.is_rising(batch.samples)):
            owed = SameOrder(epoch.steps)
        elif isinstance(owed, Equals):
            reads = (self._program[number] for number in epoch.steps)
            was_interrupted = any(isinstance(step, Interrupt | TimeOut) for step in reads)
            owed = replace(owed, may_stop_early=was_interrupted or not is_exact)
        return replace(owed, may_not_end=rule is not Rule.OUT_OF_ORDER)

    def _of_its_size(self, batch: Batch, epoch: ExpectedEpoch) -> Bounded | None:
        """The right samples in batches of the wrong size would still add up to the right list."""
        size, received = self._expected.batch_size, batch.samples
        rest = list(self._expected.samples[len(epoch.delivered) :])
        if size is None or received != rest[: len(received)]:
            return None
        if len(received) > size:
            return self._of_one_batch(Rule.BATCH_SIZE, batch)
        if len(rest) < size:  # The last batch lacks samples, which the list does show.
            return None
        most = 1 if len(self._expected.samples) % size else 0
        return Bounded(epoch.steps, measure=Measure.SHORT_BATCHES, most=most)

    def _all_that_is_due(self, epoch: ExpectedEpoch) -> Reading:
        """As far as the steps read, if that is known, and else to the end of the epoch."""
        expected, samples = self._expected, tuple(self._expected.samples)
        reads = [self._program[number] for number in epoch.steps]
        counts = [step.batches for step in reads if isinstance(step, Next)]
        whole = Equals(
            epoch.steps,
            to_the_end=True,
            may_be_refused=epoch.may_be_refused,
            samples=samples,
            taken_as="list" if expected.ordered else "sorted",
            may_be_padded=self._pads,
        )
        if expected.ordered and expected.batch_size and len(counts) == len(reads):
            taken = samples[: sum(counts) * expected.batch_size]
            return replace(whole, to_the_end=False, samples=taken)
        if expected.ordered or not self._scenario.options.drop_last:
            return whole
        count = len(samples)  # Which samples are dropped is the loader's choice.
        return Bounded(
            epoch.steps,
            to_the_end=True,
            may_be_refused=epoch.may_be_refused,
            least=count,
            most=count,
        )

    def end(self, step: int, epoch: ExpectedEpoch, failed: Collection[int]) -> Finding | None:
        total, count, epoch.finished = len(self._expected.samples), len(epoch.delivered), True
        if epoch.may_end or count == total or not self._expected.whole:
            return None
        missing = [sample for sample in self._expected.samples if sample not in epoch.delivered]
        if epoch.has_failed:
            return (
                None
                if epoch.flawed_batch
                else self._end_after_an_error(step, epoch, missing, failed)
            )
        if unreported := set(missing).intersection(failed, self._dataset.failing):
            lost = lost_error(step, unreported, "the end of the epoch")
            mates = self._expected.batch_mates(unreported)
            is_early = mates is not None and missing[0] not in mates
            return lost.with_clues(Clue.ENDED_EARLY) if is_early else lost
        if epoch.flawed_batch and not self._ended_early(epoch):
            return None
        message = f"the epoch ended after {count} of {total} samples"
        return Rule.SHORT_EPOCH.broken(
            step,
            message,
            f"samples {ids_in_brief(missing)}",
            "the end of the epoch",
            predicate=self._enough(epoch) if epoch.flawed_batch else self._all_that_is_due(epoch),
        )

    def _ended_early(self, epoch: ExpectedEpoch) -> bool:
        """Whether more is missing than the wrong batches have jumped over or taken the place of."""
        samples, reached = self._expected.samples, len(epoch.delivered)
        if self._expected.ordered:
            places = (at for at, sample in enumerate(samples, 1) if sample in epoch.delivered)
            reached = max(places, default=0)
        return epoch.batches > epoch.flawed_batch and reached + epoch.repeats < len(samples)

    def _enough(self, epoch: ExpectedEpoch) -> Bounded:
        least = len(self._expected.samples)
        return Bounded(epoch.steps, to_the_end=True, measure=Measure.DISTINCT_SAMPLES, least=least)

    def _end_after_an_error(
        self, step: int, epoch: ExpectedEpoch, missing: list[int], failed: Collection[int]
    ) -> Finding | None:
        """The loader went on, so it owes all but the batches that failed."""
        options, total = self._scenario.options, len(self._expected.samples)
        lost_with = self._scenario.probe.lost_with
        excused = {
            sample for failure in failed for sample in lost_with(self._dataset, options, failure)
        }
        mates = None if options.drop_last else self._expected.batch_mates(failed)
        if mates is None:
            size = self._expected.batch_size or epoch.largest_batch
            most = len(excused) + (size - 1) * (len(failed) + options.drop_last)
            is_whole = len(epoch.delivered) >= total - most
        else:
            excused |= mates
            most, is_whole = len(excused), excused.issuperset(missing)
        if is_whole:
            return None
        return Rule.LOST_AFTER_ERROR.broken(
            step,
            "the loader went on after an error, but lost more than the batch that failed",
            f"samples {ids_in_brief([sample for sample in missing if sample not in excused])}",
            "the end of the epoch",
            predicate=Bounded(epoch.steps, to_the_end=True, least=total - most),
        )

    def _without_padding(self, batch: Batch, epoch: ExpectedEpoch) -> Batch:
        """Padding is a tail of samples that came earlier, in a batch that is then full."""
        ids = batch.texts or batch.arrays
        if not self._pads or len(ids) != (self._expected.batch_size or len(ids)):
            return batch
        real = len(ids)
        while real > 1 and (ids[real - 1] in epoch.delivered or ids[real - 1] in ids[: real - 1]):
            real -= 1
        return replace(batch, arrays=batch.arrays[:real], texts=batch.texts[:real]).at(
            step=batch.step
        )

    def _damage(self, batch: Batch) -> Rule | None:
        self._has_arrays |= bool(batch.arrays)
        self._has_texts |= bool(batch.texts)
        if not batch.arrays and not batch.texts:
            return Rule.NO_SAMPLE
        length = self._dataset.length
        if self._scenario.has(BuildSecond) and any(
            length <= sample < 2 * length for sample in batch.samples
        ):
            return Rule.FOREIGN
        if any(sample is None or sample >= length for sample in batch.arrays + batch.texts):
            return Rule.DAMAGED
        if self._has_arrays and self._has_texts and batch.arrays != batch.texts:
            return Rule.MIXED
        return None

    def _flaw(
        self, received: list[int], wanted: list[int] | None, epoch: ExpectedEpoch
    ) -> Rule | None:
        expected = self._expected
        size = expected.batch_size or len(received)
        if not expected.whole:  # A rank's share may be padded, which `check_ranks` judges.
            return Rule.BATCH_SIZE if len(received) > size else self._on_a_rank(received, epoch)
        if len(set(received)) < len(received) or not epoch.delivered.isdisjoint(received):
            return Rule.REPEATED
        if wanted is not None and received != wanted:
            return Rule.OUT_OF_ORDER
        if len(received) > size:
            return Rule.BATCH_SIZE
        if epoch.excused:
            return None
        if epoch.has_failed:
            return Rule.OUT_OF_ORDER if expected.ordered and not epoch.is_rising(received) else None
        if len(epoch.delivered) + len(received) > len(expected.samples):
            return Rule.SURPLUS
        epoch.short_batches += len(received) < size
        return Rule.SHORT_BATCH if epoch.short_batches > expected.short_batches else None

    def _on_a_rank(self, received: list[int], epoch: ExpectedEpoch) -> Rule | None:
        if self._expected.batch_size is None or epoch.excused or epoch.has_failed:
            return None
        epoch.short_batches += len(received) < least_full_batch(self._scenario.options)
        return Rule.SHORT_BATCH if epoch.short_batches > self._expected.short_batches else None


def lost_error(step: int, failed: Collection[int], received: str) -> Finding:
    message = "the dataset raised an error that never reached the consumer"
    return Rule.LOST_ERROR.broken(
        step, message, describe_probe_error(failed), received, predicate=Raises()
    )


def describe_probe_error(failed: Collection[int]) -> str:
    return f"an error that says '{FAILURE_MESSAGE} {min(failed)}'"


def describe_leaves(batch: Batch) -> str:
    return f"arrays of {ids_in_brief(batch.arrays)}, texts of {ids_in_brief(batch.texts)}"


def ids_in_brief(samples: Sequence[int | None]) -> str:
    shown = ["?" if sample is None else str(sample) for sample in samples[:12]]
    more = f" and {len(samples) - 12} more" if len(samples) > 12 else ""
    return f"[{', '.join(shown)}]{more}"
