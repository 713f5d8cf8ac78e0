"""Did each epoch deliver the right batches, and the right errors?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ... import steps
from ...datasets.spec import FAILURE_MESSAGE
from ...findings import Finding, Rule
from ...subject.events import (
    Batch,
    EndOfEpoch,
    Event,
    Overwritten,
    Raised,
    Read,
    StepBegan,
    WorkerDied,
)
from ..expectation import expectation
from ..history import History, Signalled

_PROBLEMS = {
    Rule.NO_SAMPLE: "holds no sample",
    Rule.DAMAGED: "holds a damaged sample",
    Rule.MIXED: "mixes the arrays of some samples with the texts of others",
    Rule.REPEATED: "repeats a sample",
    Rule.OUT_OF_ORDER: "is not the one that comes next",
    Rule.SURPLUS: "is one too many",
    Rule.BATCH_SIZE: "is larger than batch_size",
}


@dataclass
class _Epoch:
    delivered: set[int] = field(default_factory=set)
    batches: int = 0
    excused: bool = False
    """After an error a loader may continue, stop or raise again."""
    finished: bool = False

    def resumed(self) -> "_Epoch":
        """What is left of this epoch. Once its end has been seen, that is a whole new one."""
        if self.finished and not self.excused:
            return _Epoch()
        return _Epoch(set() if self.excused else set(self.delivered), excused=self.excused)


def check_delivery(history: History) -> Iterator[Finding]:
    """Only the first finding counts, because whatever follows is most likely its consequence."""
    replay = _Replay(history)
    for event in history.events:
        if finding := replay.see(event):
            yield finding
            return


class _Replay:
    def __init__(self, history: History) -> None:
        self._history = history
        self._dataset = history.scenario.dataset
        self._expected = expectation(history.scenario, history.capabilities)
        self._contract = history.capabilities.contract
        self._in_child = _Epoch()
        self._epochs: dict[int, _Epoch] = {}
        self._latest = self._upcoming = self._saved = _Epoch()
        self._has_arrays = self._has_texts = False
        self._faults_read: set[int] = set()
        self._failures_unreported = 0
        """Failed reads, less the epochs that have raised one."""
        self._may_raise = False

    def see(self, event: Event) -> Finding | None:
        step = self._history.program[event.step]
        match event:
            case StepBegan():
                self._follow(step)
            case WorkerDied():
                self._may_raise = True
            case Signalled(to_group=True) if not self._contract.survives_signals:
                self._may_raise = True
            case Read() if event.sample in (*self._dataset.failing, *self._dataset.unpicklable):
                self._faults_read.add(event.sample)
                self._failures_unreported += 1
            case Batch() if epoch := self._epoch_of(step):
                return self._batch(event, epoch)
            case EndOfEpoch() if epoch := self._epoch_of(step):
                return self._end(event, epoch)
            case Overwritten(before=before, now=now):
                message = "a batch that the consumer kept was overwritten"
                return Rule.OVERWRITTEN.broken(event.step, message, _leaves(before), _leaves(now))
            case Raised():
                return self._error(event, step)
        return None

    def _epoch_of(self, step: steps.Step) -> _Epoch | None:
        if isinstance(step, steps.IteratorStep):
            return self._epochs.get(step.iterator)
        return self._in_child if isinstance(step, steps.Fork) else None

    def _follow(self, step: steps.Step) -> None:
        match step:
            case steps.Iter() | steps.Reset():
                self._epochs[step.iterator] = self._latest = self._upcoming
                self._upcoming = _Epoch()
            case steps.Fork():
                self._in_child = _Epoch()
            case steps.Build():
                self._may_raise = False
                self._latest = self._upcoming = _Epoch()
            case steps.Save():
                self._saved = self._latest.resumed()
            case steps.Load():
                self._latest = self._upcoming = self._saved.resumed()
            case steps.Close():
                self._excuse_all()

    def _excuse_all(self) -> None:
        for epoch in self._epochs.values():
            epoch.excused = True

    def _batch(self, batch: Batch, epoch: _Epoch) -> Finding | None:
        if not epoch.batches and len(epoch.delivered) == len(self._expected.samples) > 0:
            epoch.delivered.clear()  # A state saved at the last batch may resume the next epoch.
        epoch.batches += 1
        received = batch.samples
        wanted = None
        if not epoch.excused:
            wanted = self._expected.next_batch(len(epoch.delivered), len(received))
        skips_a_failure = wanted and set(wanted) & set(self._dataset.failing) and received != wanted
        if rule := self._damage(batch):
            shown = batch.shown or _leaves(batch)
        elif skips_a_failure and self._faults_read:
            return self._lost_error(batch, f"samples {_ids(received)}")
        elif rule := self._flaw(received, wanted, epoch):
            shown = f"samples {_ids(received)}"
        else:
            epoch.delivered.update(received)
            return None
        expected = (
            f"samples {_ids(wanted)}" if wanted else "samples that this epoch has not yet delivered"
        )
        if len(epoch.delivered) == len(self._expected.samples):
            expected = "the end of the epoch"
        message = f"batch {epoch.batches} of the epoch {_PROBLEMS[rule]}"
        return rule.broken(batch.step, message, expected, shown)

    def _damage(self, batch: Batch) -> Rule | None:
        self._has_arrays |= bool(batch.arrays)
        self._has_texts |= bool(batch.texts)
        if not batch.arrays and not batch.texts:
            return Rule.NO_SAMPLE
        if None in batch.arrays or None in batch.texts:
            return Rule.DAMAGED
        if self._has_arrays and self._has_texts and batch.arrays != batch.texts:
            return Rule.MIXED
        return None

    def _flaw(self, received: list[int], wanted: list[int] | None, epoch: _Epoch) -> Rule | None:
        if not self._expected.whole:  # A rank's share may be padded, which `check_ranks` judges.
            return None
        if len(set(received)) < len(received) or not epoch.delivered.isdisjoint(received):
            return Rule.REPEATED
        if wanted is not None and received != wanted:
            return Rule.OUT_OF_ORDER
        if not epoch.excused and len(epoch.delivered) + len(received) > len(self._expected.samples):
            return Rule.SURPLUS
        if len(received) > (self._expected.batch_size or len(received)):
            return Rule.BATCH_SIZE
        return None

    def _end(self, event: Event, epoch: _Epoch) -> Finding | None:
        total, epoch.finished = len(self._expected.samples), True
        if epoch.excused or len(epoch.delivered) == total or not self._expected.whole:
            return None
        missing = [sample for sample in self._expected.samples if sample not in epoch.delivered]
        if self._faults_read.intersection(missing, self._dataset.failing):
            return self._lost_error(event, "the end of the epoch")
        message = f"the epoch ended after {len(epoch.delivered)} of {total} samples"
        expected = f"samples {_ids(missing)}"
        return Rule.SHORT_EPOCH.broken(event.step, message, expected, "the end of the epoch")

    def _lost_error(self, event: Event, received: str) -> Finding:
        message = "the dataset raised an error that never reached the consumer"
        return Rule.LOST_ERROR.broken(event.step, message, self._probe_error(), received)

    def _probe_error(self) -> str:
        return f"an error that says '{FAILURE_MESSAGE} {min(self._faults_read)}'"

    def _error(self, error: Raised, step: steps.Step) -> Finding | None:
        epoch = self._epoch_of(step)
        is_the_probes = FAILURE_MESSAGE in error.full_text
        is_due = is_the_probes and (self._failures_unreported > 0 or epoch is None)
        if (
            self._may_raise
            or (epoch is not None and epoch.excused)
            or is_due
            or self._dataset.structure == "subclass"  # A loader may refuse to collate one.
            or self._faults_read.intersection(self._dataset.unsendable)
        ):
            if epoch is None:
                self._excuse_all()
            else:
                self._failures_unreported -= is_due and not epoch.excused
                epoch.excused = True
            return None
        if is_the_probes:
            rule, expected = Rule.OLD_ERROR, "a new epoch"
            message = "an earlier epoch's error was raised again"
        elif self._faults_read:
            rule, expected = Rule.LOST_MESSAGE, self._probe_error()
            message = "the dataset's error reached the consumer without its message"
        else:
            rule, expected = Rule.UNPROVOKED_ERROR, "no error"
            message = f"the loader raised {error.type} though nothing had failed"
        stacks = [self._history.stack_of(error)]
        return rule.broken(error.step, message, expected, error.message, stacks=stacks)


def _leaves(batch: Batch) -> str:
    return f"arrays of {_ids(batch.arrays)}, texts of {_ids(batch.texts)}"


def _ids(samples: Sequence[int | None]) -> str:
    shown = ["?" if sample is None else str(sample) for sample in samples[:12]]
    more = f" and {len(samples) - 12} more" if len(samples) > 12 else ""
    return f"[{', '.join(shown)}]{more}"
