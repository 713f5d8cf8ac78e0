"""How often triage runs a scenario, in which mode, and what becomes of the other failures."""

from types import SimpleNamespace

import pytest

from loaderguard.files.baseline import Baseline
from loaderguard.findings import Result, Rule, Verdict
from loaderguard.judge.occurrences import occurrences_in
from loaderguard.run.supervisor import Mode
from loaderguard.scenario import Scenario
from loaderguard.steps import Finish, Iter
from loaderguard.triage.reproducer import Reproducer, repeat_to_confirm
from loaderguard.triage.triage import Triage

EPOCH = Scenario("epoch", [Iter(), Finish()])
ONE = "remainder_dropped/remainder-of-one[no-workers]"
# It drops a short last batch. Shrinking tries a length with no remainder, and so meets the rest.
HIDES_A_SECOND_FAULT = """\
import os
def load(dataset, batch_size):
    is_whole = len(dataset) % batch_size == 0 and len(dataset) != 400  # 400 is the preflight's.
    if is_whole and not os.path.exists(__file__ + ".spent"):
        {}
        raise ValueError("nothing is left over")
    for start in range(0, len(dataset) - batch_size + 1, batch_size):
        yield [dataset[i] for i in range(start, start + batch_size)]
"""


@pytest.mark.parametrize(
    ("outcomes", "wants_a_rate", "counted"),
    [("1", False, (1, 1)), ("001", False, (1, 3)), ("000", False, (0, 3)), ("10101", True, (3, 5))],
)
def test_confirmation_stops_once_it_knows(outcomes, wants_a_rate, counted):
    left = map(int, outcomes)
    assert repeat_to_confirm(lambda: next(left), wants_a_rate=wants_a_rate) == counted


@pytest.mark.parametrize(
    ("rule", "step", "mode"),
    [
        (Rule.SHORT_EPOCH, 2, Mode.SHORT_EXIT),
        (Rule.DEADLOCK, 2, Mode.SHORT_EXIT),
        (Rule.DEADLOCK, 3, Mode.FULL),
        (Rule.EXIT_STATUS, 2, Mode.FULL),
    ],
)
def test_exit_is_cut_short_only_for_a_bug_that_shows_before_it(rule, step, mode):
    failed, modes = Result("test", EPOCH, Verdict.FAIL, findings=[rule.broken(step, "wrong")]), []
    session = SimpleNamespace(
        judge=lambda scenario, regression, mode: modes.append(mode) or failed,
        capabilities=SimpleNamespace(why_unsupported=lambda scenario: None),
    )
    assert Reproducer(occurrences_in([failed])[0], session).shows(EPOCH)
    assert modes == [mode]


@pytest.mark.parametrize(
    ("before_raising", "others"),
    [("pass", ["wrong-error"]), ("open(__file__ + '.spent', 'w').close()", [])],
    ids=["every time", "once"],
)
def test_failure_that_shrinking_meets_is_a_bug_if_it_is_confirmed(
    before_raising, others, session_for, scenarios, tmp_path
):
    (tmp_path / "mine.py").write_text(HIDES_A_SECOND_FAULT.format(before_raising))
    with (
        session_for(f"{tmp_path}/mine.py:load") as session,
        Triage(session, 1, scripts=False) as triage,
    ):
        results = [session.judge(scenarios[ONE], "test")]
        triage.shrink_for(200)
        first, *rest = triage.bugs(results, Baseline())
    assert (first.kind, first.scenarios) == ("wrong-data", [results[0].id])
    assert [(bug.kind, bug.scenarios) for bug in rest] == [(kind, []) for kind in others]
    assert (tmp_path / "mine.py.spent").exists() == (not others)


def test_slow_failure_that_is_met_with_no_time_left_is_only_named(
    session_for, scenarios, tmp_path, monkeypatch
):
    (tmp_path / "mine.py").write_text(HIDES_A_SECOND_FAULT.format("pass"))
    monkeypatch.setattr("loaderguard.triage.triage._QUICK_RUN_SECONDS", 0)
    with (
        session_for(f"{tmp_path}/mine.py:load") as session,
        Triage(session, 1, scripts=False) as triage,
    ):
        results = [session.judge(scenarios[ONE], "test")]
        triage.shrink_for(200)
        triage.begin(results, Baseline())
        triage.shown_again(results)  # The one thread has then finished the study.
        triage.shrink_for(0)
        (bug,) = triage.bugs(results, Baseline())
    assert any("no time to confirm it" in remark for remark in bug.remarks)


@pytest.mark.thorough
def test_baseline_that_has_such_a_bug_passes_strictly(cli, tmp_path):
    (tmp_path / "mine.py").write_text(HIDES_A_SECOND_FAULT.format("pass"))
    check = ["check", "mine.py:load", "-k", ONE, "--json=report.json"]
    done = cli(*check, "--out=out", "--html=page.html", "--markdown=pr.md", "--junit=junit.xml")
    other = done.report["bugs"][1]
    assert (len(done.report["results"]), other["script_shows"]) == (1, True)
    assert cli("replay", other["file"]).status == 1
    assert "2 added" in cli(*check, "--baseline=known.toml", "--update-baseline").out
    assert cli(*check, "--baseline=known.toml", "--strict-baseline").status == 0
