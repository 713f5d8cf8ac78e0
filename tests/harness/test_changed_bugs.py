"""Baselines and `compare` tell a known bug from another of its kind in the same scenario."""

import json

import pytest

SCENARIO = "partial_read/worker-raises[no-workers]"
LOADER = """\
import os, threading
def load(dataset, batch_size):
    for start in range(0, len(dataset), batch_size):
        try:
            yield [dataset[i] for i in range(start, start + batch_size)]
        except Exception:
            break
    else:
        return
    {}
def fail(message, kind=RuntimeError): raise kind(message)
def wait(): threading.Event().wait()
def wait_elsewhere(): threading.Event().wait()
"""
LOSES_THE_MESSAGE = "fail(f'worker {os.getpid()} at {hex(id(dataset))} is down')"


@pytest.fixture
def check(cli, tmp_path):
    def run(ending, *more, blank_lines=0, **variables):
        (tmp_path / "fork.py").write_text("\n" * blank_lines + LOADER.format(ending))
        return cli("check", "fork.py:load", "--jobs=1", "-k", SCENARIO, *more, **variables)

    return run


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("before", "after"),
    [
        (LOSES_THE_MESSAGE, "return"),
        (LOSES_THE_MESSAGE, "fail('the queue was closed')"),
        ("wait()", "wait_elsewhere()"),
    ],
)
def test_another_bug_of_the_same_kind_fails_the_run(before, after, check, cli):
    check(before, "--json=old.json")
    assert check(before, "--baseline=known.toml", "--update-baseline").status == 0
    # A bug's identity may depend neither on line numbers nor on the interpreter's hash seed.
    assert check(before, "--baseline=known.toml", blank_lines=3, PYTHONHASHSEED=1).status == 0
    check(before, "--json=moved.json", blank_lines=5)
    assert cli("compare", "old.json", "moved.json").status == 0

    changed = check(after, "--baseline=known.toml", "--json=new.json")
    assert changed.status == 1
    assert "changed: the baseline has" in changed.out
    compared = cli("compare", "old.json", "new.json")
    assert compared.status == 1
    assert compared.out.startswith("Changed (1)")


def test_files_of_version_0_1_0_see_the_change_too(check, cli, tmp_path):
    (tmp_path / "known.toml").write_text(
        f'format = 1\n[[known]]\nscenario = "{SCENARIO}"\nkind = "wrong-error"\nreason = "why"\n'
        'step = "next"\nplace = "fork.py:fail RuntimeError"\n'
    )
    assert check(LOSES_THE_MESSAGE, "--baseline=known.toml").status == 0
    assert check("return", "--baseline=known.toml", "--json=new.json").status == 1

    report = check(LOSES_THE_MESSAGE, "--json=report.json").report
    report["results"][0]["findings"][0]["rule"] = None
    for key in ("details", "summary", "advice", "about"):
        del report["results"][0]["findings"][0][key]
    (tmp_path / "old.json").write_text(json.dumps(report))
    assert [cli("compare", "old.json", f"{each}.json").status for each in ("report", "new")] == [
        0,
        1,
    ]
