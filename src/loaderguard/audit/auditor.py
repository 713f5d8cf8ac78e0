"""Decides which plays an audit needs, and has each topic judged."""

from collections.abc import Callable, Iterable

from ..core.details import Clue
from ..core.errors import UsageError, own_error
from ..findings import Finding
from ..judge.audit.contents import check_contents
from ..judge.audit.coverage import check_coverage, check_second_epoch
from ..judge.audit.draws import check_draws
from ..judge.audit.lifecycle import check_lifecycle
from ..judge.audit.memory import check_copies
from ..judge.audit.play import Play
from ..judge.audit.reference import Reference
from ..judge.doubt import Doubt, findings_in
from ..protocol.events import Started
from ..run.supervisor import Mode
from ..subject.audit.events import Described
from . import scenarios
from .breaks import Breaks
from .checks import Check, Topic
from .plays import Plays
from .ranks import audit_ranks


class Auditor:
    def __init__(self, plays: Plays) -> None:
        self.checks = {topic: Check(topic) for topic in Topic}
        self.versions: dict[str, str] = {}
        self.is_conclusive = False
        """Whether two epochs were read, with workers if the loader can have any."""
        self._plays = plays

    def run(self) -> None:
        built = self._plays.build()
        if not built.history.has(Described):
            self.checks[Topic.EPOCHS].conclude(check_lifecycle(built, None))
            self.skip_the_rest("the loader was not built")
            return
        self.versions = {"python": next(built.history.all(Started)).python}
        self.versions |= built.described.frameworks
        own = built.described.workers
        if own is None:
            self._audit(None, None)
            self.skip_the_rest("the workers cannot be set; give the function a num_workers")
        else:
            self._audit(self._plays.reference(0, 1), self._plays.limits.workers or max(2, own))
            self.skip_the_rest("the loader cannot be read with no workers, or with one")

    def _audit(self, reference: Reference | None, workers: int | None) -> None:
        plays, checks = self._plays, self.checks
        trial = plays.play("two epochs", scenarios.TWO_EPOCHS_AND_EXIT, Mode.FULL, workers=workers)
        if reference is None:
            plays.refuse_if_it_fails(trial)
        breaks = Breaks(plays, trial)
        lifecycle = check_lifecycle(trial, None if reference is None else reference.play)
        if not trial.has_read_an_epoch:
            checks[Topic.EPOCHS].conclude([*lifecycle] or [Doubt("the loader gave no batch")])
            self.skip_the_rest(f"no epoch could be read {trial.label}")
            return
        # An epoch that the budget cuts short ends in a break.
        was_cut = not trial.epochs[0].has_ended
        checks[Topic.EPOCHS].conclude(
            breaks.less_the_frameworks(lifecycle) if was_cut else lifecycle
        )
        self.is_conclusive = trial.went_well or was_cut
        self._check(Topic.EPOCHS, lambda: check_second_epoch(trial))
        self._check(Topic.DRAWS, lambda: check_draws(reference, trial))
        self._check(Topic.MEMORY, lambda: check_copies(trial))
        if reference is not None:
            self._check(Topic.CONTENTS, lambda: self._contents(reference, trial))
            self._check(Topic.COVERAGE, lambda: self._coverage(reference, trial))
        if "rank" not in trial.described.defaults:
            checks[Topic.RANKS].skip("the function has no rank parameter")
        else:
            self._check(Topic.RANKS, lambda: self._ranks(reference, trial))
        if trial.went_well:
            self._check(Topic.BREAK, breaks.audit)
        checks[Topic.BREAK].skip(f"a second epoch could not be read {trial.label}")

    def _check(self, topic: Topic, judge: Callable[[], Iterable[Finding | Doubt]]) -> None:
        """An error of our own costs only this topic. An interruption leaves it unchecked."""
        try:
            outcomes = list(judge())
        except UsageError:
            raise
        except Exception as error:
            outcomes, self.is_conclusive = [Doubt(own_error(error))], False
        self.checks[topic].conclude(outcomes)

    def _contents(self, reference: Reference, trial: Play) -> list[Finding | Doubt]:
        found = [*check_contents(reference, trial)]
        has_random_reads = reference.first.indexed_reads and reference.random_fields
        if trial.handles and has_random_reads and not findings_in(found):
            # With every draw decided by the index, the augmented parts can be compared too.
            again, pinned = map(self._plays.pinned, (reference.play.workers, trial.workers))
            if again.has_read_an_epoch and pinned.has_read_an_epoch:
                return [*check_contents(Reference(reference.other, again), pinned)]
        return found

    def _coverage(self, reference: Reference, trial: Play) -> list[Finding | Doubt]:
        found = [*check_coverage(reference, trial)]
        if not findings_in(found):
            return found
        draws_explain_it = reference.first.indexed_reads or not reference.varies(reference.fixed)
        if self._has_failed(Topic.CONTENTS) or (self._has_failed(Topic.DRAWS) and draws_explain_it):
            return [Doubt("the samples themselves are wrong, so they cannot be counted")]
        if trial.described.has_worker_init:
            # That function may choose the samples, and it never ran without workers.
            return [*check_coverage(self._plays.reference(1) or reference, trial)]
        return found

    def _ranks(self, reference: Reference | None, trial: Play) -> list[Finding | Doubt]:
        found = audit_ranks(self._plays, reference, trial)
        if not self._has_failed(Topic.COVERAGE, Topic.CONTENTS):
            return found
        steps = [
            e for e in found if isinstance(e, Finding) and Clue.WRONG_SHARES not in e.details.clues
        ]
        return [*steps, Doubt("the workers' fault hides any in the ranks' shares")]

    def _has_failed(self, *topics: Topic) -> bool:
        return any(self.checks[each].findings for each in topics)

    def skip_the_rest(self, reason: str) -> None:
        for check in self.checks.values():
            check.skip(reason)
