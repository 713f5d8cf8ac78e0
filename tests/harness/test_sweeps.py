"""Sweeps: which cases are chosen, how they are run, and what is reported."""

import itertools
import json
import threading
from dataclasses import replace

import pytest

from loaderguard.findings import Rule, Verdict
from loaderguard.judge.capabilities import Capabilities
from loaderguard.judge.occurrences import occurrences_in
from loaderguard.render.scripts import render_script
from loaderguard.render.text import explain
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import Break, DropLoader, Finish, Iter
from loaderguard.sweeps import SWEEPS, case_with_id
from loaderguard.sweeps.positions import RESUMES
from loaderguard.sweeps.selection import select
from loaderguard.sweeps.sizes import SIZES
from loaderguard.triage import screening
from loaderguard.triage.inspector import Inspector
from loaderguard.triage.screening import Screening
from loaderguard.triage.script_check import run_script
from loaderguard.triage.script_writer import plans_for

FORKS = Capabilities(
    supported={"map": ["batch_size", "num_workers", "persistent_workers"]},
    methods=["state_dict", "load_state_dict"],
    worker_processes=True,
)


def values_of(case):
    own = dict(part.split(":") for part in case.name.split("+") if part != "plain")
    return {axis: own.get(axis, str(values[0])) for axis, values in RESUMES.axes.items()}


def test_cheap_cases_are_complete_and_thorough_adds_the_rest():
    def sizes(cases):
        return {
            (case.dataset.length, case.options.batch_size, case.options.num_workers)
            for case in cases
        }

    axes = SIZES.axes["length"], SIZES.axes["batch_size"]
    assert sizes(select(SIZES, FORKS).cheap) == set(itertools.product(*axes, [0]))
    every = select(SIZES, FORKS, thorough=True).costly
    assert sizes(every) == set(itertools.product(*axes, [1, 2, 3]))


def test_costly_cases_have_every_pair_of_values_and_are_the_same_each_time():
    def pairs(cases):
        return {pair for c in cases for pair in itertools.combinations(values_of(c).items(), 2)}

    chosen, every = select(RESUMES, FORKS), select(RESUMES, FORKS, thorough=True).costly
    assert pairs(chosen.costly) == pairs(every)
    assert len(chosen.costly) < len(every) / 4
    assert chosen == select(RESUMES, FORKS)


def test_target_that_starts_interpreters_gets_few_cases():
    spawns = replace(FORKS, spawns_workers=True, processes_without_workers=True)
    chosen = select(SIZES, spawns)
    assert not chosen.cheap
    assert 0 < len(chosen.costly) < 10


@pytest.mark.parametrize("sweep", SWEEPS, ids=lambda sweep: sweep.name)
def test_case_is_found_by_its_id_and_survives_json(sweep):
    points = ({**sweep.plainest, axis: values[-1]} for axis, values in sweep.axes.items())
    cases = list(filter(None, map(sweep.case, points)))
    assert cases
    for case in cases:
        assert case_with_id(f"{sweep.name}/{case.name}") == case
        assert Scenario.from_json(json.loads(json.dumps(case.to_json()))) == case
    assert case_with_id(f"{sweep.name}/length:99") is None


def swept(session, lengths, seconds=60):
    steps = [Iter(), Finish(), Break(), DropLoader()]
    run = Screening("test", session, session.judge, seconds)
    run.run([Scenario(f"{n}-of-{size}", steps, Options(2), Dataset(size)) for n, size in lengths])
    return run.conclude("delivery")


def test_hang_and_crash_cost_their_own_cases(session_for):
    with session_for("swept.py:ByLength") as session:
        count, alone = swept(session, enumerate(range(9)))
    assert (count.cases, count.passed, count.failed, count.not_run) == (9, 6, 3, 0)
    assert {result.scenario.dataset.length: result.findings[0].rule for result in alone} == {
        3: Rule.DEADLOCK,
        4: Rule.EXIT_STATUS,
        7: Rule.SHORT_EPOCH,
    }


def test_broad_bug_is_run_alone_once(session_for):
    with session_for("swept.py:ByLength") as session:
        count, alone = swept(session, enumerate([7] * 30))
    assert (count.failed, len(alone)) == (30, 1)


def test_sweep_that_is_cut_short_says_so(session_for, monkeypatch):
    monkeypatch.setattr(screening, "_MOST_STUCK", 2)
    with session_for("swept.py:ByLength") as session:
        stuck, _ = swept(session, enumerate([4, 4, 4, 5, 4]))
        late, _ = swept(session, enumerate([5] * 5), seconds=0)
    assert (stuck.passed, stuck.failed) == (1, 2)
    assert stuck.detail.endswith("2 not run, as 2 like them had stalled, hung or crashed")
    assert (late.not_run, late.verdict) == (5, Verdict.UNSUPPORTED)


