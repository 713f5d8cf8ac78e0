"""Each row is a run that checked nothing, and the event that would have made it count."""

import pytest

from loaderguard.judge.provocation import not_provoked
from loaderguard.protocol.events import Held, PickleRefused, Raised, Read
from loaderguard.steps import Delay, Exit, Finish, Hold, Iter, Signal

IN_A_THREAD, IN_A_CHILD = Read(0, thread=9), Read(0).at(pid=2)
WORKERS = {"options": {"num_workers": 2}}
AT_3 = Held("sample-3-start", thread=9)


@pytest.mark.parametrize(
    ("items", "settings", "missing", "words"),
    [
        ([], {}, Iter(), "no steps"),
        ([Hold(3), Iter()], {}, AT_3, "no read reached"),
        ([Hold(3), Hold(5), Iter()], {}, AT_3, "no read reached"),
        ([Hold(3), Iter(), AT_3, Hold(5)], {}, Held("sample-5-start"), "no read reached"),
        ([Hold(3, stuck=True), Iter(), AT_3], {}, AT_3.at(pid=2), "no worker process was stuck"),
        ([Delay("mine.py", "fill", 7), Iter()], {}, Held("line-1"), "has the code moved?"),
        ([Iter(), Read(0)], WORKERS, IN_A_THREAD, "no worker ran"),
        (
            [Iter(), IN_A_THREAD],
            {"options": {"num_workers": 2, "multiprocessing_context": "spawn"}},
            IN_A_CHILD,
            "no worker process was started by spawn",
        ),
        ([Iter(), Read(0)], {"dataset": {"failing": (4,)}}, Read(4), "dataset.failing"),
        (
            [Iter(), IN_A_CHILD],
            {**WORKERS, "dataset": {"unpicklable": (0,)}},
            PickleRefused(0),
            "never met pickle",
        ),
    ],
)
def test_pass_needs_its_evidence(items, settings, missing, words, history):
    assert words in not_provoked(history(*items, **settings))
    assert not_provoked(history(*items, missing, **settings)) is None


def test_what_only_the_contract_allows_is_no_pass(history):
    handled = [Iter(), Signal("SIGINT", "group"), Finish()]
    assert not_provoked(history(*handled)) is None
    assert "survives_signals" in not_provoked(history(*handled, Raised("EOFError", "")))
    assert not_provoked(history(Exit("SIGINT"))) is None
    loud = "Traceback (most recent call last):\nKeyboardInterrupt\n"
    assert "quiet_on_interrupt" in not_provoked(history(Exit("SIGINT"), loud))
