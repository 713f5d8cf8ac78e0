"""The fuzzer's corpus, and where it preempts."""

import math
import shutil
from pathlib import Path

import pytest

from loaderguard.files.report import Report
from loaderguard.findings import Kind
from loaderguard.fuzzing.corpus import Corpus, reached_in
from loaderguard.fuzzing.search import Search
from loaderguard.run.supervisor import Mode
from loaderguard.scenario import Options, Scenario
from loaderguard.steps import Break, Delay, Fill, Finish, Iter, Next
from loaderguard.targets import resolve

STORED = Path(__file__).parent / "stored"
EPOCH = Scenario("epoch", [Iter(), Next(), Fill(), Finish()], Options(num_workers=2))
CYCLE = Scenario("cycle", [Iter(), Next(), Fill(), Break(cycle=True), Iter(), Next(), Fill()])


def test_corpus_keeps_only_what_reaches_something_new_and_remembers_that(tmp_path):
    first = Corpus(resolve("reference"), tmp_path)
    first.offer(EPOCH, {"a.py:1", "a.py:2"})
    first.offer(CYCLE, {"a.py:2"})
    second = Corpus(resolve("reference"), tmp_path)
    second.offer(CYCLE, {"a.py:1"})
    assert [each.steps for each in second.scenarios] == [EPOCH.steps]
    second.offer(CYCLE, {"a.py:3"})
    assert len(list(tmp_path.glob("*.json"))) == 2


def test_corpus_that_a_release_wrote_opens_whole(tmp_path):
    folder = shutil.copytree(STORED / "corpus", tmp_path / "corpus")
    corpus = Corpus(resolve("reference"), folder)
    corpus.offer(EPOCH, {"mine.py:2"})
    assert [scenario.steps[-1] for scenario in corpus.scenarios] == [Finish(1)]
    assert len(list(folder.glob("*.json"))) == 1


def test_campaign_report_that_a_release_wrote_keeps_the_counts_on_its_results():
    (result,) = Report.load(STORED / "report-of-fuzz.json").to_json()["results"]
    assert (result["reproduced"], result["tries"], result["script_fails"]) == (5, 5, True)


@pytest.mark.parametrize(("file", "message"), [("corpus", "--corpus"), ("corpus/a.json", "a.json")])
def test_corpus_that_cannot_be_read_is_refused(file, message, cli, tmp_path):
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).write_text("{")
    done = cli("fuzz", "--corpus", "corpus")
    assert (done.status, message in done.err) == (2, True)


def test_a_run_reports_the_lines_and_the_switches_of_threads_that_it_reached(session_for):
    with session_for("sound.py:ThreadAndQueue") as session:
        whole = session.run(CYCLE, "test", Mode.RECORD_LINES)[1]
        once = session.run(CYCLE, "test", Mode.RECORD_NEW_LINES)[1]
    assert reached_in(once)["interleavings"]
    assert len(reached_in(once)["lines"]) > 10
    assert len(once.events) < len(whole.events)


def test_search_runs_what_the_corpus_has_and_adds_to_it(session_for, tmp_path):
    messages = []
    with session_for("sound.py:generator") as session:
        Corpus(session.target, tmp_path).offer(CYCLE, {"a.py:1"})
        search = Search(
            session, 0, math.inf, messages.append, corpus=Corpus(session.target, tmp_path)
        )
        search.run([Scenario("new", [Iter(), Finish()])] * 12)
    assert any("break > iter" in message.covered.get("step_pairs", ()) for message in messages)
    assert len(list(tmp_path.glob("*.json"))) > 1


@pytest.mark.parametrize("collects", [False, True])
def test_collection_at_a_line_finds_a_finaliser_that_takes_a_held_lock(collects, judge, loaders):
    source = (loaders / "finalisers.py").read_text().splitlines()
    line = source.index("            IN_USE.add(id(self))") + 1
    delay = Delay("finalisers.py", "__init__", line, collects=collects)
    scenario = Scenario("test", [Iter(), Break(cycle=True), delay, Iter(), Finish()])
    result = judge("finalisers.py:Loader", scenario)
    assert [each.kind for each in result.findings] == [Kind.HANG] * collects
