"""Breaks off epochs, and tells the user's own faults there from those of the framework."""

import contextlib
import functools
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ..core.errors import TargetError
from ..core.stacks import place_of
from ..findings import Finding, Kind, Rule
from ..judge.audit.lifecycle import check_lifecycle
from ..judge.audit.play import Play
from ..judge.doubt import Doubt, findings_in
from ..judge.waits import is_installed
from ..run.session import Session
from ..run.supervisor import Mode
from ..scenario import Dataset, Options
from ..steps import Census
from ..targets import Target
from . import scenarios
from .plays import Plays

_LONGER_CENSUS = 9
"""A pool that adds a thread at each break has stopped growing by then."""
_PROBE_LENGTH = 400


class Breaks:
    def __init__(self, plays: Plays, trial: Play) -> None:
        self._plays, self._trial = plays, trial

    def audit(self) -> list[Finding | Doubt]:
        """The loader is left as it is written, as without workers a thread may do the reading."""
        plays, limits = self._plays, self._plays.limits
        once = plays.play("a break", scenarios.BREAK_AND_EXIT, Mode.FULL, workers=limits.workers)
        found = [*self.less_the_frameworks(check_lifecycle(once, self._trial))]
        if found:
            return found
        for censuses in (Census.LEAST, _LONGER_CENSUS):
            if 2 * censuses * once.seconds > min(limits.seconds / 3, limits.seconds - plays.spent):
                leak = "".join(f"{each.message}, but " for each in findings_in(found))
                return [Doubt(f"{leak}the budget left no time to rule out a leak on break")]
            play = plays.play("breaks", scenarios.breaks(censuses), workers=limits.workers)
            found = [*self.less_the_frameworks(check_lifecycle(play, self._trial))]
            if not any(each.rule is Rule.CENSUS for each in findings_in(found)):
                break
        return found

    def less_the_frameworks(self, outcomes: Iterable[Finding | Doubt]) -> Iterator[Finding | Doubt]:
        """A fault that any dataset meets after a break is for `check` to report."""
        framework = self._trial.described.framework
        for each in outcomes:
            if isinstance(each, Finding) and self._is_the_frameworks(each):
                yield Doubt(
                    f"{each.message}, but {framework}'s loader does that after a break "
                    f"with any dataset, which may hide yours. See `loaderguard check {framework}`"
                )
            else:
                yield each

    def _is_the_frameworks(self, finding: Finding) -> bool:
        place = place_of(finding.stacks)
        if finding.kind is Kind.HANG and place is not None and not is_installed(place):
            return False
        return finding.kind in self._kinds_with_the_probe

    @functools.cached_property
    def _kinds_with_the_probe(self) -> set[Kind]:
        described = self._trial.described
        if described.framework is None:
            return set()
        workers = self._plays.limits.workers or described.workers or 0
        scenario = replace(
            scenarios.breaks(Census.LEAST),
            options=Options(
                num_workers=min(2, workers), persistent_workers=described.is_persistent
            ),
            dataset=Dataset(length=_PROBE_LENGTH),
        )
        target = Target(described.framework, python=self._plays.target.python)
        with contextlib.suppress(TargetError), Session(target) as session:
            kinds = {each.kind for each in session.judge(scenario, "audit").findings}
            # Whether a stale batch raises or is delivered is a race.
            return kinds | ({Kind.WRONG_ERROR} if Kind.WRONG_DATA in kinds else set())
        return set()