def test_failure_that_does_not_show_alone_is_no_bug(session_for):
    with session_for("swept.py:WearsOut") as session:
        count, alone = swept(session, enumerate([6] * 10))
    assert {result.verdict for result in alone} == {Verdict.PASS}
    assert (count.passed, count.failed, count.unconfirmed) == (6, 0, 4)


def test_failure_that_comes_and_goes_is_only_counted(session_for):
    lengths = itertools.cycle([7, 6])

    with session_for("swept.py:ByLength") as session:

        def judge(case, name):
            return session.judge(replace(case, dataset=Dataset(next(lengths))), name)

        run = Screening("test", session, judge)
        run.run([Scenario("seven", [Iter(), Finish()], Options(2), Dataset(7))])
        count, alone = run.conclude("delivery")
    assert (count.unconfirmed, alone) == (1, [])


@pytest.mark.thorough
def test_second_loader_may_be_slow_to_build(judge):
    case = case_with_id("sweep_two_loaders/plain")
    assert judge("sound.py:SlowToBuild", case).verdict is Verdict.PASS


SPAWNED = Scenario("spawn", [Iter(), Finish()], Options(2, 1, multiprocessing_context="spawn"))
WORKER = "+num_workers:1"
LAWS = [
    ("IgnoresArguments", None, f"sizes/length:6{WORKER}+persistent_workers:True", "ignored-option"),
    ("SharesByHash", "SharesByName", "interpreters/shuffle:False", "ranks"),
    ("SeededWithoutRank", "Seeded", f"seeds/world_size:2{WORKER}", "draws"),
    ("SeededWithoutSeed", "Seeded", "seeds/num_workers:2", "draws"),
    ("IgnoresArguments", "Hooked", "arguments/plain", "out-of-order"),
    ("IgnoresArguments", "Hooked", "arguments/custom:collate_fn", "ignored-option"),
    ("IgnoresArguments", "Hooked", f"arguments/custom:worker_init_fn{WORKER}", "ignored-option"),
    ("IgnoresArguments", None, None, "ignored-option"),
    ("IgnoresStrides", "Stacks", "values/layout:transposed", "values"),
    ("RoundsInWorkers", "Stacks", f"values/extra:float64{WORKER}", "values"),
    ("RefusesEmptyInWorkers", "Stacks", f"values/layout:empty{WORKER}", "unprovoked-error"),
    ("Rounds", "Stacks", "values/extra:float64", "values"),
    ("IgnoresStrides", "Stacks", "values/layout:large-transposed", "values"),
    ("SplitsTexts", "Stacks", "values/extra:even-text", "values"),
    ("Squeezes", "Stacks", "sizes/plain", "axes"),
    ("PadsTheLastRank", "PadsEachRank", "shares/length:7+world_size:3+drop_last:True", "ranks"),
    ("HidesCallbackErrors", "Hooked", "failing_callbacks/num_workers:0", "lost-message"),
    ("SkipsTheCopyOfOne", "Copies", "edits/batch_size:1", "no-sample"),
    ("Selects", "Polls", "hosts/plain", "unprovoked-error"),
    ("WideWindow", "Windowed", "prefetch/plain", "ignored-option"),
    ("FixedWindow", "Windowed", "prefetch/argument:much_prefetch", "ignored-option"),
    ("FixedWindow", "Windowed", "prefetch/argument:in_order", "ignored-option"),
    ("IgnoresGenerator", "Generated", "seeds/shuffle:True+custom:generator", "seed"),
]


def case_of(name):
    return case_with_id(f"sweep_{name}") if name else SPAWNED


@pytest.mark.sampled(one_in=3)
@pytest.mark.parametrize(("faulty", "sound", "case", "rule"), LAWS)
def test_law_holds_a_faulty_loader_and_not_its_twin(faulty, sound, case, rule, judge):
    result = judge(f"swept.py:{faulty}", case_of(case))
    assert [finding.rule for finding in result.findings] == [rule], explain(result)
    twin = judge(f"swept.py:{sound}" if sound else "reference", case_of(case))
    assert twin.verdict is Verdict.PASS, explain(twin)


@pytest.mark.sampled(one_in=8)
@pytest.mark.parametrize(("faulty", "sound", "case"), [law[:3] for law in LAWS])
def test_script_fails_only_while_the_bug_is_there(faulty, sound, case, session_for):
    with session_for(f"swept.py:{faulty}") as session:
        (found,) = occurrences_in([session.judge(case_of(case), "test")])
        plan = plans_for(found, [], session, Inspector())[0]
    script = render_script(plan)
    assert run_script(script, plan, threading.Event())[0] == 1, script
    if sound:
        fixed = script.replace(f"import {faulty} as", f"import {sound} as")
        assert fixed != script
        assert run_script(fixed, plan, threading.Event())[0] == 0, fixed


