"""Runs the driver of `audit FILE:NAME` under `watch` and the agent."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import msgspec

from ..core.wording import counted
from ..files.records import RecordFolder
from ..files.report import Report
from ..judge.audit.experiments import Limits, Run
from ..judge.audit.job import jobs_of
from ..protocol.experiments import Answer, Experiment
from ..targets import Target
from .agent_environment import agent_variables
from .package_links import expose

_EPOCHS_IN_BUDGET = 10
_TICK_SECONDS = 0.25
_LONGEST_BUILD = 20
_PATIENCE = 2
"""These two are in units of `hang_after`. `watch` has the first say, and never ends a sleeper."""
_TO_CONCLUDE_SECONDS = 3.0
_LAST_WORDS = 2000


class Experimenter:
    def __init__(self, target: Target, limits: Limits, show: Callable[[float, str], None]) -> None:
        """`show` is given the seconds of the budget that are spent, and what is going on."""
        self.target, self.limits, self._show = target, limits, show
        self.agent_errors: list[str] = []
        self._spent = 0.0
        self._folder = tempfile.TemporaryDirectory(
            prefix="loaderguard-", ignore_cleanup_errors=True
        )
        self._script = expose(Path(self._folder.name)) / "subject" / "audit" / "main.py"

    def close(self) -> None:
        self._folder.cleanup()

    def run(self, doing: str, **settings: Any) -> Run:
        folder = Path(tempfile.mkdtemp(dir=self._folder.name))
        seconds = self.limits.seconds / (3 if settings.get("breaks") else _EPOCHS_IN_BUDGET)
        experiment = Experiment(
            asdict(self.target), str(folder), self.limits.batches, seconds, **settings
        )
        if experiment.workers is not None:
            doing += f", with {counted(experiment.workers, 'worker')}"
        with open(folder / "output", "wb") as output:
            pipes: dict[str, Any] = {
                "stdin": subprocess.DEVNULL,
                "stdout": output,
                "stderr": output,
            }
            process = subprocess.Popen(self._command(experiment), start_new_session=True, **pipes)
        try:
            is_too_slow = self._wait(process, folder, doing)
        finally:
            _end(process)
        records, saved = RecordFolder(folder), folder / "watch.json"
        jobs = jobs_of(records.ranks(), is_over=True, has_failed=True)
        self.agent_errors += records.agent_errors()
        report = Report.load(saved) if saved.exists() else None
        last_words = (folder / "output").read_bytes()[-_LAST_WORDS:].decode(errors="replace")
        if report is None and not is_too_slow:
            raise RuntimeError(f"watch gave no report: {last_words}")
        self._spent += sum(e.progress.seconds for job in jobs for e in job.ranks[0].epochs)
        return Run(
            experiment.workers,
            _answers_in(folder),
            jobs[0] if jobs else None,
            [] if is_too_slow or report is None else [bug.finding for bug in report.bugs],
            report.extra["job_status"] if report else None,
            last_words,
            is_too_slow,
        )

    def _command(self, experiment: Experiment) -> list[str]:
        folder = Path(experiment.folder)
        variables = {**agent_variables(folder), "PYTHONDONTWRITEBYTECODE": "1"}
        return [
            *(sys.executable, "-P", "-m", "loaderguard", "watch", "--kill", "--grace=0"),
            *(f"--hang-after={self.limits.hang_after}", f"--json={folder / 'watch.json'}", "--"),
            *("env", *(f"{name}={value}" for name, value in variables.items())),
            *(self.target.python, str(self._script), json.dumps(asdict(experiment))),
        ]

    def _wait(self, process: subprocess.Popen[bytes], folder: Path, doing: str) -> bool:
        """Returns whether the run had to be given up."""
        seen, moved_at, began = None, time.monotonic(), time.monotonic()
        while True:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_TICK_SECONDS)
                return False
            self._show(min(self.limits.seconds, self._spent + time.monotonic() - began), doing)
            answer = _answers_in(folder)[0]
            if (
                now := (answer.stage, len(answer.counts), RecordFolder(folder).batches_taken())
            ) != seen:
                seen, moved_at = now, time.monotonic()
            patience = self.limits.hang_after * (_PATIENCE if answer.is_built else _LONGEST_BUILD)
            if time.monotonic() - moved_at > patience + _TO_CONCLUDE_SECONDS:
                return True


def _end(process: subprocess.Popen[bytes]) -> None:
    """Its id is that of its session's group, and is ours for as long as it has not been reaped."""
    if process.returncode is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _answers_in(folder: Path) -> list[Answer]:
    files = sorted(folder.glob("answer-*.json"))
    return [msgspec.json.decode(file.read_bytes(), type=Answer) for file in files] or [Answer()]
