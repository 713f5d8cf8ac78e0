"""Did each epoch deliver the right batches, and the right errors?

An excuse is as narrow as its cause. A failing sample excuses one error and its own batch. A dead
worker excuses the epoch in which the loader reports it.
"""

from collections.abc import Iterator
from dataclasses import replace

from ... import steps
from ...core.predicates import Measure, Predicate, Raises, Succeeds, never
from ...datasets.spec import FAILURE_MESSAGE
from ...findings import Finding, Rule
from ...protocol import events
from ..history import History, Signalled
from .batches import BatchChecker, ExpectedEpoch, describe_leaves, describe_probe_error
from .clues import clues_to
from .dead_thread import with_dead_thread
from .effects import refuses_custom_argument
from .stream import StreamChecker

_MEASURED = (Rule.REPEATED, Rule.OUT_OF_ORDER, Rule.SURPLUS, Rule.SHORT_EPOCH)


def check_delivery(history: History) -> Iterator[Finding]:
    """Each epoch is judged afresh. A finding that an earlier epoch had too is left out."""
    replay, found = _Replay(history), []
    for position, event in enumerate(history.events):
        finding, epoch = replay.see(event), replay.epoch_of(history.program[event.step])
        if finding is None or (epoch and epoch.is_given_up):
            continue
        found.append((finding.with_clues(*clues_to(finding, history, position)), epoch))
        if epoch is None or history.program[event.step].starts_epoch:
            break  # What a loader owes after its own method has failed is not known.
        is_its_first_flaw = isinstance(event, events.Batch) and epoch.flawed_batch == epoch.batches
        epoch.is_given_up = not is_its_first_flaw
    distinct: dict[object, Finding] = {}
    for finding, epoch in found:
        extent = replay.checker.extent_of(epoch) if epoch and finding.rule in _MEASURED else None
        is_short_too = any(own is epoch and other.rule is Rule.SHORT_EPOCH for other, own in found)
        if extent and is_short_too:  # Of two findings in one epoch, each answers for its own harm.
            is_the_loss = finding.rule is Rule.SHORT_EPOCH
            extent = replace(extent, repeated=0) if is_the_loss else replace(extent, lost=0)
        key = finding.rule, finding.details.error, extent
        distinct.setdefault(key, finding.with_details(extent=extent))
    yield from (with_dead_thread(finding, history) for finding in distinct.values())


