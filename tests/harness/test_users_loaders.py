"""Plain loaders with no adapter: sound ones pass, and each kind of fault gets its name."""

import subprocess

import pytest

from loaderguard.findings import Verdict
from loaderguard.protocol.events import Decoding
from loaderguard.regression import Family, catalogue
from loaderguard.render.text import explain
from loaderguard.run.session import Session
from loaderguard.run.supervisor import Mode
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import Break, Fill, Finish, Iter, Next, Pause
from loaderguard.targets import resolve

SOUND = ["generator", "ThreadAndQueue", "PollingThread", "ThreadPool", "ForkedOnPipes"]
TWO_EPOCHS = Scenario(
    "two", [Iter(), Next(), Fill(), Break(), Iter(), Finish()], dataset=Dataset(50)
)


@pytest.mark.sampled(one_in=12)
@pytest.mark.parametrize("family", Family)
@pytest.mark.parametrize("name", SOUND)
@pytest.mark.slow
def test_sound_loader_passes(name, family, session_for):
    played = [s for each in catalogue() if each.family is family for s in each.scenarios]
    with session_for(f"sound.py:{name}") as session:
        results = [session.judge(scenario, family) for scenario in played]
    assert [explain(result) for result in results if result.findings] == []
    verdicts = {result.verdict for result in results} - {Verdict.UNSUPPORTED}
    # None of the five saves its state or takes a rank.
    assert verdicts == (set() if family in (Family.RESUME, Family.SHARDING) else {Verdict.PASS})


@pytest.mark.thorough
@pytest.mark.parametrize("name", SOUND)
def test_sound_loader_passes_the_sweeps(name, cli, loaders):
    done = cli("check", f"{loaders}/sound.py:{name}", "-k", "sweep")
    assert done.status == 0, done.out


@pytest.mark.sampled(one_in=2)
@pytest.mark.parametrize(
    ("name", "scenario", "kind"),
    [
        ("JoinsWithoutDraining", "chunk_buffer/teardown-after-partial-read[no-workers]", "hang"),
        ("BusyWaits", "iterable_blocking/pause-with-window-full[no-workers]", "spin"),
        (
            "NeverStopsItsThread",
            "partial_read/abandoned-epochs-leave-nothing[no-workers]",
            "leak",
        ),
        (
            "NeverStopsItsThread",
            "static_mode_exit/drop-everything-then-exit[no-workers]",
            "exit-noise",
        ),
        ("RunsPastTheExit", "static_mode_exit/exit-with-iterator-kept[no-workers]", "exit-noise"),
        ("DiesOfErrors", "static_mode_exit/break-then-exit[no-workers]", "exit-noise"),
        ("DiesOfErrors", "partial_read/worker-raises[no-workers]", "hang"),
        ("SwallowsErrors", "partial_read/worker-raises[no-workers]", "wrong-error"),
        ("KeepsItsError", "cause_left_behind/used-again-afterwards[no-workers]", "wrong-error"),
        ("WaitsOutItsJoin", "partial_read/break-with-loader-kept[no-workers]", "stall"),
        ("SharesItsQueue", "structure_queue/break-then-iterate[no-workers]", "wrong-data"),
        ("ReadsWithoutLimit", "iterable_blocking/read-ahead-is-bounded[no-workers]", "overrun"),
        (
            "RefillsItsBatch",
            "structure_queue/old-batches-stay-as-they-were[no-workers]",
            "wrong-data",
        ),
        ("DropsShortBatch", "iterable_blocking/uneven-work[no-workers]", "wrong-data"),
        ("IgnoresTerminate", "partial_read/exit-with-pipes-full", "hang"),
        ("leaves_a_helper", "static_mode_exit/finish-then-exit", "orphan"),
        ("aborts_at_exit", "static_mode_exit/finish-then-exit", "crash"),
    ],
)
def test_fault_gets_its_kind(name, scenario, kind, judge):
    result = judge(f"faulty.py:{name}", scenario)
    assert [finding.kind for finding in result.findings] == [kind], explain(result)


def test_hang_leads_with_the_loaders_own_line_and_shows_every_thread(judge):
    result = judge("faulty.py:JoinsWithoutDraining", TWO_EPOCHS)
    consumer, producer = result.findings[0].stacks[:2]
    assert (consumer.place.function, consumer.place.source) == ("stop", "thread.join()")
    assert producer.place.source == "out.put(item)"
    assert ">  4. break, dropping the iterator   <-- hang" in explain(result)


