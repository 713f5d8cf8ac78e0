"""Makes the report of an audit from a folder of records."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..core.details import Clue
from ..core.errors import own_error
from ..core.fields import as_json
from ..files.bug import Bug
from ..files.records import RecordFolder
from ..files.report import Report
from ..findings import Kind, Rule
from ..judge.audit.job import Job, jobs_of
from ..judge.audit.position import Position, positions_of
from ..judge.audit.summary import LoaderSummary, summary_of
from ..judge.audit.verdict import Verdict, judge_jobs
from ..judge.grouping import WORST_FIRST
from .job_report import bugs_of

NO_LOADER = (
    "no loader was seen, so nothing was checked. The job must iterate a DataLoader of PyTorch, "
    "torchdata, Paddle or loaderguard, in Python 3.7 or newer, started without -I, -E or -S. A "
    "script that sets PYTHONPATH must keep the old value in it, as in PYTHONPATH=src:$PYTHONPATH"
)


@dataclass(frozen=True)
class Audited:
    """What the records say."""

    verdict: Verdict
    loaders: list[LoaderSummary]
    positions: list[Position]
    versions: dict[str, str]
    has_every_epoch: bool = False
    """A long job drops the files of its middle epochs."""

    def added_to(self, report: Report, earlier: Sequence[Bug] = ()) -> Report:
        """`report` has what `watch` found. An `earlier` bug stands even if its epoch is gone."""
        found = {bug.id: bug for bug in [*earlier, *bugs_of(self.verdict.bugs)]}
        bugs = [*found.values(), *report.bugs]
        if any(bug.finding.rule is Rule.UNEQUAL_RANKS for bug in bugs):
            bugs = [bug for bug in bugs if Clue.COLLECTIVE not in bug.finding.details.clues]
        bugs.sort(key=lambda bug: (bug.kind is not Kind.WRONG_DATA, WORST_FIRST.index(bug.kind)))
        notes = [note for note in bugs_of(self.verdict.notes) if note.id not in found]
        extra: dict[str, Any] = {
            "notes": [note.to_json() for note in notes],
            "loaders": as_json(self.loaders),
            "unchecked": self.verdict.unchecked,
            "positions": as_json(self.positions),
        }
        versions = {**report.versions, **self.versions}
        return replace(report, versions=versions, extra={**report.extra, **extra}, bugs=bugs)


def audit_records(
    folder: RecordFolder, before: Sequence[Position] | None, *, is_over: bool, has_failed: bool
) -> Audited:
    jobs = jobs_of(folder.ranks(), is_over=is_over, has_failed=has_failed)
    try:
        audited = _audited(jobs, before)
    except Exception as error:  # The job's status and `watch`'s findings must still be given.
        audited = Audited(Verdict(unchecked=[own_error(error)]), [], [], {})
    unchecked = audited.verdict.unchecked
    unchecked += (f"{path} is damaged: {why}" for path, why in [*folder.damaged.items()][:5])
    unchecked += (
        f"the agent met an error of its own, and stopped recording in that process:\n{error}"
        for error in folder.agent_errors()[:1]
    )
    if is_over and not jobs and not unchecked:
        unchecked.append(NO_LOADER)
    return audited


def _audited(jobs: Sequence[Job], before: Sequence[Position] | None) -> Audited:
    trained = [job for job in jobs if any(loader.is_trained_on for loader in job.loaders)]
    shares = (share for job in jobs for loader in job.loaders for share in loader.shares)
    return Audited(
        judge_jobs(jobs, before),
        [summary_of(loader) for job in jobs for loader in job.loaders],
        positions_of(trained[-1], is_resumed=before is not None) if trained else [],
        jobs[0].ranks[0].process.versions if jobs else {},
        all(len(share.epochs) > share.epochs[-1].start.number for share in shares),
    )
