import itertools
import json
from dataclasses import replace
from pathlib import Path

import pytest

from loaderguard.core.errors import UsageError
from loaderguard.files.baseline import Baseline
from loaderguard.files.baseline_update import Update, update
from loaderguard.findings import Finding, Kind, Result, Rule, Verdict
from loaderguard.judge.occurrences import occurrences_in
from loaderguard.regression import PERSISTENT, WORKERS
from loaderguard.scenario import Options, Scenario
from loaderguard.steps import Break, Fill, Finish, Iter, Next, Reset
from loaderguard.triage.bugs import bugs_of

FORMAT_1 = Path(__file__).parent / "stored" / "baseline-format-1.toml"
FORMAT_2 = FORMAT_1.with_name("baseline-format-2.toml")
ENTRY = 'format = 1\n\n[[known]]\nscenario = "a/one"\nkind = "hang"\nreason = "why"\n'


def updated_with(file, results, gone=()):
    baseline = Baseline.load(file)
    bugs = bugs_of(dict.fromkeys(occurrences_in(results)), baseline.by_bug)
    return update(file, baseline, bugs, gone)


def result(name, *kinds, last=Finish):
    regression, _, scenario = name.partition("/")
    findings = [Finding(Kind(kind), 2, 'a "message"\n') for kind in kinds]
    return Result(
        regression,
        Scenario(scenario, [Iter(), last()]),
        Verdict.FAIL if kinds else Verdict.PASS,
        findings=findings,
    )


@pytest.mark.parametrize(
    ("played", "verdict"),
    [
        (result("a/one", "hang"), "known"),
        (result("a/one", "hang", "leak"), "fail"),
        (result("a/other", "hang"), "fail"),
        (result("a/one"), "pass"),
        (result("fuzz/any-name", "hang", last=Next), "known"),
        (result("fuzz/any-name", "spin"), "fail"),
    ],
)
def test_verdict_under_a_baseline(played, verdict):
    assert Baseline.load(FORMAT_1).applied_to(played).verdict == verdict


def test_entry_with_the_old_name_of_the_memory_limit_still_matches(tmp_path):
    (file := tmp_path / "known.toml").write_text(
        ENTRY.replace("hang", "leak") + 'step = "next"\nplace = "glut"\n'
    )
    played = replace(result("fuzz/any-name", "leak"), findings=[Rule.MEMORY_LIMIT.broken(2, "")])
    assert Baseline.load(file).applied_to(played).verdict == "known"


def test_gone_and_unmatched_entries():
    baseline = Baseline.load(FORMAT_1)
    assert [each.scenario for each in baseline.gone([result("a/one"), result("a/sometimes")])] == [
        "a/one"
    ]
    assert [each.scenario for each in baseline.unmatched(["a/one", "a/sometimes"])] == ["a/two"]
    lost = replace(result("a/two"), verdict=Verdict.UNSUPPORTED)
    assert [each.scenario for each in baseline.unchecked([result("a/one"), lost])] == ["a/two"]


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_update_keeps_what_was_typed(encoding, newline, tmp_path):
    file = tmp_path / "known.toml"
    file.write_text(FORMAT_1.read_text("utf-8"), encoding, newline=newline)
    baseline, results = Baseline.load(file), [result("a/one", "hang", "leak"), result("a/two")]
    assert updated_with(file, results, baseline.gone(results)) == Update(1, 1, 1)
    updated = Baseline.load(file)
    assert [(each.catalogued, each.kind, bool(each.bug)) for each in updated.entries] == [
        (["a/sometimes"], "spin", False),
        (["a/one"], "hang", True),
        (["a/one"], "leak", True),
    ]
    assert updated.entries[1].reason == baseline.entries[0].reason
    assert f'# see the tracker{newline}[[known]]{newline}bug = "hang-' in updated.text
    assert updated.text.startswith("format = 2")
    assert updated_with(file, results) == Update(0, 0, 0)
    assert Baseline.load(file) == updated


def test_entries_of_one_bug_become_one_with_all_their_reasons_and_comments(tmp_path):
    other = ENTRY.removeprefix("format = 1\n\n").replace("one", "two").replace("why", "why not")
    (file := tmp_path / "known.toml").write_text(f"{ENTRY}# below\n\n# above\n{other}")
    assert updated_with(file, [result("a/one", "hang"), result("a/two", "hang")]) == Update(0, 0, 2)
    (entry,) = Baseline.load(file).entries
    assert (entry.reason, entry.scenarios) == ("why; why not", ("a/one", "a/two"))
    assert "# below\n# above\n[[known]]" in file.read_text()