def test_hang_shows_worker_processes_too(judge):
    result = judge("faulty.py:IgnoresTerminate", "partial_read/exit-with-pipes-full")
    workers = [stack for stack in result.findings[0].stacks if stack.thread.startswith("worker")]
    assert [stack.place.function for stack in workers] == ["work", "work"]


@pytest.mark.parametrize("fresh", [False, True])
def test_traceback_is_placed_in_the_loader_not_in_the_probe(fresh, loaders, scenarios):
    with Session(resolve(f"{loaders}/faulty.py:DiesOfErrors"), fresh=fresh) as session:
        result = session.judge(scenarios["static_mode_exit/break-then-exit[no-workers]"], "test")
    assert result.findings[0].place.startswith("sound.py:")


def test_spin_names_the_busy_thread(judge):
    result = judge("faulty.py:BusyWaits", "iterable_blocking/pause-with-window-full[no-workers]")
    busy = result.findings[0].stacks[0]
    assert busy.thread.endswith("(busy)")
    assert busy.place.function == "put"


@pytest.mark.parametrize("name", ["stacks_arrays", "own_batch_size", "SlowToBuild"])
@pytest.mark.slow
def test_unusual_loader_passes(name, judge):
    assert judge(f"sound.py:{name}", TWO_EPOCHS).verdict is Verdict.PASS


def test_error_from_a_worker_is_not_taken_for_a_refusal(judge):
    scenario = "structure_queue/break-then-iterate[2-workers]"
    result = judge("faulty.py:breaks_its_workers", scenario)
    assert [finding.kind for finding in result.findings] == ["wrong-error"]


def test_traceback_after_an_unfinished_line_is_seen(judge):
    result = judge("faulty.py:prints_a_bar_then_a_traceback", "static_mode_exit/finish-then-exit")
    assert [finding.kind for finding in result.findings] == ["exit-noise"]


def test_overrun_is_seen_in_a_dataset_that_reports_few_reads(judge):
    scenario = Scenario("long", [Iter(), Next(), Fill()], dataset=Dataset(30_000))
    assert [each.kind for each in judge("faulty.py:ReadsWithoutLimit", scenario).findings] == [
        "overrun"
    ]
    assert judge("sound.py:ThreadAndQueue", scenario).verdict is Verdict.PASS


def test_decoding_a_huge_batch_counts_as_progress(session_for):
    scenario = Scenario("huge", [Iter(), Next()], Options(5000), Dataset(5000))
    with session_for("sound.py:generator") as session:
        result, history = session.run(scenario, "test", Mode.FULL)
    assert result.verdict is Verdict.PASS
    assert len(list(history.all(Decoding))) == 10


def test_spawned_workers_starting_up_are_no_spin(judge):
    scenario = Scenario("spawn", [Iter(), Next(), Pause(), Finish()], Options(num_workers=2))
    result = judge("sound.py:SpawnedOnPipes", scenario)
    assert result.verdict is Verdict.PASS, explain(result)


@pytest.mark.parametrize(
    ("name", "scenario", "reason"),
    [
        ("generator", "structure_queue/break-then-iterate[2-workers]", "takes no num_workers"),
        (
            "ThreadPool",
            "structure_queue/break-then-iterate[no-workers]",
            "refuses num_workers=0",
        ),
        ("ThreadPool", "partial_read/worker-killed", "no worker process"),
        ("ThreadPool", "chunk_buffer/chunks-teardown-with-no-read", "no chunk dataset"),
        ("stacks_arrays", "saved_at_the_end/after-a-whole-epoch[no-workers]", "no state_dict()"),
        ("ThreadPool", "dead_worker/exits-with-status-0", "no worker process"),
        ("ThreadPool", "set_epoch_misses_workers/each-copy-has-the-number[2-workers]", "set_epoch"),
        ("ThreadPool", "starved_rank/one-sample-over", "takes no world_size"),
        ("stacks_arrays", "structure_queue/unpicklable-leaf", "text leaf"),
    ],
)
def test_what_cannot_be_expressed_is_unsupported_with_the_reason(name, scenario, reason, judge):
    result = judge(f"sound.py:{name}", scenario)
    assert result.verdict is Verdict.UNSUPPORTED
    assert reason in result.reason


def test_python_37_with_nothing_installed(judge, python37, tmp_path):
    subprocess.run([python37, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    python = str(tmp_path / "bare/bin/python")
    assert judge("sound.py:SpawnedOnPipes", TWO_EPOCHS, python=python).verdict is Verdict.PASS
    hang = judge("faulty.py:JoinsWithoutDraining", TWO_EPOCHS, python=python)
    assert hang.findings[0].place == "faulty.py:stop"
