"""A teardown that is cut short still runs every finalizer of the run."""

import pytest

from loaderguard.run.order import priority
from loaderguard.run.session import Session
from loaderguard.run.supervisor import Mode
from loaderguard.scenario import Scenario
from loaderguard.steps import Exit, Finish, Iter
from loaderguard.targets import resolve

EPOCH = Scenario("epoch", [Iter(), Finish()])
EPOCH_AND_EXIT = Scenario("exit", [Iter(), Finish(), Exit()])


def kinds(session, scenario, mode=Mode.SHORT_EXIT):
    return [finding.kind for finding in session.judge(scenario, "test", mode).findings]


@pytest.mark.parametrize(
    "loader", ["FailsToFinalize", "InACycle", "InAGlobal", "generator_in_a_global"]
)
def test_late_finalizer_is_seen_in_any_scenario(session_for, loader):
    with session_for(f"exits.py:{loader}") as session:
        assert kinds(session, EPOCH) == kinds(session, EPOCH_AND_EXIT) == ["exit-noise"]


@pytest.mark.parametrize(("kept", "in_a_short_exit"), [("Handle", []), ("Stream", ["exit-noise"])])
def test_finalizer_of_a_librarys_handle_is_seen_in_whole_exits(
    tmp_path, monkeypatch, kept, in_a_short_exit
):
    (library := tmp_path / "site-packages").mkdir()
    (library / "library.py").write_text(
        "CACHE = []\n"
        "class Handle:\n    __del__ = lambda self: 1 / 0\n"
        "class Stream(Handle):\n    __iter__ = None\n"
    )
    (tmp_path / "mine.py").write_text(
        "import library\n"
        "def load(dataset):\n"
        f"    library.CACHE.append(library.{kept}())\n"
        "    return ([dataset[i]] for i in range(len(dataset)))\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(library))
    with Session(resolve(f"{tmp_path}/mine.py:load")) as session:
        assert kinds(session, EPOCH_AND_EXIT) == ["exit-noise"]
        # Another program's new shared-memory file makes an exit whole, so one may not be enough.
        assert min(kinds(session, EPOCH) for _ in range(8)) == in_a_short_exit


def test_finalizer_that_a_whole_exit_runs_in_silence_is_no_noise(session_for):
    with session_for("exits.py:InACycleThatOutlivesStderr") as session:
        assert kinds(session, EPOCH) == kinds(session, EPOCH_AND_EXIT) == []


def test_native_destructor_is_seen_in_whole_exits(session_for):
    with session_for("exits.py:aborts_in_a_native_destructor") as session:
        assert kinds(session, EPOCH_AND_EXIT) == kinds(session, EPOCH, Mode.FULL) == ["crash"]
        # Another program's new shared-memory file makes an exit whole, so one may not be enough.
        assert any(kinds(session, EPOCH) == [] for _ in range(50))
    with Session(session.target, session.capabilities, fresh=True) as fresh:
        assert kinds(fresh, EPOCH) == ["crash"]


@pytest.mark.parametrize(
    "costly",
    [
        "partial_read/abandoned-epochs-leave-nothing[2-workers]",
        "receiver_outlives_workers/break-with-spawned-workers-sending",
        "unpicklable_sample/in-mid-epoch",
    ],
)
def test_cheapest_scenarios_are_run_first_and_no_costly_one_last(scenarios, costly):
    cheap = scenarios["remainder_dropped/remainder-of-one[2-workers]"]
    assert priority(cheap) > priority(scenarios[costly]) > min(map(priority, scenarios.values()))
