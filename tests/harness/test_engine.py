"""The last event of a command always comes, and its files are written by then."""

import json
from pathlib import Path

import pytest

from loaderguard.core.errors import TargetError, UsageError
from loaderguard.engine import events, interruption
from loaderguard.engine.command import Command
from loaderguard.engine.replay import Replay, ReplaySettings
from loaderguard.engine.report_files import ReportFiles
from loaderguard.files.bug import Bug
from loaderguard.files.report import Report
from loaderguard.findings import Kind, Rule
from loaderguard.scenario import Scenario
from loaderguard.steps import Finish, Iter
from loaderguard.targets import resolve
from loaderguard.triage.bug_folder import BugFolder

STORED = Path(__file__).parent / "stored/report-format-1.json"
EPOCH = Scenario("epoch", [Iter(), Finish()])


@pytest.fixture(autouse=True)
def _own_signal_state(monkeypatch):
    monkeypatch.setattr(interruption, "_state", interruption._State())


class Halfway(Command):
    def _execute(self):
        self._emit(events.Remark("halfway"))
        return self._report_so_far()

    def _report_so_far(self):
        return Report.load(STORED)


@pytest.mark.parametrize(
    ("error", "status"), [(KeyboardInterrupt(), 130), (UsageError("no"), 2), (KeyError(), 3)]
)
def test_last_event_follows_the_files_even_if_the_listener_is_cut_short(error, status, tmp_path):
    file, seen = tmp_path / "report.json", []

    def listen(event):
        if isinstance(event, events.Remark):
            raise error
        seen.append((event.status, event.error, json.loads(file.read_text())["exit_status"]))

    with pytest.raises(type(error)):
        Halfway("mine", ReportFiles({"json": file}, {}), listen).run()
    assert seen == [(status, error, status)]


def test_last_event_has_the_report_that_could_not_be_written(tmp_path):
    reports, seen = ReportFiles({"json": tmp_path / "file"}, {}), []
    (tmp_path / "file").write_text("made by someone else during the run")
    with pytest.raises(UsageError):
        Halfway("mine", reports, seen.append).run()
    assert (seen[-1].status, seen[-1].report.results) == (2, Report.load(STORED).results)


def test_last_event_comes_when_the_target_cannot_be_loaded(tmp_path):
    (tmp_path / "mine.py").write_text("raise ImportError")
    settings, seen = ReplaySettings(resolve(f"{tmp_path}/mine.py:load"), EPOCH), []
    with pytest.raises(TargetError):
        Replay(settings, ReportFiles({}, {}), seen.append).run()
    assert [(type(event), event.status) for event in seen] == [(events.Finished, 2)]


def test_bug_folder_replaces_its_own_files_and_no_others(tmp_path):
    def write(folder, name, script):
        finding = Rule.DEADLOCK.broken(2, "stuck")
        bug = Bug(name, Kind.HANG, "A hang", finding, scenario=EPOCH, script_text=script)
        folder.write([bug], resolve("reference"), {})
        return {file.name: file.read_text() for file in tmp_path.glob("bugs/*.py")}

    write(BugFolder(tmp_path), "hang-1", "earlier")
    folder = BugFolder(tmp_path)
    assert write(folder, "hang-1", "seen") == {"hang-1.py": "earlier", "hang-1-2.py": "seen"}
    assert write(folder, "hang-1", "tried") == {"hang-1.py": "earlier", "hang-1-2.py": "tried"}
    assert write(folder, "hang-2", "shrunk") == {"hang-1.py": "earlier", "hang-2.py": "shrunk"}
    assert len(list(tmp_path.glob("bugs/*"))) == 6
