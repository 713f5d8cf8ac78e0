"""The kinds of dataset that are real files. No framework is needed to read them."""

import itertools
import threading

import pytest

from loaderguard.datasets import dataset_kinds
from loaderguard.findings import Rule, Verdict
from loaderguard.judge.capabilities import Capabilities
from loaderguard.judge.occurrences import occurrences_in
from loaderguard.property_tests.mixture import draw_from_all
from loaderguard.render.scripts import render_script
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import Finish, Iter
from loaderguard.triage.inspector import Inspector
from loaderguard.triage.script_check import run_script
from loaderguard.triage.script_writer import plans_for

READERS = [("Tars", "tar"), ("JsonLines", "jsonl")]


def epoch_of(length):
    return Scenario("epoch", [Iter(), Finish()], Options(batch_size=5), Dataset(length))


@pytest.mark.parametrize(("reader", "kind"), READERS)
def test_map_scenario_is_run_on_the_files(session_for, reader, kind):
    with session_for(f"shard_readers.py:{reader}") as session:
        results = [session.judge(epoch_of(length), "test") for length in (0, 1, 38, 401)]
    assert {(each.scenario.dataset.kind, each.verdict) for each in results} == {
        (kind, Verdict.PASS)
    }


@pytest.mark.parametrize(("reader", "kind"), READERS)
def test_lost_shard_is_found_and_its_script_shows_it(session_for, reader, kind):
    with session_for(f"shard_readers.py:{reader}ButTheLast") as session:
        result = session.judge(epoch_of(24), "test")
        assert [each.rule for each in result.findings] == [Rule.SHORT_EPOCH]
        plan = plans_for(occurrences_in([result])[0], [], session, Inspector())[0]
    script = render_script(plan)
    assert run_script(script, plan, threading.Event())[0] == 1
    fixed = script.replace("slice(-1)", "slice(None)")
    assert run_script(fixed, plan, threading.Event())[0] == 0


def test_fuzzer_draws_scenarios_on_the_files(session_for):
    with session_for("shard_readers.py:Tars") as session:
        drawn = list(itertools.islice(draw_from_all(session.capabilities, 1), 10))
        verdicts = {session.judge(each, "test").verdict for each in drawn}
    assert {each.dataset.kind for each in drawn} == {"tar"}
    assert verdicts - {"unsupported"} == {"pass"}


def test_what_shuffled_shards_should_drop_is_not_known():
    capabilities = Capabilities(supported={"tar": ["num_workers", "shuffle", "drop_last"]})

    def reason(**options):
        scenario = Scenario("drop", [], Options(drop_last=True, **options), Dataset(38, "tar"))
        return capabilities.why_unsupported(capabilities.fitted(scenario))

    assert reason(num_workers=2) is reason(num_workers=1, shuffle=True) is None
    assert "is not known" in reason(num_workers=2, shuffle=True)


def test_workers_take_the_shards_in_turn():
    shares = dataset_kinds()["tar"].worker_shares(Dataset(10, "tar"), Options(num_workers=2))
    assert shares == [[0, 1, 2, 3, 8, 9], [4, 5, 6, 7]]


def test_long_dataset_gets_larger_shards_and_not_more():
    shares = dataset_kinds()["tar"].worker_shares(Dataset(1200, "tar"), Options(num_workers=13))
    assert [len(each) for each in shares] == [100] * 12 + [0]
