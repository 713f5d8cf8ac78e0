"""`check` from end to end: how many bugs there are, what each needs, and its files."""

import json

import pytest

STOPS = "no-workers and (break-then-iterate or reset-after-partial-read or close-after)"


def check(cli, target, selection, *more):
    return cli("check", target, "-k", selection, "--jobs=1", "--json=report.json", *more)


@pytest.mark.slow
def test_one_hang_is_one_bug_with_its_files(cli, loaders, tmp_path):
    done = check(cli, f"{loaders}/faulty.py:JoinsWithoutDraining", STOPS, "--out=out")
    (bug,) = done.report["bugs"]
    failed = [each["id"] for each in done.report["results"] if each["verdict"] == "fail"]
    assert sorted(bug["scenarios"]) == sorted(failed)
    assert len(failed) > 1
    assert (bug["kind"], bug["place"], bug["inherited"]) == ("hang", "faulty.py:stop", False)
    assert bug["needs"][0] == "after an epoch was left unfinished"
    assert bug["report"].startswith("https://")
    assert "main process, thread running fill: " in done.out
    assert "0x" not in done.out
    assert done.out.count("thread.join()") == 1

    assert bug["script_shows"]
    script = tmp_path / bug["script"]
    assert sorted(each.suffix for each in script.parent.iterdir()) == [".json", ".md", ".py"]
    assert script.read_text() in script.with_suffix(".md").read_text()
    assert len(json.loads(script.with_suffix(".json").read_text())["steps"]) <= 4
    assert cli(*bug["again"].split()[1:]).status == 1
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["bugs"]


def test_two_bugs_are_two_and_each_has_its_own_needs(cli, loaders):
    selection = "no-workers and (remainder or worker-raises or first-sample-fails or slow-consumer)"
    done = check(cli, f"{loaders}/faulty.py:TwoBugs", selection, "-v")
    assert [(each["kind"], each["needs"], each["script"]) for each in done.report["bugs"]] == [
        ("wrong-data", ["with a short last batch"], None),
        ("wrong-error", ["when the dataset raises"], None),
    ]
    assert done.out.count("\n  loader:  ") == 4
    assert "2 bugs (2 high); 4 fail" in done.out


@pytest.mark.thorough
def test_baseline_and_compare_know_a_bug_in_scenarios_that_they_have_not_seen(
    cli, loaders, tmp_path
):
    target, baseline = f"{loaders}/faulty.py:JoinsWithoutDraining", "--baseline=known.toml"
    check(
        cli, target, "break-with-loader-kept[no", "--json=old.json", baseline, "--update-baseline"
    )
    assert (tmp_path / "known.toml").read_text().count("[[known]]") == 1
    done = check(cli, target, STOPS, baseline, "--out=out")
    assert (done.status, [bool(each["known"]) for each in done.report["bugs"]]) == (0, [True])
    assert len(list(tmp_path.glob("out/bugs/*.json"))) == 1

    check(cli, target, STOPS)
    compared = cli("compare", "old.json", "report.json")
    assert compared.status == 0
    assert compared.out.startswith("Not new, but in scenarios that the old report lacks (1)")


def test_script_that_does_not_show_its_bug_is_not_offered(cli, tmp_path):
    (tmp_path / "mine.py").write_text(
        "def load(dataset):\n"
        "    is_probe = type(dataset).__module__.startswith('loaderguard')\n"
        "    return (dataset[i] for i in range(len(dataset) - is_probe))\n"
    )
    done = check(cli, "mine.py:load", "remainder-of-one[no", "--out=out")
    (bug,) = done.report["bugs"]
    assert (bug["script"], list(tmp_path.glob("out/bugs/*.py"))) == (None, [])
    assert "It has no script" in done.out


def test_hang_shows_the_traceback_of_the_thread_that_died(cli, loaders):
    done = check(cli, f"{loaders}/faulty.py:DiesOfErrors", "first-sample-fails[no")
    (bug,) = done.report["bugs"]
    assert "in fill" in bug["finding"]["output"]
    assert "\n  printed " in done.out
    assert "\n  where " in done.out


def test_thread_that_dies_of_two_faults_is_one_bug(cli, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import threading\n"
        "def copied(sample):\n"
        "    try: return dict(sample)\n"
        "    except TypeError as error: raise ValueError('bad sample') from error\n"
        "def load(dataset):\n"
        "    def fill():\n"
        "        for i in range(len(dataset)):\n"
        "            ready.append(copied(dataset[i]))\n"
        "    ready, thread = [], threading.Thread(target=fill)\n"
        "    thread.start()\n"
        "    thread.join()\n"
        "    yield from ready\n"
    )
    done = check(cli, "mine.py:load", "first-sample-fails[no or sample-is-none[no")
    (bug,) = done.report["bugs"]
    assert len(bug["scenarios"]) == 2
    assert bug["title"].endswith("when a thread of the loader dies of an error")
    assert "in fill" in bug["finding"]["output"]
