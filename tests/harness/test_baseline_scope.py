"""A baseline loses only what was shown to be gone."""

import itertools
from dataclasses import replace
from pathlib import Path

import pytest

from loaderguard.core.errors import UsageError
from loaderguard.files.baseline import Baseline
from loaderguard.files.baseline_scope import flags_of, is_named, name_for
from loaderguard.files.baseline_update import update
from loaderguard.findings import Result, Rule, Verdict
from loaderguard.judge.occurrences import occurrences_in
from loaderguard.scenario import Scenario
from loaderguard.steps import Finish, Iter
from loaderguard.targets import Target
from loaderguard.targets.overrides import Overrides
from loaderguard.triage.bugs import bugs_of

STORED = Path(__file__).parent / "stored"
ENTRY = """
# see the tracker
[[known]]
bug = "wrong-data-1"
kind = "wrong-data"
reason = "ours"
symptoms = ["wrong-data: short-epoch"]
scenarios = ["a/one"]
"""
SLOW, FAST = "--option fast=False", "--option fast=True"
NEEDS_FAST = 'options = ["fast=True"]'
ONE = "remainder_dropped/remainder-of-one[no-workers]"
LOADER = """\
def load(dataset, batch_size, fast=False):
    for start in range(0, len(dataset), batch_size):
        batch = [dataset[i] for i in range(start, min(start + batch_size, len(dataset)))]
        if len(batch) == batch_size or not fast:
            yield batch
other = load
"""


def played(verdict="pass", rule=None, **values):
    label = "".join(f"[{name}:{value}]" for name, value in values.items())
    own = {name: str(value) for name, value in values.items()}
    scenario = Scenario(f"one{label}", [Iter(), Finish()], own_options=own)
    findings = [rule.broken(2, "")] if rule else []
    return Result("a", scenario, Verdict(verdict), findings=findings)


BOTH = [played(fast=True), played(fast=False)]


@pytest.mark.parametrize(
    ("recorded", "entry", "flags", "results", "is_gone"),
    [
        ([], "", [], [played()], True),
        ([], "", [], [played("fail", Rule.DEADLOCK)], False),
        ([], "", [], [played("known", Rule.DEADLOCK)], False),
        ([], "", [], [played("inconclusive")], False),
        ([], "", [], [played("unsupported")], False),
        ([], "", ["--fresh"], [played()], True),
        (["--fresh"], "", [], [played()], False),
        ([], "", ["--contract ordered=False"], [played()], False),
        ([], "", ["--dataset iterable"], [played()], False),
        ([], "", [SLOW], [played()], False),
        ([FAST], "", [], [played()], False),
        ([FAST], "", [SLOW], [played()], False),
        ([FAST], "", [FAST], [played()], True),
        ([FAST], "", [FAST, SLOW], BOTH, True),
        ([FAST, SLOW], "", [FAST, SLOW], BOTH[1:], False),
        ([FAST, SLOW], "", [FAST, SLOW], [BOTH[0], played("inconclusive", fast=False)], False),
        ([FAST, SLOW], NEEDS_FAST, [FAST, SLOW], BOTH[1:], False),
        ([FAST, SLOW], NEEDS_FAST, [FAST, SLOW], BOTH[:1], True),
        ([FAST, SLOW], NEEDS_FAST, [FAST], [played()], True),
        ([FAST, SLOW], NEEDS_FAST, [SLOW], [played()], False),
        ([], f'flags = ["{FAST}"]', [], [played()], False),
        ([FAST], "flags = []", [], [played()], True),
        (None, "", [FAST], [played()], True),
        (None, NEEDS_FAST, [], [played()], False),
        (None, NEEDS_FAST, [SLOW], [played()], False),
        (None, NEEDS_FAST, [FAST, SLOW], BOTH, True),
    ],
    ids=itertools.count(),
)
def test_entry_is_gone_only_if_it_passes_with_its_flags(recorded, entry, flags, results, is_gone):
    top = "" if recorded is None else f'target = "torch"\nflags = {recorded}'
    baseline = Baseline.parse(f"format = 2\n{top}\n{ENTRY}{entry}")
    assert bool(baseline.gone(results, ["a/one"], flags)) == is_gone


def test_entry_behind_another_failure_is_reported_as_unproven():
    baseline = Baseline.parse(f"format = 2\n{ENTRY}")
    assert baseline.unproven([played("fail", Rule.DEADLOCK)], ["a/one"], []) == baseline.entries


