"""A baseline records what the loader does, and a later difference is a bug."""

import difflib
import subprocess
import sys
from pathlib import Path

import pytest

from loaderguard.core.errors import UsageError
from loaderguard.files.baseline import Baseline
from loaderguard.files.baseline_update import update
from loaderguard.files.record import Record, Seen

STORED = Path(__file__).parent / "stored"
LOADER = """\
import queue, random, threading


class Loader:
    def __init__(self, dataset, batch_size, shuffle=False):
        self.dataset, self.size, self.shuffle = dataset, batch_size, shuffle
        self.generator = random.Random(1)

    def __iter__(self):
        batches, order = queue.Queue(2), list(range(len(self.dataset)))
        if self.shuffle:
            self.generator.shuffle(order)
        threading.Thread(target=self.fill, args=(batches, order), daemon=True).start()
        yield from iter(batches.get, None)

    def fill(self, batches, order):
        for start in range(0, len(order), self.size):
            batches.put([self.dataset[i] for i in order[start : start + self.size]])
        batches.put(None)
"""
SCENARIOS = """\
from loaderguard.regression import EPOCH, Regression
from loaderguard.scenario import Dataset, Options, Scenario

SHUFFLED = Options(batch_size=2, shuffle=True)
regression = Regression("own", "delivery", "Own", "", [
    Scenario("long", [*EPOCH], SHUFFLED, Dataset(14)),
    Scenario("short", [*EPOCH], SHUFFLED, Dataset(12)),
])
"""
OWN = "--regressions=test_own.py", "-k", "own/long or own/short"


@pytest.fixture
def edit(tmp_path):
    (tmp_path / "test_own.py").write_text(SCENARIOS)

    def write(old="", new=""):
        (tmp_path / "mine.py").write_text(LOADER.replace(old, new))

    write()
    return write


@pytest.fixture
def check(cli):
    def run(*flags):
        return cli("check", "mine.py:Loader", "--baseline=known.toml", "--json=report.json", *flags)

    return run


@pytest.mark.slow
def test_edit_that_breaks_no_law_is_one_bug_until_it_is_accepted(check, edit, cli, tmp_path):
    def status_of_the_script():
        return subprocess.run([sys.executable, bug["script"]], cwd=tmp_path).returncode

    assert check(*OWN, "--update-baseline").status == 0
    (tmp_path / "report.json").rename(tmp_path / "old.json")
    edit("Random(1)", "Random(2)")
    (bug,) = (done := check(*OWN, "--out=out")).report["bugs"]
    assert (done.status, bug["kind"], bug["scenarios"][0]) == (1, "changed", "own/short")
    assert (bug["script_shows"], status_of_the_script()) == (True, 1)
    words = "In own/short it was [7 11] [0 8] [5 6] [3 10] [4 1] [9 2], and is ["
    assert words in bug["finding"]["message"]

    compared = cli("compare", "old.json", "report.json")
    assert (compared.status, words in " ".join(compared.out.split())) == (1, True)
    accepted = check(*OWN, "--update-baseline")
    assert (accepted.status, "accepted: Other samples" in accepted.out) == (0, True)


@pytest.mark.thorough
def test_order_that_differs_from_run_to_run_is_not_recorded(check, edit, tmp_path):
    edit("random.Random(1)", "random.Random(hash('salted'))")
    assert check(*OWN, "--update-baseline").status == 0
    assert set(Baseline.load(tmp_path / "known.toml").record.facts) == {"types", "calls"}


def test_longer_queue_fails_a_stored_record(check, edit, tmp_path):
    """This fails too if a case's key changes, which would blind the records that users have."""
    (tmp_path / "known.toml").write_text((STORED / "baseline-format-3.toml").read_text())
    edit("Queue(2)", "Queue(500)")
    done = check("-k", "task_for_every_batch/one-taken[no", "--shrink-seconds=0")
    (bug,) = (bug for bug in done.report["bugs"] if bug["known"] is None)
    assert (done.status, bug["title"]) == (1, "The loader reads further ahead")
    assert "it was 3 batches ahead, and is 501" in bug["finding"]["message"]
    assert "python was 3.10.0 and is" in bug["remarks"][-1]


@pytest.mark.parametrize(("seed", "status"), [(2, 1), (1, 0)])
@pytest.mark.sampled(one_in=2)
def test_stored_record_holds_under_pytest(seed, status, edit, tmp_path):
    edit("Random(1)", f"Random({seed})")
    flags = ["--loader=mine.py:Loader", f"--loader-baseline={STORED}/baseline-format-3.toml"]
    command = [sys.executable, "-m", "pytest", "test_own.py", "-k", "short", *flags]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "Other samples come in each batch" in done.stdout) == (status, status)


def seen(key, **facts):
    return Seen(key, f"case-{key}", {name: [words] for name, words in facts.items()}, list(facts))


def recorded(*cases):
    return Record().updated(cases, {"python": "3.11", "cores": "2"}, whole=True)


@pytest.mark.parametrize(
    ("now", "differs"),
    [(["2"], False), (["6"], False), (["7"], True), (["7", "4"], False), ([], False)],
)
def test_only_clear_growth_in_every_run_breaks_a_limit(now, differs):
    assert recorded(seen("a", threads="4")).differs("threads", "a", now) is differs


def test_limits_grow_with_the_machines_cores():
    record, now = recorded(seen("a", threads="4")), [seen("a", threads="16")]
    assert record.differences_in(now, record.room_on({"cores": "2"}))
    assert not record.differences_in(now, record.room_on({"cores": "8"}))


def test_cases_and_aspects_that_only_one_side_has_are_no_change():
    record = recorded(seen("a", order="[0 1]", retired="x"), seen("b", order="[1 0]"))
    later = [seen("a", order="[0 1]", types="list", retired="y"), seen("c", order="[2]")]
    assert record.differences_in(later) == []


def test_partial_update_keeps_the_other_cases_and_a_limit_does_not_creep():
    record = recorded(seen("a", order="[0]", threads="4"), seen("b", order="[1]"))
    again = [seen("a", order="[2]", threads="5")]
    kept = {"order": {"a": "[2]", "b": "[1]"}, "threads": {"a": "4"}}
    assert record.updated(again, {}, whole=False).facts == kept
    assert record.updated(again, {}, whole=True).facts["order"] == {"a": "[2]"}


@pytest.mark.parametrize("old", ["baseline-format-1.toml", "baseline-format-2.toml"])
def test_older_baseline_gains_a_record_in_which_an_edit_is_one_line(old, tmp_path):
    def updated_with(types):
        cases = [seen(f"{n:03}", order=f"[{n}]", types=types) for n in range(200)]
        update(file, Baseline.load(file), [], [], None, record=recorded(*cases))
        return file.read_text().splitlines()

    file = tmp_path / "known.toml"
    file.write_text((STORED / old).read_text())
    before, after = updated_with("list"), updated_with("tuple")
    assert Baseline.load(file).entries == Baseline.load(STORED / old).entries
    assert [line for line in difflib.ndiff(before, after) if line[0] == "+"] == [
        '+     ["case-000", "tuple",'
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('threads = [["case", "many", "key"]]', "record.threads: must have numbers"),
        ('order = [["case"]]', "record"),
        ("versions = []", "record.versions: must be keys and values"),
    ],
)
def test_spoiled_record_is_refused_with_the_place(line, message, tmp_path):
    (tmp_path / "known.toml").write_text(f"format = 3\n[record]\n{line}\n")
    with pytest.raises(UsageError, match=message):
        Baseline.load(tmp_path / "known.toml")