@pytest.mark.parametrize(
    ("rule", "steps", "options", "verdict"),
    [
        (Rule.MIXED, [Iter(), Break(), Iter(), Finish()], PERSISTENT, "known"),
        (
            Rule.MIXED,
            [Iter(), Next(3), Fill(), Reset(), Next()],
            {**PERSISTENT, "shuffle": True},
            "known",
        ),
        (Rule.MIXED, [Iter(), Break(), Iter(), Finish()], WORKERS, "fail"),
        (Rule.MIXED, [Iter(), Finish(), Reset(), Finish()], PERSISTENT, "fail"),
        (Rule.DAMAGED, [Iter(), Break(), Iter(), Finish()], PERSISTENT, "fail"),
    ],
)
def test_entry_knows_its_bug_in_a_new_scenario_and_no_other(rule, steps, options, verdict):
    scenario = Scenario("new", steps, Options(**options))
    played = Result("later", scenario, Verdict.FAIL, findings=[rule.broken(len(steps), "")])
    assert Baseline.load(FORMAT_2).applied_to(played).verdict == verdict


@pytest.mark.parametrize(("name", "verdict"), [("later/new", "known"), ("a/one", "fail")])
def test_lost_place_may_show_in_another_way_only_in_another_scenario(name, verdict):
    baseline = Baseline.parse(FORMAT_2.read_text().replace("mixed", "out-of-order"))
    regression, _, name = name.partition("/")
    scenario = Scenario(name, [Iter(), Reset(), Finish()], Options(**PERSISTENT))
    played = Result(regression, scenario, Verdict.FAIL, findings=[Rule.SHORT_EPOCH.broken(3, "")])
    assert baseline.applied_to(played).verdict == verdict


def test_bug_has_gone_only_once_all_of_its_scenarios_have_been_run():
    baseline = Baseline.load(FORMAT_2)
    assert baseline.gone([result("a/one")]) == []
    assert baseline.gone([result("a/one"), result("a/two")]) == baseline.entries
    assert baseline.gone([result("a/one")], existing=["a/one"]) == []
    assert baseline.unproven([result("a/one")], ["a/one"], ()) == baseline.entries


@pytest.mark.parametrize("text", ["format = 1", "format = 1\nknown = []\n"])
def test_update_of_a_baseline_with_no_entries(text, tmp_path):
    (file := tmp_path / "known.toml").write_text(text)
    updated_with(file, [result("a/one", "hang")])
    assert len(Baseline.load(file).entries) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "format: the format must be given"),
        ('format = "2"', "must be given, as 3, not '2'"),
        ("format =\u00a02", r"line 1, column 9\), where it has '\\xa02'"),
        ("# new\nformat = 4", "format: 4 is newer"),
        (FORMAT_2.read_text().replace("later-epoch", "later-epcoh"), "Did you mean 'later-epoch'"),
        (FORMAT_2.read_text().replace("symptoms", "# "), "the key 'symptoms' is missing"),
        (FORMAT_2.read_text() + 'step = "next"', "an entry for a bug has no scenario, step"),
        (ENTRY + "reason = ", "not valid TOML.*line 7"),
        (
            ENTRY.replace("hang", "hnag"),
            r"known 1 \(a/one\): kind: must be one of hang, .*, not .hnag.. Did you mean 'hang'",
        ),
        (ENTRY.replace('"why"', '" "'), r"known 1 \(a/one\): reason: must be text, and not empty"),
        (
            ENTRY + '[[known]]\nscenario = "b"\nkind = "spin"',
            r"known 2 \(b\): the key 'reason' is missing",
        ),
        (ENTRY + 'intermittent = "yes"', 'intermittent: must be true or false, not "yes"'),
        (ENTRY + "a." * 30_000 + "b = 1", "line 7: a key has more than 64 parts"),
        (ENTRY + "[" + '"a".' * 30_000 + "b]", "line 7: a key has more than 64 parts"),
        ("format = " + "9" * 5000, "line 1: a number or a key has more than"),
        ("format = 0x" + "f" * 5000, "line 1: a number or a key has more than"),
        (ENTRY + "step = 1979-05-27", 'step: must be text, and not empty, not "1979-05-27"'),
        (
            ENTRY.replace("[[known]]", "[known]"),
            r"known: write each bug under its own \[\[known",
        ),
        (ENTRY.replace("known", "knwon"), "unknown key 'knwon'. Did you mean 'known'"),
    ],
    ids=itertools.count(),
)
def test_bad_baseline_is_refused_with_the_place(text, message, tmp_path):
    (tmp_path / "known.toml").write_text(text)
    with pytest.raises(UsageError, match=f"known.toml: .*{message}"):
        Baseline.load(tmp_path / "known.toml")


