import pytest

from loaderguard import Contract
from loaderguard.findings import Rule
from loaderguard.judge.checkers.clean_up import check_clean_up
from loaderguard.judge.history import WorkersAwaited
from loaderguard.judge.promises import missing_promise
from loaderguard.judge.provocation import not_provoked
from loaderguard.protocol.events import BlockEntered, BlockLeft, WorkerDied
from loaderguard.steps import AwaitWorkers, Break, DropLoader, Exit, Iter

ENTERED, LEFT = BlockEntered().at(pid=2), BlockLeft().at(pid=2)
STOP = [Break(), DropLoader(), AwaitWorkers(), WorkersAwaited()]
STREAM = {"kind": "iterable", "has_finally": "pass"}


@pytest.mark.parametrize(
    ("items", "fails"),
    [
        ([ENTERED, LEFT, *STOP], False),
        ([ENTERED, *STOP, Exit(), LEFT], False),
        ([ENTERED, WorkerDied(2), *STOP], False),
        ([ENTERED, *STOP], True),
        ([ENTERED, LEFT, ENTERED, *STOP], True),
        ([ENTERED, BlockLeft().at(pid=3), *STOP], True),
    ],
)
def test_each_worker_leaves_the_blocks_that_it_entered(items, fails, found):
    for dataset, rule in ((STREAM, Rule.NOT_UNWOUND), ({"has_finally": "read"}, Rule.READ_KILLED)):
        findings = found(check_clean_up, Iter(), *items, dataset=dataset)
        assert findings == ([(rule, 4)] if fails else [])


@pytest.mark.parametrize("before", [[BlockEntered()], [ENTERED, LEFT]])
def test_shutdown_that_meets_no_worker_in_a_block_is_neither_a_bug_nor_a_pass(before, history):
    run = history(Iter(), *before, *STOP, dataset=STREAM)
    assert list(check_clean_up(run)) == []
    assert "when the shutdown began" in not_provoked(run)


def test_shutdown_that_meets_a_worker_in_a_block_counts(history):
    assert not_provoked(history(Iter(), ENTERED, *STOP, LEFT, dataset=STREAM)) is None


@pytest.mark.parametrize(
    ("name", "too_little", "enough"),
    [("break-with-a-stream-open[2-workers]", 0, 0.1), ("break-during-a-read", 2, 2.5)],
)
def test_scenario_needs_more_grace_than_it_takes(name, too_little, enough, scenarios):
    scenario = scenarios[f"dataset_cut_short/{name}"]
    assert "grace" in missing_promise(scenario, Contract(grace=too_little))
    assert missing_promise(scenario, Contract(grace=enough)) is None
