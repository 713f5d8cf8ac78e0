"""Asynchronous, endless, iterable-only and `reset()` loaders, with no glue."""

import subprocess
import sys

import pytest

from loaderguard.render.text import explain

ITERABLE, ENDLESS = {"dataset": "iterable"}, {"contract": ["endless=true"]}
BREAK = "structure_queue/break-then-iterate[no-workers]"
BREAK_WITH_WORKERS = "structure_queue/break-then-iterate[2-workers]"
REMAINDER = "remainder_dropped/remainder-of-one[no-workers]"
RAISES = "partial_read/worker-raises[no-workers]"
LEAK = "partial_read/abandoned-epochs-leave-nothing[no-workers]"
INTERRUPT = "ctrl_c/interrupt-a-waiting-next[no-workers]"
TEARDOWN = "chunk_buffer/teardown-after-partial-read[no-workers]"
PLAIN = [BREAK, REMAINDER, RAISES, LEAK, TEARDOWN]


@pytest.mark.parametrize(
    ("target", "flags", "played"),
    [
        ("asynchronous.py:in_a_generator", {}, PLAIN),
        ("asynchronous.py:Prefetches", {}, [*PLAIN, INTERRUPT]),
        ("shapes.py:stream", ITERABLE, PLAIN),
        ("shapes.py:stream_on_the_reference", ITERABLE, [BREAK, BREAK_WITH_WORKERS]),
        ("shapes.py:DealsOutAStream", ITERABLE, [BREAK_WITH_WORKERS]),
        ("shapes.py:endless", ENDLESS, PLAIN),
        ("shapes.py:Resets", {}, PLAIN),
        ("sound.py:ThreadAndQueue", {}, [INTERRUPT]),
    ],
)
def test_sound_shape_passes(target, flags, played, session_for, scenarios):
    with session_for(target, **flags) as session:
        results = [session.judge(scenarios[each], "test") for each in played]
    assert [explain(each) for each in results if each.verdict != "pass"] == []


@pytest.mark.sampled(one_in=6)
@pytest.mark.parametrize(
    ("target", "flags", "scenario", "kind"),
    [
        ("asynchronous.py:AwaitsItsProducer", {}, "close", "hang"),
        ("asynchronous.py:LeavesItsTask", {}, LEAK, "leak"),
        ("asynchronous.py:CountsBeforeItWaits", {}, INTERRUPT, "wrong-data"),
        ("shapes.py:LosesItsPlaceOnCtrlC", {}, INTERRUPT, "wrong-data"),
        ("shapes.py:stream_drops_the_rest", ITERABLE, REMAINDER, "wrong-data"),
        ("shapes.py:EachWorkerSendsTheStream", ITERABLE, BREAK_WITH_WORKERS, "wrong-data"),
        ("shapes.py:endless_skips_the_first", ENDLESS, REMAINDER, "wrong-data"),
        ("shapes.py:stream", {**ITERABLE, **ENDLESS}, REMAINDER, "wrong-data"),
        ("shapes.py:ResetKeepsTheRest", {}, BREAK, "wrong-data"),
    ],
)
@pytest.mark.slow
def test_faulty_shape_fails_and_so_does_its_script(
    target, flags, scenario, kind, cli, loaders, scenarios, tmp_path
):
    if scenario == "close":
        scenario = next(e for e in scenarios if "/close" in e and e.endswith("[no-workers]"))
    typed = [f"--{name}={''.join(value)}" for name, value in flags.items()]
    selection = ["-k", " and ".join(scenario.split("/")), "--out", "out", "--json", "report.json"]
    done = cli("check", loaders / target, *typed, *selection)
    (bug,) = done.report["bugs"]
    assert bug["kind"] == kind, done.out
    script = subprocess.run([sys.executable, tmp_path / bug["script"]], capture_output=True)
    assert script.returncode == 1, script.stderr


def test_hang_in_a_task_is_placed_at_its_await(judge, scenarios):
    closes = next(e for e in scenarios if "/close" in e and e.endswith("[no-workers]"))
    finding = judge("asynchronous.py:AwaitsItsProducer", closes).findings[0]
    assert finding.place == "asynchronous.py:stop"
    assert "fill" in {stack.place.function for stack in finding.stacks if stack.place}


def test_endless_loader_without_the_flag_is_told_of_it(cli, loaders):
    done = cli("check", f"{loaders}/shapes.py:endless", "-k", "remainder-of-one")
    assert "--contract endless=true" in done.out


def test_iterable_loader_without_the_flag_is_told_of_it(cli, loaders, tmp_path):
    (tmp_path / "mine.py").write_text("def load(dataset):\n    return [[*dataset.__iter__()]]\n")
    done = cli("check", "mine.py:load")
    assert done.status == 2
    assert "--dataset iterable" in done.err
