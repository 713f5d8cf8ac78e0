"""`--option`, `--rename` and `--contract`, and the flags that a report suggests."""

import json
import subprocess
import sys

import pytest

from loaderguard.core.errors import TargetError
from loaderguard.regression import catalogue
from loaderguard.scenario import Scenario
from loaderguard.targets.overrides import Overrides

REMAINDER = "remainder-of-one and no-workers"


@pytest.mark.parametrize(
    ("typed", "values"),
    [
        ("x=True,False", ["True", "False"]),
        ("x=zstd", ["'zstd'"]),
        ("x = 1 , 2", ["1", "2"]),
        ("x=(1,2),[3,4]", ["(1, 2)", "[3, 4]"]),
        ("x='a,b',c", ["'a,b'", "'c'"]),
        ("x=__import__('os')", ["\"__import__('os')\""]),
    ],
)
def test_value_is_a_literal_or_else_text(typed, values):
    assert Overrides.of({"option": [typed]}).options == {"x": values}


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"option": ["fast"]}, "must be NAME=VALUE"),
        ({"option": ["num_workers=many"]}, "a whole number"),
        ({"option": ["world_size=2"]}, "cannot be pinned"),
        ({"rename": ["n_jobs=num_workers"]}, "--rename num_workers=n_jobs"),
        ({"rename": ["num_worker=n"]}, "'num_workers'"),
        ({"contract": ["orderd=false"]}, "'ordered'"),
        ({"contract": ["ordered=maybe"]}, "ordered"),
        ({"dataset": "iterabel"}, "'iterable'"),
    ],
)
def test_bad_flag_is_refused_with_the_nearest_name(given, said):
    with pytest.raises(TargetError) as raised:
        Overrides.of(given)
    assert said in str(raised.value)


def test_two_options_of_two_values_cost_two_runs_and_meet_in_every_pair():
    overrides = Overrides.of({"option": ["a=1,2", "b=3,4"]})
    listed = [(one, each.name) for each in catalogue() for one in each.scenarios]
    copies = [list(overrides.spread(*each)) for each in listed]
    assert {len(each) for each in copies} == {2}
    assert all({one.own_options["b"] for one in each} == {"3", "4"} for each in copies)
    assert len({tuple(one.own_options.values()) for each in copies for one in each}) == 4


@pytest.mark.thorough
def test_report_names_the_value_that_a_bug_needs(cli, loaders, tmp_path):
    target = f"{loaders}/shapes.py:fast_path_drops_the_rest"
    flags = ["--option", "fast=False,True", "--option", "codec=raw,zstd", "-k", REMAINDER]
    done = cli("check", target, *flags, "--json", "report.json", "--out", "out")
    (bug,) = done.report["bugs"]
    assert done.status == 1
    assert "with fast=True" in bug["needs"]
    assert not any("codec" in each for each in bug["needs"])
    script = subprocess.run([sys.executable, tmp_path / bug["script"]], capture_output=True)
    assert script.returncode == 1
    (saved,) = (tmp_path / "out/bugs").glob("*.json")
    assert cli("replay", saved).status == 1
    assert cli("replay", saved, "--option", "fast=False").status == 0


@pytest.mark.thorough
def test_baseline_of_one_value_does_not_excuse_the_other(cli, loaders, tmp_path):
    source = (loaders / "shapes.py").read_text()
    (tmp_path / "fork.py").write_text(source)
    (tmp_path / "sound.py").write_text((loaders / "sound.py").read_text())
    check = ["check", "fork.py:fast_path_drops_the_rest", "--option", "fast=False,True"]
    check += ["-k", REMAINDER, "--baseline", "known.toml"]
    assert cli(*check, "--update-baseline").status == 0
    (tmp_path / "fork.py").write_text(source.replace("if not fast or len", "if len"))
    assert cli(*check).status == 1


@pytest.mark.thorough
def test_options_reach_the_fuzzer(first_confirmed):
    target = "shapes.py:fast_path_drops_the_rest"
    failure = first_confirmed(target, option=["fast=False,True"])
    assert failure.result.scenario.own_options == {"fast": "True"}
    assert "fast=True" in {each.value for each in failure.study.needs}


def test_pinned_option_is_the_only_value_run(session_for, scenarios):
    with session_for("sound.py:ThreadPool", option=["num_workers=3"]) as session:
        played = session.judge(scenarios["remainder_dropped/less-than-a-batch"], "test")
    assert (played.verdict, played.scenario.options.num_workers) == ("pass", 3)


def test_renamed_options_are_passed_under_the_targets_names(judge):
    rename = ["batch_size=bs", "num_workers=n_jobs"]
    scenario = "structure_queue/break-then-iterate[2-workers]"
    assert judge("shapes.py:other_names", scenario, rename=rename).verdict == "pass"


def test_parameter_that_looks_like_ours_gets_its_flag(cli, loaders):
    target = f"{loaders}/shapes.py:other_names"
    refused = cli("check", target, "-k", REMAINDER)
    assert refused.status == 2
    assert "--rename batch_size=bs" in refused.err
    done = cli("check", target, "--rename", "batch_size=bs", "-k", REMAINDER)
    assert done.status == 0
    assert "--rename num_workers=n_jobs" in done.out


def test_finding_that_fits_a_contract_field_gets_its_flag(cli, loaders, tmp_path):
    check = ["check", f"{loaders}/shapes.py:backwards", "-k", REMAINDER]
    done = cli(*check, "--html", "report.html")
    assert done.status == 1
    assert "--contract ordered=false" in done.out
    assert "--contract ordered=false" in (tmp_path / "report.html").read_text()
    assert cli(*check, "--contract", "ordered=false").status == 0


@pytest.mark.sampled(one_in=2)
@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ([], "--option device=VALUE"),
        (["--option", "devise=cpu"], "'device'"),
        (["--option", "device=cpu,tpu"], "no device tpu"),
        (["--option", "device=cpu", "--rename", "batch_size=batchsize"], "'batch_size'"),
    ],
)
def test_what_the_target_rejects_is_status_2(flags, said, cli, loaders):
    done = cli("check", f"{loaders}/shapes.py:needs_a_device", *flags)
    assert (done.status, "Traceback" in done.err) == (2, False)
    assert said in done.err


def test_flags_work_as_settings_and_under_pytest(cli, loaders, tmp_path):
    target = f"{loaders}/shapes.py:needs_a_device"
    (tmp_path / "pyproject.toml").write_text(
        f"[tool.loaderguard]\ntarget = {json.dumps(target)}\noption = {{device = 'cpu'}}\n"
    )
    assert cli("check", "-k", REMAINDER).status == 0
    command = ["-m", "pytest", "--pyargs", "loaderguard.regressions", "-q", "-k", REMAINDER]
    flags = [f"--loader={target}", "--loader-option=device=cpu,meta"]
    out = subprocess.check_output([sys.executable, *command, *flags], cwd=tmp_path, text=True)
    assert "2 passed" in out


def test_scenario_cannot_carry_code_as_a_value():
    scenario = Scenario("x", [], own_options={"device": "__import__('os').getpid()"})
    assert "a Python literal" in scenario.contradiction()
