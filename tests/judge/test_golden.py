"""Real histories and reports, with the ids and symptoms that users' baselines hold for them.

The histories are of PyTorch 2.13 and of the broken loaders. A change to `bugs.json` makes known
bugs new again for every user, so it needs a conversion in `files/legacy/`.
"""

import json
from dataclasses import replace
from pathlib import Path

import pytest
import tomlkit

from loaderguard.files.baseline import Baseline
from loaderguard.files.comparison import compare
from loaderguard.files.legacy.reports import upgrade
from loaderguard.files.report import Report
from loaderguard.findings import Finding, Result, Verdict
from loaderguard.judge.grouping import group
from loaderguard.judge.history import History
from loaderguard.judge.observations import Observation
from loaderguard.judge.occurrences import occurrences_in
from loaderguard.judge.resemblance import resembled
from loaderguard.judge.titles import title_of
from loaderguard.judge.verdict import judge
from loaderguard.regression import catalogue

GOLDEN = Path(__file__).parent / "golden"
STORED = Path(__file__).parents[1] / "harness/stored"
EXPECTED = json.loads((GOLDEN / "bugs.json").read_text())
SAVED = {row["name"]: row for row in map(json.loads, (GOLDEN / "histories.jsonl").open())}


def reworded_stacks(stacks):
    return [replace(stack, thread="any, label", process="any", name="label") for stack in stacks]


def reworded(finding):
    texts = dict.fromkeys(["message", "summary", "expected", "received", "advice"], "other words")
    return replace(finding, stacks=reworded_stacks(finding.stacks), **texts)


def judged(name, *, reword=False):
    history = History.from_json(SAVED[name]["history"])
    for event in history.events:
        if reword and isinstance(event, Observation):
            event.stacks[:] = reworded_stacks(event.stacks)
    findings = [reworded(finding) if reword else finding for finding in judge(history).findings]
    return Result(SAVED[name]["regression"], history.scenario, Verdict.FAIL, findings=findings)


def identities(result):
    return [(bug.id, list(bug.pattern.symptoms)) for bug in group(occurrences_in([result]))]


def todays_identities(name):
    """A bug has `now` if it has another id than in a release, whose entries must still match."""
    bugs = (bug | bug.get("now", {}) for bug in EXPECTED[name]["bugs"])
    return [(bug["id"], bug["symptoms"]) for bug in bugs]


@pytest.mark.parametrize("name", EXPECTED)
def test_history_gives_the_same_bugs(name):
    found = [
        (title_of(bug.example, bug.occurrences, bug.conditions), resembled(bug, catalogue()))
        for bug in group(occurrences_in([judged(name)]))
    ]
    bugs = EXPECTED[name]["bugs"]
    assert identities(judged(name)) == todays_identities(name)
    assert [(title, like and like.name) for title, like in found] == [
        (bug["title"], bug["resembles"]) for bug in bugs
    ]


@pytest.mark.parametrize("name", EXPECTED)
def test_rewording_every_message_and_label_changes_no_id_and_no_match(name):
    result, expected = judged(name, reword=True), EXPECTED[name]
    assert identities(result) == todays_identities(name)
    by_scenario = [{"scenario": result.id, **entry} for entry in expected["format_1"]]
    by_bug = [
        {"bug": bug["id"], "kind": bug["symptoms"][0].partition(":")[0]}
        | {key: bug[key] for key in ("symptoms", "conditions")}
        for bug in expected["bugs"]
    ]
    for version, entries in ((1, by_scenario), (2, by_bug)):
        known = [{"reason": "known", **entry} for entry in entries]
        baseline = Baseline.parse(tomlkit.dumps({"format": version, "known": known}))
        assert baseline.applied_to(result).verdict is Verdict.KNOWN


@pytest.mark.parametrize("name", EXPECTED)
def test_finding_as_version_0_1_0_stored_it_is_the_same_bug(name):
    result = judged(name)
    stored = [finding.to_json() for finding in result.findings]
    for finding in stored:
        del finding["details"], finding["summary"]
        if finding["rule"] == "native-crash":
            finding.update(kind="exit-noise", rule="traceback")
    upgrade({"results": [old := {"findings": stored}]})
    converted = replace(result, findings=list(map(Finding.from_json, old["findings"])))
    assert identities(converted) == identities(result)


def test_released_report_still_matches_the_baseline_that_was_written_with_it():
    file = STORED / "report-format-1-with-bugs.json"
    report, baseline = (
        Report.load(file),
        Baseline.load(STORED / "baseline-format-2-of-that-report.toml"),
    )
    matched = {baseline.match_for(found).bug for found in occurrences_in(report.results)}
    assert matched == {bug.id for bug in report.bugs} == {entry.bug for entry in baseline.entries}
    assert compare(file, file).still_failing == len(report.results)
