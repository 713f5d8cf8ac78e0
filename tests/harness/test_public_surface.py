"""The flags, targets and scenarios that users of version 0.1.0 type, or have in their files."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from loaderguard.files.report import Report
from loaderguard.targets.built_in import built_in_targets

STORED = Path(__file__).parent / "stored"
RELEASED = json.loads((STORED / "names-0.1.0.json").read_text())


@pytest.mark.parametrize(
    ("command", "flags"), RELEASED["flags"].items(), ids=list(RELEASED["flags"])
)
def test_command_keeps_its_flags(command, flags, cli):
    assert set(re.findall(r"-[\w-]+", cli(command, "--help").out)) >= set(flags.split())


def test_pytest_keeps_its_options(tmp_path):
    said = subprocess.check_output([sys.executable, "-m", "pytest", "-h"], cwd=tmp_path, text=True)
    assert set(re.findall(r"-[\w-]+", said)) >= set(RELEASED["pytest"].split())


def test_targets_and_scenarios_keep_their_names(scenarios):
    assert set(built_in_targets()) >= set(RELEASED["targets"].split())
    assert set(scenarios) >= set(RELEASED["scenarios"])


def is_part_of(old, new):
    if isinstance(old, dict):
        return all(key in new and is_part_of(old[key], new[key]) for key in old)
    if isinstance(old, list):
        return len(old) == len(new) and all(map(is_part_of, old, new))
    return old == new


def test_report_keeps_every_field():
    file = STORED / "report-format-1.json"
    stored = json.loads(file.read_text())
    for finding in (each for result in stored["results"] for each in result["findings"]):
        del finding["place"]  # It follows from the stacks, which this file leaves out.
        finding["rule"] = "spin"  # That version left the rule out, and its message tells.
    assert is_part_of(stored, Report.load(file).to_json())
