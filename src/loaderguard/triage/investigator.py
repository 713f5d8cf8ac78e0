"""The one path from a failure to a bug: shrink it, vary it, confirm it and try its script."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from ..core.conditions import Role
from ..core.errors import TargetError, own_error
from ..findings import Kind
from ..judge.conditions import with_role
from ..judge.grouping import Group
from ..judge.occurrences import Occurrence
from ..render.scripts import NoScriptError
from ..run.session import Session
from ..run.supervisor import Mode
from .causes import cause_of
from .confirmation import Confirmations
from .inheritance import Frameworks
from .inspector import Inspector
from .minimise import identify, minimise, minimise_drawn, steadiest
from .reproducer import Budget, Reproducer, tries_of_a_race
from .script_writer import first_that_shows, plans_for, script_of
from .study import Study
from .suggestion import flag_for

_MOST_IN_THE_BACKGROUND = 8


class Investigator:
    """Several threads may use it at once, each with a session of its own."""

    def __init__(self, session: Session, *, scripts: bool) -> None:
        self.writes_scripts = scripts
        self.cancelled = threading.Event()
        self.confirmations = Confirmations(session)
        self.background = ThreadPoolExecutor(_MOST_IN_THE_BACKGROUND, "investigation")
        """For the stages that mostly wait on the wall clock."""
        self._identifying: dict[object, threading.Lock] = {}
        self._identified: dict[object, tuple[Occurrence, Study]] = {}
        """Each failure is kept with its study, as its identity holds only while it lives."""
        self._inspector = Inspector()
        self._frameworks = Frameworks(self._inspector, self.cancelled)

    def investigate(
        self, found: Group, session: Session, budget: Budget | None, *, is_drawn: bool = False
    ) -> Study:
        """With no budget, this only plans the script. `is_drawn` marks a scenario of the fuzzer."""
        study = Study.without_a_run(found.example)
        try:
            if budget is not None:
                if is_drawn:
                    study = minimise_drawn(found, session, budget)
                else:
                    study = minimise(found, self.identify(found, session), session, budget)
                study = self._with_origin(study, session)
                study = replace(study, flag=flag_for(study.example, found.occurrences, session))
            if self.writes_scripts:
                plans = plans_for(study.example, found.occurrences, session, self._inspector)
                study = replace(study, plans=plans)
        except TargetError as error:  # The results stand, though the target has gone since.
            return replace(study, remarks=(f"It could not be run again: {error}",))
        except Exception as error:
            return replace(study, remarks=(f"Its study is incomplete: {own_error(error)}",))
        return study

    def identify(self, found: Group, session: Session) -> Study:
        """This is done once for a failure, whether it is first asked for early or late."""
        failure = steadiest(found)
        with self._identifying.setdefault(failure.identity, threading.Lock()):
            if failure.identity not in self._identified:
                self._identified[failure.identity] = failure, identify(failure, session)
            return self._identified[failure.identity][1]

    def _with_origin(self, study: Study, session: Session) -> Study:
        example, target = study.example, session.target
        if example.finding.kind is Kind.WRONG_DATA:
            producer = self._inspector.inspect(session, example.result.scenario).producer
            study = replace(study, producer=producer)
        cause = cause_of(example, target.name) if target.is_built_in else None
        if source := self._frameworks.source_of(example, session, is_flaky=study.is_flaky):
            name, there = source
            return replace(study, inherited_from=name, cause=cause or cause_of(there, name))
        return replace(study, cause=cause)

    def confirm_other(self, other: Occurrence, session: Session) -> Occurrence | None:
        """A failure that shrinking has met must show in every run, and on the wall clock too."""
        try:
            found = Reproducer(other, session).always_shows(other.result.scenario, Mode.FULL)
        except TargetError:
            return None
        if found and self.confirmations.needs_confirming(found.result):
            shown, _ = self.confirmations.reproduce(found, wants_a_rate=False)
            return found if shown else None
        return found

    def try_script(self, study: Study) -> Study:
        """The study, with only the plan whose script has shown the bug."""
        if not study.plans:
            return study
        try:
            is_timed = with_role(study.conditions, Role.TIMING)
            rounds = tries_of_a_race() if study.is_flaky or study.tries or is_timed else [1]
            plan, runs = first_that_shows(study.plans, self.cancelled, rounds)
        except Exception as error:
            return _without_a_script(study, error)
        return replace(study, plans=[plan], script_shows=True, script_runs=runs)

    def close(self, pools: Sequence[ThreadPoolExecutor] = ()) -> None:
        """`pools` are the caller's own, whose threads may be in one of these methods."""
        self.cancelled.set()
        self.confirmations.cancel()
        for pool in (*pools, self.background):
            pool.shutdown(cancel_futures=True)
        self.confirmations.close()
        self._frameworks.close()


def with_script(study: Study, title: str) -> Study:
    """The text is written last, because a bug's title depends on how it is grouped."""
    if not study.plans:
        return study
    runs = study.script_runs if study.script_shows else 0
    try:
        return replace(study, script=script_of(study.plans[0], title, runs))
    except Exception as error:
        return _without_a_script(study, error)


def _without_a_script(study: Study, error: Exception) -> Study:
    why = error if isinstance(error, NoScriptError) else own_error(error)
    return replace(study, plans=(), remarks=(*study.remarks, f"It has no script, as {why}."))
