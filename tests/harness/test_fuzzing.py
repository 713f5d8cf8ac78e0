"""Searches here are bounded by a count of scenarios, never by time."""

import itertools
import json
import os
import random
import signal
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest

from loaderguard.findings import Result, Rule, Verdict
from loaderguard.fuzzing.steering import Steering
from loaderguard.judge.capabilities import Capabilities
from loaderguard.judge.occurrences import occurrences_in
from loaderguard.property_tests.machine import draw_scenarios
from loaderguard.property_tests.mixture import draw_from_all
from loaderguard.property_tests.swept import SweptMachine
from loaderguard.run.session import Session
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import Break, Collect, Exit, Fill, Finish, Iter, Next, Pause, Reset
from loaderguard.sweeps.sizes import SIZES
from loaderguard.targets import resolve
from loaderguard.triage.reproducer import Reproducer
from loaderguard.triage.shrink import Shrinker


def assert_is_ready_to_report(failure, kind, most_steps):
    assert failure.result.findings[0].kind == kind
    assert len(failure.result.scenario.steps) <= most_steps
    assert failure.study.reproduced == failure.study.tries > 0
    assert failure.study.script_shows


@pytest.mark.sampled(one_in=2)
@pytest.mark.parametrize("name", ["KeepsItsOffset", "WrongAfterThreeEpochs"])
@pytest.mark.slow
def test_planted_bug_is_found_shrunk_and_confirmed(name, first_confirmed):
    assert_is_ready_to_report(first_confirmed(f"planted.py:{name}"), "wrong-data", 10)


@pytest.mark.thorough
@pytest.mark.parametrize("target", ["reference", "{}/sound.py:generator", "{}/sound.py:ThreadPool"])
def test_drawn_scenarios_repeat_for_a_seed_and_can_all_be_run(target, loaders):
    with Session(resolve(target.format(loaders))) as session:
        found = session.capabilities
    first, again, other = (
        list(itertools.islice(draw_from_all(found, seed), 100)) for seed in (1, 1, 2)
    )
    assert first == again != other
    assert {each.contradiction() or found.why_unsupported(each) for each in first} == {None}


def test_machines_draw_the_sizes_values_and_arguments_of_the_sweeps():
    takes = {"map": ["batch_size", "num_workers"]}
    capabilities = Capabilities(supported=takes, parameters=["sampler"], frameworks={"numpy": "2"})
    drawn = list(itertools.islice(draw_scenarios(SweptMachine, capabilities, 0), 100))
    assert {scenario.dataset.length for scenario in drawn} == set(SIZES.axes["length"]) - {0}
    assert {scenario.options.batch_size for scenario in drawn} > set(SIZES.axes["batch_size"])
    assert {scenario.options.custom for scenario in drawn} == {"nothing", "sampler"}
    assert len({(scenario.dataset.extra, scenario.dataset.layout) for scenario in drawn}) > 15
    assert len({scenario.dataset.drawn for scenario in drawn}) > 10


NOISY = Scenario(
    "noisy",
    [
        Iter(),
        Next(3),
        Pause(),
        Break(),
        Collect(),
        Iter(),
        Finish(),
        Reset(),
        Next(2),
        Break(),
        Exit("raise"),
    ],
    Options(2, 3, persistent_workers=True, shuffle=True),
    Dataset(160, slow=(1,), text_bytes=100_000),
)


def needs_persistence_and_a_break(scenario):
    return scenario.options.persistent_workers and Break() in scenario.steps


def shrunk(fails):
    def failed(scenario):
        finding = Rule.ORPHAN.broken(len(scenario.program) - 1, "a worker lives on")
        return Result("test", scenario, Verdict.FAIL, findings=[finding])

    def judge(scenario, regression, mode):
        return failed(scenario) if fails(scenario) else Result("test", scenario, Verdict.PASS)

    capabilities = SimpleNamespace(why_unsupported=lambda scenario: None)
    session = SimpleNamespace(judge=judge, capabilities=capabilities)
    (failure,) = occurrences_in([failed(NOISY)])
    return Shrinker(failure, Reproducer(failure, session)).shrink().result.scenario


def test_shrinker_keeps_only_what_matters():
    smallest = shrunk(needs_persistence_and_a_break)
    assert smallest == Scenario("noisy", [Iter(), Break()], Options(4, 1, persistent_workers=True))


def test_shrinker_copes_with_a_failure_that_comes_and_goes():
    luck = itertools.cycle([False, True, False])
    smallest = shrunk(lambda scenario: needs_persistence_and_a_break(scenario) and next(luck))
    assert smallest.steps == [Iter(), Break()]


def test_steering_avoids_what_contains_a_known_failure_and_nothing_else():
    steering = Steering(random.Random(0))
    known = Scenario("known", [Iter(), Fill(), Break()], Options(4, 1, persistent_workers=True))
    hang = Result("test", known, Verdict.FAIL, findings=[Rule.DEADLOCK.broken(3, "stuck")])
    steering.remember("hang", occurrences_in([hang])[0])
    assert sum(steering.allows(NOISY) for _ in range(100)) < 10
    assert all(steering.allows(replace(NOISY, options=Options())) for _ in range(100))


def test_search_that_breaks_off_is_no_pass(tmp_path, loaders):
    program = (
        "import sys, loaderguard.cli, loaderguard.fuzzing.search as search\n"
        "search.Search._preempt_while_due = lambda *_: 1 / 0\n"
        "sys.exit(loaderguard.cli.main())"
    )
    command = [sys.executable, "-c", program, "fuzz", f"{loaders}/sound.py:generator", "--jobs=1"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 3
    assert "ZeroDivisionError" in done.stdout


@pytest.mark.slow
def test_interrupted_campaign_keeps_both_of_two_bugs_merged_from_two_workers(tmp_path, loaders):
    (tmp_path / "findings").mkdir()
    (tmp_path / "findings/wrong-data-at-next.json").write_text("an earlier campaign's")
    target = f"{loaders}/faulty.py:TwoBugs"
    arguments = [
        "fuzz",
        target,
        "--seconds",
        "280",
        "--seed",
        "1",
        "--jobs",
        "2",
        "--json",
        "report.json",
    ]
    with subprocess.Popen(
        [sys.executable, "-u", "-m", "loaderguard", *arguments],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as run:
        kinds = (
            line.split("found ")[1].split("-at-")[0] for line in run.stdout if " s  found " in line
        )
        seen = set()
        while not seen >= {"wrong-data", "wrong-error"}:
            seen.add(next(kinds))
        os.killpg(run.pid, signal.SIGINT)
        assert "distinct failure(s) in" in run.stdout.read()
    assert run.returncode == 130
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["interrupted"]
    assert report["scenarios"] > 0
    assert report["covered"]["step_pairs"]
    assert len({each["id"] for each in report["results"]}) == len(report["results"]) >= 2
    for bug in report["bugs"]:
        assert json.loads((tmp_path / bug["file"]).read_text())["target"] == target
        assert (tmp_path / bug["script"]).exists()
    assert len(list(tmp_path.glob("findings/bugs/*.json"))) == len(report["bugs"]) >= 2
    assert (tmp_path / "findings/wrong-data-at-next.json").read_text() == "an earlier campaign's"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--seconds nan", "must be more than 0"),
        ("--out /dev/null/x", "cannot write into"),
        ("--tx popen//python=/no/python", "--tx"),
    ],
)
def test_bad_usage(arguments, message, cli):
    done = cli("fuzz", *arguments.split())
    assert done.status == 2
    assert message in done.err
    assert "Traceback" not in done.err