class _Replay:
    def __init__(self, history: History) -> None:
        self._history = history
        self._dataset = history.scenario.dataset
        self._is_unrepeatable = self._dataset.shuffles == "each-pass"
        is_endless = history.capabilities.contract.endless
        self.checker = (StreamChecker if is_endless else BatchChecker)(history)
        self._in_child = ExpectedEpoch()
        self._epochs: dict[int, ExpectedEpoch] = {}
        self._latest = self._upcoming = self._saved = ExpectedEpoch()
        self._has_second = self._hook_has_failed = False
        self._keeping: list[int] = []
        self._failed: set[int] = set()
        self._failures_unreported = 0
        """How often a sample has failed, less the epochs that have raised for it."""
        self._has_lost_a_worker = self._death_is_unreported = self._got_sigterm = False

    def see(self, event: events.Event) -> Finding | None:
        step = self._history.program[event.step]
        match event:
            case events.StepBegan():
                self._follow(step)
                self._note_a_read(event.step, step)
            case events.Batch() if epoch := self.epoch_of(step):
                return self.checker.batch(event, epoch, self._failed)
            case events.EndOfEpoch() if epoch := self.epoch_of(step):
                return self.checker.end(event.step, epoch, self._failed)
            case events.Overwritten(before=before, now=now):
                message = "a batch that the consumer kept was overwritten"
                return Rule.OVERWRITTEN.broken(
                    event.step,
                    message,
                    describe_leaves(before),
                    describe_leaves(now),
                    predicate=never(Measure.OVERWRITTEN_BATCHES, self._keeping),
                )
            case events.Raised() if not self._is_excused(event, step):
                return self._wrong_error(event, step)
            case _:
                self._note_fault(event, step)
        return None

    def _note_a_read(self, number: int, step: steps.Step) -> None:
        reads = isinstance(step, steps.Next | steps.Finish | steps.Fork | steps.ResumeElsewhere)
        if reads and (epoch := self.epoch_of(step)):
            epoch.steps += (number,)
        if getattr(step, "keep", False):
            self._keeping.append(number)

    def _note_fault(self, event: events.Event, step: steps.Step) -> None:
        survives = self._history.capabilities.contract.survives_signals
        match event, step:
            case Signalled(to_group=True), steps.Signal(signal="SIGTERM"):
                self._got_sigterm = True
            case Signalled(to_group=True), _ if not survives:
                self._lose_a_worker()
            case events.WorkerDied(), _:
                self._lose_a_worker()
            case events.Read(sample=sample), _ if sample in self._dataset.failing:
                self._fail(sample)
            case events.Interrupted(), _ if epoch := self.epoch_of(step):
                epoch.was_interrupted = True
            case events.HookCalled(name=name), _:
                self._hook_has_failed |= name == self._dataset.failing_hook
            case events.PickleRefused(sample=sample), _:
                self._fail(sample)

    def epoch_of(self, step: steps.Step) -> ExpectedEpoch | None:
        if isinstance(step, steps.IteratorStep):
            return self._epochs.get(step.iterator)
        return self._in_child if isinstance(step, steps.Fork | steps.ResumeElsewhere) else None

    def _follow(self, step: steps.Step) -> None:
        match step:
            case steps.Iter() | steps.Reset():
                self._start(step.iterator)
            case steps.Fork():
                self._in_child = ExpectedEpoch()
            case steps.ResumeElsewhere():
                self._in_child = self._saved.resumed()
                self._in_child.may_be_refused = self._is_unrepeatable
            case steps.BuildSecond():
                self._has_second = True
                self._epochs.pop(1, None)
            case steps.Build():
                self._has_second = False
                self._has_lost_a_worker = self._death_is_unreported = self._got_sigterm = False
                self._epochs.clear()
                self._latest = self._upcoming = ExpectedEpoch()
            case steps.Save():
                self._saved = self._latest.resumed()
            case steps.Load():
                self._latest = self._upcoming = self._saved.resumed()
                self._upcoming.may_be_refused = self._is_unrepeatable
            case steps.SetEpoch() if len(self._upcoming.delivered) == self._dataset.length:
                self._upcoming.may_be_refused = True  # The program names an epoch that is over.
            case steps.Close() | steps.CloseSecond():
                self._close(second=step == steps.CloseSecond())

    def _start(self, iterator: int) -> None:
        if self._has_second and iterator == 1:
            self._epochs[1] = ExpectedEpoch(
                positions=[]
            )  # An endless stream may go on from anywhere.
            return
        goes_on = self._history.capabilities.contract.continues_after_break
        if self._upcoming is not self._latest and goes_on:
            self._upcoming = self._latest.resumed()
        elif self._upcoming is not self._latest:
            self._upcoming.may_go_on_from(self._latest)
        self._epochs[iterator] = self._latest = self._upcoming
        self._upcoming = ExpectedEpoch()

    def _close(self, *, second: bool) -> None:
        for iterator, epoch in self._epochs.items():
            epoch.excused |= (self._has_second and iterator == 1) == second

    def _fail(self, sample: int) -> None:
        self._failed.add(sample)
        self._failures_unreported += 1

    def _lose_a_worker(self) -> None:
        self._has_lost_a_worker = self._death_is_unreported = True
        for epoch in (*self._epochs.values(), self._in_child):
            epoch.lost_a_worker = True

    def _is_excused(self, error: events.Raised, step: steps.Step) -> bool:
        """If so, the error is also booked against its cause."""
        own = self.epoch_of(step)
        epochs = [own] if own else list(self._epochs.values())
        if self._death_is_unreported or any(epoch.lost_a_worker for epoch in epochs):
            self._death_is_unreported = False
            for epoch in epochs:
                epoch.excused = epoch.lost_a_worker = True
            return True
        if refuses_custom_argument(self._history):
            for epoch in epochs:
                epoch.excused = True
            return True
        if self._refuses_to_resume(own, step) or (own and self._may_give_up(own, step)):
            return True
        if self._hook_has_failed and FAILURE_MESSAGE in error.full_text:
            for epoch in epochs:
                epoch.excused = True
            return True
        # An error that cannot leave its worker may arrive as any other.
        is_the_samples = FAILURE_MESSAGE in error.full_text or not self._failed.isdisjoint(
            self._dataset.unsendable
        )
        if not is_the_samples or not (self._failures_unreported or not own or own.has_failed):
            return False
        for epoch in epochs:
            self._failures_unreported -= epoch is own and not epoch.has_failed
            epoch.has_failed = epoch.has_just_raised = True
            # After an error in `iter()`, the consumer holds the old iterator or none.
            epoch.excused |= step.starts_epoch
        return True

    def _refuses_to_resume(self, own: ExpectedEpoch | None, step: steps.Step) -> bool:
        """Nothing is owed after a refusal, and a new epoch may take the resumed one's place."""
        if isinstance(step, steps.Save) and self._is_unrepeatable:
            self._saved = ExpectedEpoch(excused=True)
            return True
        resumed = self._upcoming if isinstance(step, steps.Load | steps.SetEpoch) else own
        if resumed is None or not resumed.may_be_refused:
            return False
        resumed.delivered.clear()
        resumed.excused = True
        return True

    def _may_give_up(self, epoch: ExpectedEpoch, step: steps.Step) -> bool:
        """Whether any error will do."""
        if isinstance(step, steps.TimeOut) and self._history.has(events.Held):
            epoch.was_interrupted = True
        # A loader may refuse to collate what it does not know.
        if self._dataset.may_be_refused and (self._dataset.has_odd_samples or not epoch.batches):
            epoch.excused = True
        return epoch.may_end

    def _wrong_error(self, error: events.Raised, step: steps.Step) -> Finding:
        has_failed = (self.epoch_of(step) or self._latest).has_failed
        predicate: Predicate = Succeeds()
        if FAILURE_MESSAGE in error.full_text:
            rule, expected = Rule.OLD_ERROR, "a new epoch"
            message = "an earlier epoch's error was raised again"
            predicate = Succeeds(after_one_failure=True)
        elif self._has_lost_a_worker:
            rule, expected = Rule.NO_RECOVERY, "a new epoch"
            message = "a worker that died in an earlier epoch also fails this one"
        elif self._got_sigterm:
            rule, expected = Rule.DIES_OF_SIGTERM, "batches until the program has saved"
            message = "the program handled SIGTERM, but the loader did not survive it"
            predicate = Succeeds(after_a_signal=True)
        elif self._failures_unreported and not has_failed:
            rule, expected = Rule.LOST_MESSAGE, describe_probe_error(self._failed)
            message = "the dataset's error reached the consumer without its message"
            predicate = Raises(with_its_message=True)
        elif self._hook_has_failed and self._dataset.failing_hook == "callback":
            rule, expected = Rule.LOST_MESSAGE, f"an error that says '{FAILURE_MESSAGE}s'"
            callback = self._history.scenario.options.custom
            message = f"the error of {callback} reached the consumer without its message"
            predicate = Raises(with_its_message=True)
        else:
            rule, expected = Rule.UNPROVOKED_ERROR, "no error"
            since = " since the dataset's error" if self._failed else ""
            message = f"the loader raised {error.type} though nothing had failed{since}"
        stacks = [self._history.stack_of(error)]
        return rule.broken(
            error.step,
            message,
            expected,
            error.message,
            stacks=stacks,
            error=error.message,
            predicate=predicate,
        )
