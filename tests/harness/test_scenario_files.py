import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from loaderguard.core.errors import UsageError
from loaderguard.files import scenario_file
from loaderguard.regression import catalogue
from loaderguard.targets import Target

FORMAT_1 = Path(__file__).parent / "stored" / "scenario-format-1.json"
GOOD = json.loads(FORMAT_1.read_text())


def changed(**changes):
    return json.dumps({**GOOD, **changes}).encode()


def test_every_regression_scenario_survives_a_file(tmp_path):
    file = tmp_path / "saved.json"
    for scenario in (each for regression in catalogue() for each in regression.scenarios):
        file.write_text(
            json.dumps(scenario_file.to_json(scenario, Target("reference"), tmp_path, ""))
        )
        assert scenario_file.load(file).scenario.to_json() == {
            **scenario.to_json(),
            "name": "saved",
        }


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_file_saved_by_an_editor(encoding, tmp_path):
    file = tmp_path / FORMAT_1.name
    file.write_text(FORMAT_1.read_text(), encoding=encoding, newline="\r\n")
    assert scenario_file.looks_like_one(file)
    assert scenario_file.load(file).scenario == scenario_file.load(FORMAT_1).scenario


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (FORMAT_1.read_bytes()[:120], r"line \d+, column \d+: the file is cut short"),
        (b"", "line 1, column 1: the file is cut short"),
        (b'{"format": 1,, }', "line 1, column 14: not valid JSON"),
        (b'{"note": "\xff"}', "not UTF-8"),
        (b"[" * 100_000, "too deeply nested"),
        (b" " * (2 << 20), "over 1 MiB"),
        (b'{"format": 1, "format": 1}', "given twice"),
        (b'{"format": 1, "results": []}', "not a scenario file"),
        (b'{"format": 1, "target": "torch"}', "the key 'steps' is missing"),
        (changed(format=2), "format: 2 is newer"),
        (changed(target=7), "target: must be text"),
        (
            changed(options={"num_worker": 2}),
            "options: unknown key 'num_worker'. Did you mean 'num_workers'",
        ),
        (changed(options={"batch_size": True}), "options.batch_size: must be a whole number"),
        (changed(options={"persistent_workers": True}), "options.num_workers: must be 1 or more"),
        (changed(dataset={"failing": [-1]}), "dataset.failing 1: must be a whole number from 0"),
        (changed(dataset={"failing": 3}), "dataset.failing: must be a list, not 3"),
        (changed(dataset={"kind": "iterabel"}), "dataset.kind: .* Did you mean 'iterable'"),
        (changed(dataset={"slow_seconds": float("nan")}), "slow_seconds: must be a number from"),
        (changed(options={"prefetch_factor": 0}), "prefetch_factor: must be a whole number from 1"),
        (changed(target="a\nb"), "target: must be text on one line"),
        (changed(**{"a` - at `$.steps[99].x": 1}), "unknown"),
        (changed(**{"\ud800": 1}), "Unicode"),
        (changed(steps=[{"batches": 1}]), "step 1: the key 'step' is missing"),
        (
            changed(steps=[{"step": "hold", "smaple": 1}]),
            r"step 1 \(hold\): unknown key 'smaple'. Did you mean 'sample'",
        ),
        (changed(dataset={"failing": [40]}), "dataset.failing: the dataset has no sample 40"),
        (
            changed(
                options={"batch_size": 100_000}, dataset={"length": 100_000, "array_bytes": 1 << 26}
            ),
            "a batch is 6250 GiB",
        ),
        (b'{"format": ' + b"9" * 5000 + b"}", "a number is too long"),
        (changed(steps=[{"step": "census"}]), "only over 3 census steps"),
        (changed(steps=["iter"]), "step 1: must be keys and values"),
        (changed(steps=[{"step": "itr"}]), r"step 1 \(itr\): step: .* Did you mean 'iter'"),
        (
            changed(steps=[{"step": "iter"}, {"step": "next", "batches": 0}]),
            r"step 2 \(next\): batches",
        ),
        (
            changed(steps=[{"step": "next"}]),
            r"step 1 \(next\) is impossible: there is no such iterator",
        ),
        (changed(steps=[{"step": "exit"}, {"step": "iter"}]), "step 2 .* has exited"),
        (changed(steps=[{"step": "load"}]), "no state has been saved"),
        (changed(steps=[{"step": "hold", "sample": 500}]), "has no sample 500"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_file_is_refused_with_the_place(content, message, tmp_path):
    (tmp_path / "bad.json").write_bytes(content)
    with pytest.raises(UsageError, match=f"bad.json: .*{message}"):
        scenario_file.load(tmp_path / "bad.json")


def test_file_is_recognised_whatever_the_order_of_its_keys(tmp_path):
    whole = json.dumps({**GOOD, "dataset": {"slow": list(range(200))}}, sort_keys=True, indent=2)
    unmarked = json.dumps({key: GOOD[key] for key in ("format", "target", "steps")})
    for text in (whole, whole[:-5], unmarked):
        (tmp_path / "saved.json").write_text(text)
        assert scenario_file.looks_like_one(tmp_path / "saved.json")


def test_memory_cap_is_kept(tmp_path):
    scenario, target = scenario_file.load(FORMAT_1).scenario, Target("reference", memory_cap=300)
    data = scenario_file.to_json(scenario, target, tmp_path, "")
    (tmp_path / "saved.json").write_text(json.dumps(data))
    saved = scenario_file.load(tmp_path / "saved.json")
    assert (saved.target().memory_cap, saved.target(memory_cap=500).memory_cap) == (300, 500)


def test_replay_of_a_missing_file(cli):
    done = cli("replay", "absent.json")
    assert (done.status, done.err) == (2, "loaderguard: absent.json: No such file or directory\n")


def test_replay_says_what_it_imports_and_counts(cli, loaders):
    done = cli("replay", FORMAT_1, "--times", 2)
    assert done.status == 1
    assert f"importing {loaders}/faulty.py:SharesItsQueue in {sys.executable}" in done.out
    assert "reproduced 2 of 2" in done.out
    assert cli("replay", FORMAT_1, "--target", f"{loaders}/sound.py:PollingThread").status == 0


@pytest.mark.thorough
def test_pytest_runs_a_named_folder_of_them(loaders, tmp_path):
    (tmp_path / "saved").mkdir()
    (tmp_path / "saved/unrelated.json").write_text('{"format": 1}')
    shutil.copy(FORMAT_1, tmp_path / "saved")

    def pytest_says(*arguments):
        command = [sys.executable, "-m", "pytest", "-q", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout

    assert "no tests ran" in pytest_says()
    assert "1 passed" in pytest_says("saved", "--loader", "reference")
    assert "wrong-data at step" in pytest_says(
        FORMAT_1.parent, "-c", "/dev/null", "-p", "no:cacheprovider", "--noconftest"
    )