def test_dtypes_are_owed_only_under_the_contract(judge, session_for):
    case, contract = case_with_id("sweep_values/plain"), ["keeps_dtypes=true"]
    assert judge("swept.py:Widens", case).verdict is Verdict.PASS
    assert judge("swept.py:Stacks", case, contract=contract).verdict is Verdict.PASS
    with session_for("swept.py:Widens", contract=contract) as session:
        (found,) = occurrences_in([session.judge(case, "test")])
        plan = plans_for(found, [], session, Inspector())[0]
    assert found.finding.rule is Rule.DTYPE
    script = render_script(plan)
    assert run_script(script, plan, threading.Event())[0] == 1, script
    fixed = script.replace("import Widens as", "import Stacks as")
    assert run_script(fixed, plan, threading.Event())[0] == 0, fixed


def test_batched_reads_are_owed_only_under_the_contract(judge):
    case = case_with_id("sweep_arguments/custom:__getitems__")
    assert judge("reference", case).verdict is Verdict.PASS
    assert judge("swept.py:Plain", case).verdict is Verdict.UNSUPPORTED
    (finding,) = judge("swept.py:Plain", case, contract=["batched_reads=true"]).findings
    assert finding.rule is Rule.IGNORED_OPTION


WITH_PRESETS = """\
from loaderguard import Adapter

def load(dataset, fast=False, label=None):
    return ([dataset[i]] for i in range(len(dataset) - fast))

class Mine(Adapter):
    factory = load
    presets = [{"label": "a"}, {"fast": True}, {"unknown": 1}]
"""


def test_each_preset_that_the_factory_names_is_swept(cli, tmp_path):
    (tmp_path / "mine.py").write_text(WITH_PRESETS)
    found = cli("check", "mine.py:Mine", "--json=report.json", "--out=out", "-k", "sweep_presets")
    (count,), (result,), (bug,) = (found.report[key] for key in ("sweeps", "results", "bugs"))
    assert (count["passed"], count["failed"]) == (1, 1)
    assert result["scenario"]["own_options"] == {"fast": "True"}
    assert bug["script_shows"]


def test_preset_that_is_no_literal_is_refused(cli, tmp_path):
    (tmp_path / "mine.py").write_text(WITH_PRESETS.replace('"a"', "print"))
    done = cli("check", "mine.py:Mine", "-k", "sweep_presets")
    assert done.status == 2
    assert "Mine.presets must list" in done.err


LOSES_ONE_OF_SEVEN = """\
def load(dataset):
    return ([dataset[i]] for i in range(len(dataset) - (len(dataset) == 7)))
"""


def test_failing_case_is_an_ordinary_bug_until_it_is_fixed(cli, tmp_path):
    (tmp_path / "mine.py").write_text(LOSES_ONE_OF_SEVEN)
    check = ["check", "mine.py:load", "--json=report.json", "-k"]
    found = cli(*check, "sweep_sizes")
    (count,), (result,), (bug,) = (found.report[key] for key in ("sweeps", "results", "bugs"))
    assert (found.status, count["family"], count["failed"]) == (1, "delivery", 3)
    assert (result["scenario"]["dataset"]["length"], bug["scenarios"]) == (7, [result["id"]])
    assert result["again"].endswith(f"-k {result['id']}")
    (tmp_path / "report.json").rename(tmp_path / "before.json")

    alone = cli(*check, result["id"], "--baseline=known.toml", "--update-baseline")
    assert (alone.status, alone.report["sweeps"]) == (0, [])
    assert [listed["id"] for listed in alone.report["results"]] == [result["id"]]

    (tmp_path / "mine.py").write_text(LOSES_ONE_OF_SEVEN.replace("== 7", "< 0"))
    stale = cli(*check, "sweep_sizes", "--baseline=known.toml", "--strict-baseline")
    assert stale.status == 1
    assert stale.report["stale_baseline"] == [f"{bug['id']}, as in {result['id']}: gone"]


def test_sweep_that_passes_is_counted_and_not_listed(cli, loaders, tmp_path):
    files = ["--json=report.json", "--junit=junit.xml", "--jobs=2"]
    done = cli("check", f"{loaders}/sound.py:generator", "-k", "errors and sweep", *files)
    assert (done.status, done.report["results"]) == (0, [])
    assert "sweep_errors pass 21 cases: 21 pass" in " ".join(done.out.split())
    assert 'classname="sweep_errors"' in (tmp_path / "junit.xml").read_text()
    assert "21 cases swept" in cli("report", "report.json").out
