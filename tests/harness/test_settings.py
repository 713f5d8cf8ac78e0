"""`[tool.loaderguard]`, and targets that other packages register."""

import subprocess
import sys

import pytest

ONE = "static_mode_exit/finish-then-exit"
SHORT = "def load(dataset):\n    return [[dataset[0]]]\n"


@pytest.mark.thorough
def test_paths_are_from_the_file_and_another_target_leaves_its_options_out(cli, tmp_path):
    (tmp_path / "fork.py").write_text(SHORT)
    (tmp_path / "pyproject.toml").write_bytes(
        b'\xef\xbb\xbf[tool.loaderguard]\r\ntarget = "fork.py:load"  # ours\r\njobs = 1\r\n'
        b'baseline = "known.toml"\r\nk = "finish-then-exit"\r\njson = "report.json"\r\n'
    )
    (below := tmp_path / "below").mkdir()
    subprocess.run(
        [sys.executable, "-m", "loaderguard", "check", "--update-baseline"], cwd=below, check=True
    )
    assert not list(below.iterdir())
    assert [each["verdict"] for each in cli("check", "./fork.py:load").report["results"]] == [
        "known"
    ]
    assert cli("check", "reference", "-k", ONE).report["target"] == "./fork.py:load"  # untouched

    (tmp_path / "fork.py").write_text("def load(dataset):\n    return ([each] for each in dataset)")
    assert [cli("check", *strict).status for strict in ([], ["--strict-baseline"])] == [0, 1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('basline = "x"', "tool.loaderguard: unknown key 'basline'. Did you mean 'baseline'?"),
        ("jobs = 0", "tool.loaderguard.jobs: must be a whole number above 0"),
        ('fresh = "yes"', "tool.loaderguard.fresh: must be true or false"),
        ("target = torch", "line 3"),
    ],
)
def test_bad_setting_is_refused_with_the_place(line, message, cli, tmp_path):
    (tmp_path / "pyproject.toml").write_text(f"[project]\n[tool.loaderguard]\n{line}\n")
    done = cli("check")
    assert done.status == 2
    assert "pyproject.toml" in done.err
    assert message in done.err


@pytest.mark.thorough
def test_registered_target_can_be_named_and_imitated(cli, tmp_path):
    (info := tmp_path / "site/acme-1.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: acme\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[loaderguard.targets]\nacme = acme_guard:Acme\n")
    (info.parent / "acme_guard.py").write_text(
        "from loaderguard import Adapter, Contract\n"
        "def backwards(dataset):\n"
        "    return ([dataset[i]] for i in reversed(range(len(dataset))))\n"
        "class Acme(Adapter):\n"
        "    contract, factory = Contract(ordered=False), backwards\n"
    )

    def status(*target):
        return cli("check", *target, "-k", ONE, "--jobs=1", PYTHONPATH=info.parent).status

    assert "acme_guard:Acme" in cli("list", PYTHONPATH=info.parent).out
    assert status("acme") == 0
    assert status("acme_guard:backwards", "--like", "acme") == 0
    assert status("acme_guard:backwards") == 1
