"""Did each epoch deliver the right batches, and the right errors?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from .. import steps
from ..capabilities import Capabilities
from ..contract import Contract
from ..findings import Finding, Kind, Rule
from ..history import Event, History
from ..model import Expectation, expectation
from ..subject.probe import FAILURE_MESSAGE


@dataclass
class _Epoch:
    delivered: set[int] = field(default_factory=set)
    batches: int = 0
    excused: bool = False
    """After an error a loader may continue, stop or raise again."""
    finished: bool = False

    def resumed(self) -> "_Epoch":
        """What is left of it; after its end has been seen, a whole new epoch."""
        if self.finished and not self.excused:
            return _Epoch()
        return _Epoch(set() if self.excused else set(self.delivered), excused=self.excused)


def check_delivery(history: History, target: Capabilities) -> Iterator[Finding]:
    """Only the first finding: whatever follows it is most likely its consequence."""
    replay = _Replay(history, expectation(history.scenario, target), target.contract)
    for event in history.events:
        if finding := replay.see(event):
            yield finding
            return


class _Replay:
    def __init__(self, history: History, expected: Expectation, contract: Contract) -> None:
        self._history = history
        self._program = history.scenario.program
        self._dataset = history.scenario.dataset
        self._expected = expected
        self._contract = contract
        self._in_child = _Epoch()
        self._epochs: dict[int, _Epoch] = {}
        self._latest = self._upcoming = self._saved = _Epoch()
        self._leaves: set[str] = set()
        self._faults_read: set[int] = set()
        self._failures_unreported = 0
        """Failed reads, less the epochs that have raised one."""
        self._may_raise = False

    def see(self, event: Event) -> Finding | None:
        step = self._program[event.step]
        match event.kind, step:
            case "step", steps.Iter() | steps.Reset():
                self._epochs[step.iterator] = self._latest = self._upcoming
                self._upcoming = _Epoch()
            case "step", _:
                self._follow(step)
            case "killed", _:
                self._may_raise = True
            case "signalled", steps.Signal(to="group") if not self._contract.survives_signals:
                self._may_raise = True
            case "read", _ if event["sample"] in (
                *self._dataset.failing,
                *self._dataset.unpicklable,
            ):
                self._faults_read.add(event["sample"])
                self._failures_unreported += 1
            case "batch", _ if epoch := self._epoch_of(step):
                return self._batch(event, epoch)
            case "end-of-epoch", _ if epoch := self._epoch_of(step):
                return self._end(event, epoch)
            case "overwritten", _:
                before, now = (_leaves(event[when]) for when in ("before", "now"))
                return Finding(
                    Kind.WRONG_DATA,
                    event.step,
                    "a batch that the consumer kept was overwritten",
                    before,
                    now,
                )
            case "error", _:
                return self._error(event, step)
        return None

    def _epoch_of(self, step: steps.Step) -> _Epoch | None:
        if isinstance(step, steps.IteratorStep):
            return self._epochs.get(step.iterator)
        return self._in_child if isinstance(step, steps.Fork) else None

    def _follow(self, step: steps.Step) -> None:
        match step:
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

    def _batch(self, event: Event, epoch: _Epoch) -> Finding | None:
        arrays, texts = event["arrays"], event["texts"]
        if not epoch.batches and len(epoch.delivered) == len(self._expected.samples) > 0:
            epoch.delivered.clear()  # saved at its last batch: resuming with the next is fine too
        epoch.batches += 1
        self._leaves.update(leaf for leaf in ("arrays", "texts") if event[leaf])
        received = arrays or texts
        wanted = (
            None
            if epoch.excused
            else self._expected.next_batch(len(epoch.delivered), len(received))
        )
        if not received:
            problem, shown = "holds no sample", event["shown"]
        elif None in arrays or None in texts:
            problem, shown = (
                "holds a damaged sample",
                _leaves(event.data),
            )
        elif len(self._leaves) == 2 and arrays != texts:
            problem, shown = (
                "mixes the arrays of some samples with the texts of others",
                _leaves(event.data),
            )
        elif (
            wanted
            and set(wanted) & set(self._dataset.failing)
            and received != wanted
            and self._faults_read
        ):
            return self._lost_error(event, f"samples {_ids(received)}")
        elif flaw := self._flaw(received, wanted, epoch):
            problem, shown = flaw, f"samples {_ids(received)}"
        else:
            epoch.delivered.update(received)
            return None
        expected = (
            f"samples {_ids(wanted)}" if wanted else "samples that this epoch has not yet delivered"
        )
        if len(epoch.delivered) == len(self._expected.samples):
            expected = "the end of the epoch"
        return Finding(
            Kind.WRONG_DATA,
            event.step,
            f"batch {epoch.batches} of the epoch {problem}",
            expected,
            shown,
        )

    def _flaw(self, received: list[int], wanted: list[int] | None, epoch: _Epoch) -> str | None:
        if not self._expected.whole:  # a share may be padded with repeats; `ranks` judges that
            return None
        if len(set(received)) < len(received) or not epoch.delivered.isdisjoint(received):
            return "repeats a sample"
        if wanted is not None and received != wanted:
            return "is not the one that comes next"
        if not epoch.excused and len(epoch.delivered) + len(received) > len(self._expected.samples):
            return "is one too many"
        if len(received) > (self._expected.batch_size or len(received)):
            return "is larger than batch_size"
        return None

    def _end(self, event: Event, epoch: _Epoch) -> Finding | None:
        total, epoch.finished = len(self._expected.samples), True
        if epoch.excused or len(epoch.delivered) == total or not self._expected.whole:
            return None
        missing = [sample for sample in self._expected.samples if sample not in epoch.delivered]
        if self._faults_read.intersection(missing, self._dataset.failing):
            return self._lost_error(event, "the end of the epoch")
        message = f"the epoch ended after {len(epoch.delivered)} of {total} samples"
        return Finding(
            Kind.WRONG_DATA, event.step, message, f"samples {_ids(missing)}", "the end of the epoch"
        )

    def _lost_error(self, event: Event, received: str) -> Finding:
        message = "the dataset raised an error that never reached the consumer"
        return Finding(Kind.WRONG_ERROR, event.step, message, self._probe_error(), received)

    def _probe_error(self) -> str:
        return f"an error that says '{FAILURE_MESSAGE} {min(self._faults_read)}'"

    def _error(self, event: Event, step: steps.Step) -> Finding | None:
        epoch = self._epoch_of(step)
        is_the_probes = FAILURE_MESSAGE in event["full_text"]
        is_due = is_the_probes and (self._failures_unreported > 0 or epoch is None)
        if (
            self._may_raise
            or (epoch is not None and epoch.excused)
            or is_due
            or self._faults_read.intersection(self._dataset.unsendable)
        ):
            if epoch is None:
                self._excuse_all()
            else:
                self._failures_unreported -= is_due and not epoch.excused
                epoch.excused = True
            return None
        if is_the_probes:
            message, expected = "an earlier epoch's error was raised again", "a new epoch"
        elif self._faults_read:
            message, expected = (
                "the dataset's error reached the consumer without its message",
                self._probe_error(),
            )
        else:
            message, expected = (
                f"the loader raised {event['type']} though nothing had failed",
                "no error",
            )
        stacks = [self._history.stack_of(event)]
        rule = Rule.OLD_ERROR if is_the_probes else None
        return Finding(
            Kind.WRONG_ERROR, event.step, message, expected, event["message"], stacks, rule=rule
        )


def _leaves(batch: dict[str, Any]) -> str:
    return f"arrays of {_ids(batch['arrays'])}, texts of {_ids(batch['texts'])}"


def _ids(samples: Sequence[int | None]) -> str:
    shown = ["?" if sample is None else str(sample) for sample in samples[:12]]
    more = f" and {len(samples) - 12} more" if len(samples) > 12 else ""
    return f"[{', '.join(shown)}]{more}"
