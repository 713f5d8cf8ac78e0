"""`audit -- COMMAND`: `watch`, with the agent in the job and its records judged as they come."""

import os
import shlex
import socket
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..core.errors import UsageError
from ..files.bug import Bug
from ..files.records import RecordFolder
from ..files.report import Report
from ..files.writing import write_json
from ..findings import Finding, Kind, Rule
from ..judge.audit.position import Position
from ..judge.job.history import JobHistory
from ..judge.job.verdict import standing_hang
from ..judge.status import Status
from ..run.agent_environment import agent_variables
from ..run.audit_report import Audited, audit_records
from ..run.job.command import exit_status_of
from ..run.job.pacer import Pacer
from ..run.job_report import bugs_of, report_on_job
from .events import Finished, Listener
from .job import JobRun, WatchSettings
from .report_files import ReportFiles

_NODE_FILE = "node.json"
"""In a folder of `--records`, what `watch` has found on one machine."""
_LEAST_PAUSE_SECONDS = 2.0
_EARLY_PAUSE_SECONDS = 10.0
_SHARE_OF_A_CORE = 0.007


def audit(
    command: Sequence[str],
    settings: WatchSettings,
    reports: ReportFiles,
    emit: Listener,
    *,
    after: Path | None = None,
    records: Path | None = None,
) -> Finished:
    before = _positions_in(after)
    copy = records and _node_folder(records)
    with tempfile.TemporaryDirectory(prefix="loaderguard-", ignore_cleanup_errors=True) as folder:
        run = _Audit(shlex.join(command), reports, emit, RecordFolder(Path(folder)), before, copy)
        return run.run(command, settings, agent_variables(Path(folder)))


def judge_folder(records: Path, after: Path | None = None) -> tuple[Report, int]:
    """The report on what every machine has put into one folder, and its exit status."""
    nodes = [Report.load(file) for file in sorted(records.glob(f"*/{_NODE_FILE}"))]
    if not nodes:
        raise UsageError(f"{records} has no records. `audit --records {records}` writes them")
    statuses = [node.extra.get("job_status") for node in nodes]
    bugs = list({bug.id: bug for node in nodes for bug in node.bugs}.values())
    audited = audit_records(
        RecordFolder(records),
        _positions_in(after),
        is_over=all(node.extra.get("is_over") for node in nodes),
        has_failed=any(statuses) or any(bug.kind is Kind.HANG for bug in bugs),
    )
    endings = sorted({str(node.extra.get("summary")) for node in nodes})
    extra = {"summary": "; ".join(endings), "job_status": max(statuses, key=bool)}
    report = audited.added_to(replace(report_on_job(nodes[0].target, [], [], extra), bugs=bugs))
    return report, _verdict_on(report)


def _verdict_on(report: Report) -> Status:
    if report.bugs:
        return Status.FINDINGS
    has_batches = any(any(loader.batches_by_rank.values()) for loader in report.loaders)
    return Status.CLEAN if has_batches else Status.INCONCLUSIVE


def _positions_in(path: Path | None) -> list[Position] | None:
    if path is None:
        return None
    report = Report.load(path)
    if "positions" not in report.extra:
        raise UsageError(f"--after: {path} is not a report that `audit --json` wrote of a command")
    return report.positions


def _node_folder(records: Path) -> Path:
    folder = records / f"{socket.gethostname()}-{os.getpid()}-{time.time_ns():x}"
    folder.mkdir(parents=True)
    return folder


class _Audit(JobRun):
    def __init__(
        self,
        name: str,
        reports: ReportFiles,
        listener: Listener,
        folder: RecordFolder,
        before: Sequence[Position] | None,
        copy: Path | None,
    ) -> None:
        super().__init__(name, reports, listener)
        self._folder, self._before, self._copy = folder, before, copy
        self._pacer = Pacer(_LEAST_PAUSE_SECONDS, _SHARE_OF_A_CORE)
        self._began = time.monotonic()
        self._audited: Audited | None = None
        self._told: dict[str, Bug] = {}

    def _after_a_look(self) -> None:
        if not self._pacer.is_due:
            return
        # An import makes one look costly, and must not put the next off for minutes.
        with self._pacer.spending(max(_EARLY_PAUSE_SECONDS, (time.monotonic() - self._began) / 20)):
            audited = self._judge(is_over=False)
            if audited.loaders:  # A scheduler may kill us along with the job.
                self._write_a_draft()
        if new := [bug for bug in bugs_of(_for_good(audited)) if bug.id not in self._told]:
            self._told |= {bug.id: bug for bug in new}
            self._tell_of_the_change(is_certain=False)

    def _tell_of_the_change(self, *, is_certain: bool) -> None:
        if standing_hang(self.history):  # The records may say why it hangs.
            self._judge(is_over=False)
        super()._tell_of_the_change(is_certain=is_certain)

    def _certain_bugs(self) -> set[str]:
        return set(self._told)

    def finish(self, if_still_running: Status = Status.CLEAN) -> Finished:
        audited = self._judge(is_over=True)
        if audited.has_every_epoch:
            for bug_id in self._told.keys() - {bug.id for bug in bugs_of(audited.verdict.bugs)}:
                self.remark(f"the later records do not bear {bug_id} out, so it is withdrawn")
            self._told.clear()
        return super().finish(if_still_running)

    def _judge(self, *, is_over: bool) -> Audited:
        self._keep_a_copy(is_over=is_over)
        has_failed = _has_failed(self.history)
        self._audited = audit_records(
            self._folder, self._before, is_over=is_over, has_failed=has_failed
        )
        return self._audited

    def _keep_a_copy(self, *, is_over: bool) -> None:
        if self._copy is not None:
            try:
                self._folder.copy_to(self._copy)
                write_json(
                    self._copy / _NODE_FILE, {**super()._report().to_json(), "is_over": is_over}
                )
            except (OSError, UsageError) as error:
                self.remark(
                    f"--records: the copy is not whole: {getattr(error, 'strerror', error)}"
                )

    def _report(self) -> Report:
        report = super()._report()
        return self._audited.added_to(report, [*self._told.values()]) if self._audited else report

    def _status(self, report: Report, if_still_running: Status) -> int:
        return exit_status_of(self.history.status or 0) or _verdict_on(report)


def _for_good(audited: Audited) -> list[Finding]:
    """Unequal ranks are a bug only for as long as the suspicion of a hang stands."""
    return [finding for finding in audited.verdict.bugs if finding.rule is not Rule.UNEQUAL_RANKS]


def _has_failed(history: JobHistory) -> bool:
    return bool(history.status) or standing_hang(history) is not None
