"""The sweep of preemptions on loaders with a race, and on their correct twins."""

import itertools
import math

import pytest

from loaderguard.files.baseline import Baseline
from loaderguard.fuzzing.campaign import Campaign, summary_of
from loaderguard.fuzzing.messages import Found
from loaderguard.fuzzing.search import Search
from loaderguard.protocol.events import LineRan
from loaderguard.run.supervisor import Mode
from loaderguard.scenario import Scenario
from loaderguard.steps import Delay, Finish, Iter
from loaderguard.sweeps.preemptions import PREEMPTIONS, Preemptions

RACES = [
    ("DrainsBeforeItStops", "Restarts", "plain", "hang"),
    ("ThreadSetsItsOwnFlag", "Restarts", "around:start", "hang"),
    ("RewindsBeforeItJoins", "Restarts", "plain", "wrong-data"),
    ("OldThreadFillsTheNewQueue", "LetsGo", "plain", "wrong-data"),
    ("EndsBeforeItNotesTheError", "LetsGo", "around:error", "wrong-error"),
    ("EmptyAndThenDone", "Polls", "around:end", "wrong-data"),
    ("ClearsAfterItLooks", "Signals", "plain", "hang"),
    ("EndMarkerOvertakes", "Team", "around:end+num_workers:2", "wrong-data"),
    ("LosesACount", "Team", "around:end+num_workers:2", "hang"),
    ("QuietAndThenDead", "Forks", "around:end", "wrong-data"),
]

PREFETCHER = """
import queue, threading
def fill(dataset, out, errors):
    try:
        list(map(out.put, zip(*[map(dataset.__getitem__, range(len(dataset)))] * 4)))
    except Exception as error:
        {}
        {}
    else:
        out.put(None)
def load(dataset):
    threading.Thread(target=fill, args=(dataset, out := queue.Queue(), errors := [])).start()
    yield from iter(out.get, None)
    if errors: raise errors[0]
"""
ENDS, NOTES = "out.put(None)", "errors.append(error)"
RACY = PREFETCHER.format(ENDS, NOTES)


class UntilFound(Preemptions):
    def __init__(self, scene):
        super().__init__([PREEMPTIONS.case_named(scene)])
        self.failures = []

    def receive(self, message):
        if isinstance(message, Found):
            self.failures.append(message.failure)

    def __iter__(self):
        return itertools.takewhile(lambda _: not self.failures, super().__iter__())


def first_failure(session, scene):
    cases = UntilFound(scene)
    Search(session, 0, math.inf, cases.receive).run([], cases)
    return max(cases.failures, key=lambda failure: failure.quality, default=None)


def assert_is_a_confirmed_race(failure, kind):
    assert failure.result.findings[0].kind == kind
    assert failure.result.scenario.has(Delay)
    assert failure.study.reproduced == failure.study.tries > 0
    assert failure.study.script_shows


@pytest.mark.slow
def test_race_is_found_shrunk_and_confirmed(session_for):
    with session_for("planted.py:LosesWakeUp") as session:
        failure = first_failure(session, "plain")
    assert_is_a_confirmed_race(failure, "hang")
    assert len(failure.result.scenario.steps) <= 8


@pytest.mark.thorough
@pytest.mark.parametrize(("racy", "twin", "scene", "kind"), RACES, ids=[row[0] for row in RACES])
def test_order_that_breaks_a_racy_loader_does_not_break_its_twin(
    racy, twin, scene, kind, session_for
):
    with session_for(f"racy.py:{racy}") as session:
        assert_is_a_confirmed_race(first_failure(session, scene), kind)
    with session_for(f"racy.py:{twin}") as session:
        assert first_failure(session, scene) is None


def test_campaign_says_how_much_of_the_sweep_it_has_run(session_for):
    def summary(seconds):
        campaign = Campaign(session, 0, None, Baseline())
        cases = Preemptions([PREEMPTIONS.case_named("plain")])
        Search(session, 0, seconds, campaign.receive).run([], cases)
        return summary_of(campaign.report()).splitlines()[0]

    with session_for("sound.py:generator") as session:
        assert summary(math.inf).startswith("Preemptions: none")
        assert summary(0).startswith("Preemptions: 0 of 0 at one line, and 0 of 0 at two; more")


def test_only_the_targets_lines_are_recorded_where_a_delayed_function_has_a_namesake(session_for):
    scenario = Scenario("test", [Delay("sound.py", "__init__", 1), Iter(), Finish()])
    with session_for("sound.py:ThreadAndQueue") as session:
        history = session.run(scenario, "test", Mode.RECORD_LINES)[1]
    assert {event.file for event in history.all(LineRan)} == {"sound.py"}


@pytest.fixture
def check(cli, tmp_path):
    def run(source, *flags):
        (tmp_path / "mine.py").write_text(source)
        scene = ["-k", "sweep_preemptions/around:error", "--shrink-seconds=0"]
        return cli("check", "mine.py:load", *scene, "--json=report.json", *flags)

    return run


def test_check_reports_a_race_in_a_scene_that_is_named(check):
    done = check(RACY)
    (result,), (count,) = done.report["results"], done.report["sweeps"]
    assert result["id"].startswith("sweep_preemptions/around:error[at:mine.py:8.")
    assert (done.status, count["name"]) == (1, "sweep_preemptions")
    assert 0 < count["failed"] < count["passed"]


@pytest.mark.thorough
def test_race_is_known_to_a_baseline_after_an_edit_and_gone_after_its_fix(check):
    known = "--baseline=known.toml"
    check(RACY, known, "--update-baseline")
    moved = check(f"\n{RACY}", known, "--strict-baseline")
    assert (moved.status, [found["verdict"] for found in moved.report["results"]]) == (0, ["known"])
    fixed = check(PREFETCHER.format(NOTES, ENDS), known)
    assert [entry.rpartition(": ")[2] for entry in fixed.report["stale_baseline"]] == ["gone"]