def test_flags_are_the_same_however_they_were_typed():
    def flags(**typed):
        return set(flags_of(Target("a:b", overrides=Overrides.of(typed))))

    assert flags(option=["mode=a,'b'"], contract=["ordered=false"]) == flags(
        option=["mode = b", 'mode="a"'], contract=["ordered=False"]
    )


@pytest.mark.parametrize(
    ("typed", "is_it"),
    [
        ("./pkg/fork.py:Loader", True),
        ("{}/pkg/fork.py:Loader", True),
        ("pkg.fork:Loader", True),
        ("pkg/fork.py:Other", False),
        ("fork.py:Loader", False),
        ("torch", False),
    ],
)
def test_target_is_known_by_any_of_its_names(typed, is_it, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for file in ("pkg/fork.py", "fork.py", "ci/known.toml"):
        Path(file).parent.mkdir(exist_ok=True)
        Path(file).touch()
    name = name_for(baseline := Path("ci/known.toml"), Target(f"{tmp_path}/pkg/fork.py:Loader"))
    assert name == "../pkg/fork.py:Loader"
    assert is_named(name, baseline, Target(typed.format(tmp_path))) == is_it


@pytest.mark.parametrize("stored", sorted(STORED.glob("baseline-*.toml")), ids=lambda e: e.stem)
def test_first_update_records_the_target_and_changes_no_entry(stored, tmp_path):
    (file := tmp_path / "known.toml").write_bytes(stored.read_bytes())
    old = Baseline.load(file)
    update(file, old, [], [], target="torch", flags=[FAST])
    new = Baseline.load(file)
    assert (new.target, new.entries) == (old.target or "torch", old.entries)
    with pytest.raises(UsageError, match="is not updated for paddle"):
        new.require_target(file, Target("paddle"))


def test_default_target_does_not_update_a_baseline_that_names_none(tmp_path):
    baseline = Baseline.load(STORED / "baseline-format-2.toml")
    baseline.require_default_target(tmp_path, Target("reference"), is_updated=False)
    with pytest.raises(UsageError, match="name the target"):
        baseline.require_default_target(tmp_path, Target("reference"), is_updated=True)


def test_entry_found_with_other_flags_keeps_them_and_any_title(tmp_path):
    (file := tmp_path / "known.toml").write_text('format = 2\ntarget = "torch"\n')
    occurrences = occurrences_in([played("fail", Rule.SHORT_EPOCH)])
    (bug,) = bugs_of(dict.fromkeys(occurrences), Baseline())
    bug = replace(bug, title='caf\udce9 \x1b """\n')
    update(file, Baseline.load(file), [bug], [], target="torch", flags=[FAST])
    (entry,) = Baseline.load(file).entries
    assert (entry.flags, entry.title) == ((FAST,), r'caf\udce9 \x1b """\n')


@pytest.mark.slow
def test_entry_stays_until_its_own_target_passes_with_its_own_option(cli, tmp_path):
    (tmp_path / "mine.py").write_text(LOADER)
    updating = ["-k", ONE, "--baseline=known.toml", "--update-baseline"]
    assert cli("check", "mine.py:load", "--option=fast=True,False", *updating).status == 0
    file = tmp_path / "known.toml"
    file.write_text(typed := file.read_text().replace("not yet explained", "ours") + "# tracker\n")

    assert cli("check", *updating).status == 2
    assert cli("fuzz", "mine.py:other", *updating[2:]).status == 2
    slow = cli("check", "mine:load", "--option=fast=False", *updating)
    assert (slow.status, file.read_text()) == (0, typed)
    assert "kept wrong-data-" in slow.out

    (tmp_path / "mine.py").write_text(LOADER.replace("not fast", "True"))
    fixed = cli("check", "mine.py:load", "--option=fast=True", *updating)
    assert f"as in {ONE}: Samples are silently missing" in fixed.out
    assert Baseline.load(file).entries == []


def test_baseline_that_names_no_target_is_not_emptied_by_an_unlike_one(cli, tmp_path):
    (tmp_path / "mine.py").write_text(LOADER)
    text = f'format = 2\nfeatures = ["map", "num_workers"]\n{ENTRY.replace("a/one", ONE)}'
    (file := tmp_path / "known.toml").write_text(text)
    updating = ["-k", ONE, "--baseline=known.toml", "--update-baseline", "--json=report.json"]
    done = cli("check", "mine.py:load", *updating)
    assert (done.status, file.read_text()) == (2, text)
    assert 'add the line: target = "mine.py:load"' in done.err
    assert [result["verdict"] for result in done.report["results"]] == ["pass"]
