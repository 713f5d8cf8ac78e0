"""Holds the batches of an endless loader to a stream that repeats the dataset.

A batch may reach across the end of a pass, or a pass may end with a short one. A new `iter()` may
start the stream again, or go on exactly where the last one stopped.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from ... import steps
from ...core.predicates import Bounded, Measure, Reading, never
from ...findings import Finding, Rule
from ...protocol.events import Batch
from ...protocol.samples import MOST_MORE
from ..expectation import expectation
from ..history import History
from .batches import BatchChecker, ExpectedEpoch, ids_in_brief, lost_error


class StreamChecker(BatchChecker):
    def __init__(self, history: History) -> None:
        super().__init__(history)
        scenario, capabilities = history.scenario, history.capabilities
        whole = replace(scenario, options=replace(scenario.options, drop_last=False))
        self._samples = expectation(whole, capabilities).samples
        shares = scenario.probe.worker_shares(scenario.dataset, scenario.options)
        # Where workers overtake each other, one pass blends into the next.
        self._has_sharp_passes = capabilities.keeps_order(scenario) and len(shares) == 1
        self._may_starve = bool(scenario.dataset.slow) or scenario.has(steps.Hold, steps.Delay)

    def batch(self, batch: Batch, epoch: ExpectedEpoch, failed: Collection[int]) -> Finding | None:
        epoch.batches += 1
        received, size = batch.samples, self._expected.batch_size
        rule = self._damage(batch) or (Rule.BATCH_SIZE if size and len(received) > size else None)
        if rule:
            return self._broken(
                rule, batch, epoch, f"at most {size or len(received)} whole samples"
            )
        epoch.has_just_raised = epoch.was_interrupted = False
        if epoch.excused or epoch.has_failed or epoch.lost_a_worker:
            return None
        if not self._has_sharp_passes:
            return self._starved(batch, epoch, failed)
        if not epoch.positions and not (self._expected.ordered and received[0] in self._samples):
            return None
        before = epoch.positions or [
            frozenset(sample for sample in self._samples if sample < received[0])
        ]
        after = (new for position in before for new in self._after(position, received))
        epoch.positions = list(dict.fromkeys(after))
        if epoch.positions:
            return None
        due = [sample for sample in self._samples if sample not in before[0]] or list(self._samples)
        wanted = due[: size or len(received)] if self._expected.ordered else due
        if lost := set(wanted).intersection(failed, self._dataset.failing):
            return lost_error(batch.step, lost, f"samples {ids_in_brief(received)}")
        if not self._expected.ordered:
            return self._broken(Rule.REPEATED, batch, epoch, "samples that this pass still lacks")
        return self._broken(Rule.OUT_OF_ORDER, batch, epoch, f"samples {ids_in_brief(wanted)}")

    def extent_of(self, epoch: ExpectedEpoch) -> None:
        return None

    def _of_the_epoch(self, rule: Rule, batch: Batch, epoch: ExpectedEpoch) -> Reading:
        """A stream may begin anywhere, as a new `iter()` need not start it again."""
        if rule is Rule.OUT_OF_ORDER:
            return never(Measure.JUMPS, epoch.steps)
        return Bounded(epoch.steps, measure=Measure.SPREAD_OF_COUNTS, most=1)

    def end(self, step: int, epoch: ExpectedEpoch, failed: Collection[int]) -> Finding | None:
        if epoch.may_end or epoch.has_failed:
            return None
        if lost := set(failed).intersection(self._dataset.failing):
            return lost_error(step, lost, "the end of the stream")
        message = f"the endless stream ended after {epoch.batches} batches"
        return Rule.SHORT_EPOCH.broken(
            step,
            message,
            "another batch",
            "the end of the stream",
            predicate=Bounded(epoch.steps, to_the_end=True, least=2 * self._dataset.length),
        )

    def _after(self, position: frozenset[int], received: Sequence[int]) -> Iterator[frozenset[int]]:
        """A position is what its pass has delivered. There is none if the batch does not fit."""
        total, options = len(self._samples), self._scenario.options
        may_drop = options.drop_last and total - len(position) < options.batch_size
        for start in [position, frozenset()] if may_drop else [position]:
            delivered = set(start)
            for sample in received:
                if len(delivered) == total:
                    delivered.clear()
                is_next = not self._expected.ordered or sample == self._samples[len(delivered)]
                if sample in delivered or not is_next:
                    break
                delivered.add(sample)
            else:
                yield frozenset(delivered)

    def _starved(
        self, batch: Batch, epoch: ExpectedEpoch, failed: Collection[int]
    ) -> Finding | None:
        epoch.delivered.update(batch.samples)
        epoch.samples += len(batch.samples)
        if epoch.samples <= 2 * self._dataset.length + MOST_MORE or self._may_starve:
            return None
        missing = [sample for sample in self._expected.samples if sample not in epoch.delivered]
        if not missing or self._scenario.options.drop_last:
            return None
        if lost := set(missing).intersection(failed, self._dataset.failing):
            return lost_error(batch.step, lost, f"{epoch.samples} other samples")
        message = f"some samples never came among {epoch.samples}"
        return Rule.SHORT_EPOCH.broken(
            batch.step,
            message,
            f"samples {ids_in_brief(missing)}",
            "others",
            predicate=Bounded(
                epoch.steps,
                to_the_end=True,
                measure=Measure.DISTINCT_SAMPLES,
                least=len(self._expected.samples),
            ),
        )