def test_bad_baseline_is_never_overwritten(cli, tmp_path):
    (tmp_path / "known.toml").write_text("format = 9")
    assert cli("check", "--baseline", "known.toml", "--update-baseline").status == 2
    assert (tmp_path / "known.toml").read_text() == "format = 9"


@pytest.mark.thorough
def test_baseline_makes_a_run_green_until_something_else_breaks(cli, loaders):
    def check(name, *more):
        target = f"{loaders}/{name}"
        return cli(
            "check",
            target,
            "-k",
            "break-then-iterate",
            "--jobs",
            1,
            "--baseline",
            "known.toml",
            "--json",
            "report.json",
            *more,
        )

    assert (
        check("faulty.py:SharesItsQueue", "-k", "break-then-iterate[no", "--update-baseline").status
        == 0
    )
    known = check("faulty.py:SharesItsQueue", "-k", "break-then-iterate[no")
    assert (known.status, known.report["results"][0]["verdict"]) == (0, "known")
    assert check("faulty.py:JoinsWithoutDraining").status == 1
    fixed = check("sound.py:ThreadAndQueue")
    assert fixed.status == 0
    assert "break-then-iterate[no-workers]: gone" in fixed.out


@pytest.mark.thorough
def test_fuzz_honours_a_baseline(cli, loaders):
    arguments = [
        "fuzz",
        f"{loaders}/faulty.py:prints_a_traceback",
        "--seed=1",
        "--seconds",
        2,
        "--jobs",
        1,
        "--baseline",
        "known.toml",
    ]
    assert cli(*arguments, "--update-baseline").status == 0
    done = cli(*arguments, "--json", "report.json")
    assert done.report["bugs"][0]["tries"] == 0  # It was not shrunk again.
    assert (done.status, [each["verdict"] for each in done.report["results"]]) == (0, ["known"])


def report(**verdicts):
    results = [
        {
            "id": name,
            "verdict": "fail" if isinstance(each, list) else each,
            "findings": [
                {"kind": kind, "message": "\x1b[2J"} for kind in each if isinstance(each, list)
            ],
        }
        for name, each in verdicts.items()
    ]
    return json.dumps({"format": 1, "results": results})


@pytest.mark.parametrize(
    ("new", "status", "said"),
    [
        (report(a="pass", b=["hang"]), 0, "Unchanged: 1 passing, 1 failing"),
        (report(a="pass", b="pass"), 0, "Fixed (1)\n  hang: \\x1b[2J\n    b\n"),
        (report(a="pass", b=["hang", "leak"]), 1, "Broke (1)\n  leak: \\x1b[2J\n    b\n"),
        (
            report(a=["leak"], b=["hang"]).replace("fail", "known"),
            0,
            "New, but in the baseline (1)\n  leak: \\x1b[2J\n    a\n",
        ),
        (report(a="pass", b="unsupported"), 0, "No longer checked (1)\n  b: unsupported"),
        (report(a="inconclusive", b=["hang"]), 3, "a: inconclusive"),
        (report(), 3, "a: absent"),
        (report(a="fine"), 2, "new.json: result 1 (a): verdict: must be one of pass"),
        ('{"format": 2}', 2, "new.json: format: 2 is newer"),
        ('{"format": 1,\n "results": [', 2, "new.json: line 2, column 14: the file is cut short"),
    ],
    ids=itertools.count(),
)
def test_compare(new, status, said, cli, tmp_path):
    (tmp_path / "old.json").write_text(report(a="pass", b=["hang"]))
    (tmp_path / "new.json").write_text(new)
    done = cli("compare", "old.json", "new.json")
    assert done.status == status
    assert said in done.out + done.err
