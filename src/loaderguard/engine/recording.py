"""What `check` does with the facts of its runs: it compares, records and reports them."""

import contextlib
import os
import shlex
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from ..core.errors import TargetError
from ..core.wording import counted
from ..files.bug import Bug
from ..files.own_regressions import Suite
from ..files.record import Record, Seen
from ..findings import Result
from ..run.session import Session
from ..triage.agreement import agreed
from ..triage.changes import Changes, versions_of
from ..triage.reporting import entry_for
from ..triage.reruns import Sighting
from .events import Listener, Remark
from .report_files import ReportFiles
from .settings import Settings

_HASH_SEED = "PYTHONHASHSEED"


class Recording:
    def __init__(self, settings: Settings, record: Record, emit: Listener) -> None:
        self._settings, self._record, self._emit = settings, record, emit
        self._sightings: list[Sighting] = []
        self._last_sighting = 0.0
        self.cases: list[Seen] = []
        """What is known to hold, once the run has been concluded."""

    def begin(self, session: Session, jobs: int) -> None:
        self._session, self._jobs = session, jobs
        self._changes = Changes(self._record, session)

    def take(self, results: Iterable[Result], *, looks_at_once: bool) -> bool:
        """Returns whether these results show a change, if that is to be looked for at once."""
        new = Sighting.all_in(results, self._session)
        self._sightings += new
        self._last_sighting = time.monotonic()
        return looks_at_once and bool(self._changes.among(new))

    def conclude(
        self, bugs: Sequence[Bug], suite: Suite, reports: ReportFiles, *, scripts: bool
    ) -> list[Bug]:
        """Returns the run's bugs. A change joins them, after the new ones of its severity."""
        if not self._sightings:
            return list(bugs)
        changed: list[Bug] = []
        if self._settings.update_baseline:
            self._repeat_each_case()
        elif self._record.facts:
            changed += self._compare(suite, scripts=scripts)
        if "json" in reports.paths and not self.cases:
            # A few second runs tell `compare` which facts it may rely on.
            with contextlib.suppress(TargetError):  # The results stand if the target has gone.
                self.cases = agreed(self._sightings, self._session, self._jobs, each=False)
        return sorted([*bugs, *changed], key=lambda b: (b.severity.rank, b.known is not None))

    def for_the_report(self) -> dict[str, Any]:
        if not self.cases:
            return {}
        cases = [vars(case) for case in self.cases]
        return {"record": {"versions": versions_of(self._session), "cases": cases}}

    def _compare(self, suite: Suite, *, scripts: bool) -> Iterator[Bug]:
        path, changes = self._settings.baseline, self._changes.among(self._sightings)
        self.cases = self._changes.as_seen(self._sightings, changes)
        if not self.cases:
            self._emit(Remark(f"{path} has no record of these cases, so no change would show."))
        if changes:
            bug = self._changes.bug_of(changes, with_a_script=scripts)
            command = entry_for(changes[0].result, self._session, suite).again
            yield replace(bug, again=f"{command} --baseline {shlex.quote(str(path))}")

    def _repeat_each_case(self) -> None:
        """The second runs have a new interpreter, with another hash salt, and a later time."""
        cases = counted(len({seen.key for seen in self._sightings}), "case")
        self._emit(Remark(f"Running {cases} again, to record only what does not vary"))
        first = self._session
        second = Session(
            first.target, first.capabilities, fresh=first.fresh, wall_clock=first.wall_clock
        )
        with _any_hash_seed(), second:
            second.warm_up()
            time.sleep(max(0.0, self._last_sighting + 1 - time.monotonic()))  # It may seed by that.
            self.cases = agreed(self._sightings, second, self._jobs, each=True)


@contextlib.contextmanager
def _any_hash_seed() -> Iterator[None]:
    """tox sets one for a whole run, and another for the next."""
    seed = os.environ.pop(_HASH_SEED, None)
    try:
        yield
    finally:
        os.environ.update({} if seed is None else {_HASH_SEED: seed})
