"""The one path from a failure to a bug: shrink it, vary it, confirm it and try its script."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from ..core.errors import TargetError, own_error
from ..judge.grouping import Group
from ..judge.occurrences import Occurrence
from ..render.scripts import NoScriptError
from ..run.session import Session
from ..run.supervisor import Mode
from .confirmation import Confirmations
from .inheritance import Frameworks
from .inspector import Inspector
from .minimise import minimise
from .reproducer import Budget, Reproducer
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
        self._inspector = Inspector()
        self._frameworks = Frameworks(self._inspector, self.cancelled)

    def investigate(
        self, found: Group, session: Session, budget: Budget | None, *, is_drawn: bool = False
    ) -> Study:
        """With no budget, this only plans the script. `is_drawn` marks a scenario of the fuzzer."""
        study = Study.without_a_run(found.example)
        try:
            if budget is not None:
                study = minimise(found, session, budget, is_drawn=is_drawn)
                inherited = self._frameworks.has_it_too(study.example, session)
                study = replace(study, inherited=inherited, flag=flag_for(study.example, session))
            if self.writes_scripts:
                plans = plans_for(study.example, found.occurrences, session, self._inspector)
                study = replace(study, plans=plans)
        except TargetError as error:  # The results stand, though the target has gone since.
            return replace(study, remarks=(f"It could not be run again: {error}",))
        except Exception as error:
            return replace(study, remarks=(f"Its study is incomplete: {own_error(error)}",))
        return study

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
        """The study, with only the plan to offer, and whether that showed the bug."""
        if not study.plans:
            return study
        try:
            plan, shows = first_that_shows(study.plans, self.cancelled)
        except Exception as error:
            return _without_a_script(study, error)
        return replace(study, plans=[plan], script_shows=shows)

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
    try:
        return replace(study, script=script_of(study.plans[0], title, study.script_shows))
    except Exception as error:
        return _without_a_script(study, error)


def _without_a_script(study: Study, error: Exception) -> Study:
    why = error if isinstance(error, NoScriptError) else own_error(error)
    return replace(study, plans=(), remarks=(*study.remarks, f"It has no script, as {why}."))
