"""JUnit, Markdown and HTML, from real runs."""

import json
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

ALL = ["--json=report.json", "--junit=junit.xml", "--markdown=pr.md", "--html=page.html"]
STORED = Path(__file__).parent / "stored/report-format-1.json"
NASTY = "</pre><script>alert(1)</script> ]]> ``` <img src=x> \x1b[2J \x00 \uffff {{ 1/0 }}"


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.mark.thorough
def test_hang_is_a_timeline_with_a_lane_for_each_worker(cli, loaders, tmp_path):
    selection = "exit-with-pipes-full or finish-then-exit or shards-slow-worker"
    target = f"{loaders}/faulty.py:IgnoresTerminate"
    done = cli("check", target, "-k", selection, "--jobs=1", "--out=out", *ALL)
    assert done.status == 1, done.err

    (marks,) = [each["timeline"] for each in done.report["results"] if each["findings"]]
    stuck = {mark["lane"] for mark in marks if mark["what"] == "stuck"}
    assert stuck == {"consumer", *(mark["lane"] for mark in marks if mark["what"] == "read")}
    assert len(stuck) == 3

    page = Page((tmp_path / "page.html").read_text())
    assert sum(tag == "rect" and each["class"] == "stuck" for tag, each in page.tags) == 2
    assert all(words in page.text for words in ("Exit hangs", "pipe.send(", "class Numbers:"))
    assert [tag for tag, each in page.tags if {"src", "href"} & set(each)] == ["a"]

    suite = ElementTree.parse(tmp_path / "junit.xml").find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "skipped")] == ["3", "1", "1"]
    assert suite.find("testcase/failure").get("type") == "hang"
    assert "<b>hang</b>: <code>Exit hangs" in (tmp_path / "pr.md").read_text()

    (saved,) = (tmp_path / "out/bugs").glob("*.json")
    assert saved.with_suffix(".py").exists()
    assert cli("replay", saved).status == 1


def test_targets_text_stays_text(cli, tmp_path):
    (tmp_path / "<b>.py").write_text(
        f"def load(dataset):\n    yield [dataset[0]]\n    raise ValueError({NASTY!r})\n"
    )
    assert (
        cli("check", "<b>.py:load", "-k", "finish-then-exit", "--jobs=1", "--out=out", *ALL).status
        == 1
    )
    files = [tmp_path / "pr.md", *tmp_path.glob("out/bugs/*.md"), tmp_path / "page.html"]
    assert len(files) == 3
    for file in files:
        page = Page(
            MarkdownIt().render(file.read_text()) if file.suffix == ".md" else file.read_text()
        )
        assert not {"script", "img"} & {tag for tag, _ in page.tags}
        assert "<b>.py" in page.text
        assert "</pre><script>alert(1)</script> ]]> ``` <img src=x> \\x1b[2J" in page.text
    assert "<img src=x> \\x1b" in ElementTree.parse(tmp_path / "junit.xml").find(".//failure").text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--json=newer.json"], "newer format 2"),
        (["--baseline=known.toml", "--junit=known.toml"], "would overwrite the file of --baseline"),
        (["--html=nowhere/page.html"], "no folder"),
        (["mine:load", "--html=mine.py"], "looks like a target"),
        (["--json=saved.json"], "which is not a report"),
    ],
)
def test_bad_destination_is_refused_before_the_run(arguments, message, cli, tmp_path):
    files = {"newer.json": '{"format": 2}', "known.toml": "format = 1", "mine.py": "load = list"}
    files["saved.json"] = '{"loaderguard": "scenario"}'
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    done = cli("check", *arguments)
    assert (done.status, done.out) == (2, "")
    assert message in done.err
    assert {name: (tmp_path / name).read_text() for name in files} == files


def test_malformed_report_is_refused_with_the_place(cli, tmp_path):
    results = '[\n{"id": "a", "verdict": "pass"},\n{"id": "b", "verdict": "fine"}]'
    (tmp_path / "a.json").write_text(
        f'{{"format": 1, "x": {{"results": []}},\n"results": {results}}}'
    )
    done = cli("compare", "a.json", "a.json")
    assert done.status == 2
    assert "a.json: result 2 (b): verdict: must be one of" in done.err


def test_stored_report_of_format_1_opens(cli, tmp_path):
    done = cli("compare", STORED, STORED)
    assert (done.status, done.out.strip()) == (0, "Unchanged: 1 passing, 1 failing")
    assert cli("report", STORED, *ALL[1:]).status == 0  # AllenNLP is not installed.
    assert (
        "allennlp: 1 bug (1 medium); 1 pass, 1 fail, 1 unsupported"
        in Page((tmp_path / "page.html").read_text()).text
    )
    assert ElementTree.parse(tmp_path / "junit.xml").find("testsuite").get("failures") == "1"
    assert "BUG 1, spin: " in cli("report", STORED).out
    assert "FAIL partial_read/" in cli("report", STORED, "-v").out


@pytest.mark.sampled(one_in=2)
@pytest.mark.parametrize(
    "command", [["check", "-k", "finish-then-exit"], ["fuzz", "--seconds=1", "--seed=1"]]
)
def test_saved_report_renders_as_the_run_did_with_the_target_gone(command, cli, tmp_path):
    (target := tmp_path / "mine.py").write_text("def load(dataset):\n    yield [dataset[1]]\n")
    assert cli(*command, "mine.py:load", "--jobs=1", *ALL).status == 1
    files = [tmp_path / each.partition("=")[2] for each in ALL[1:]]
    written = [file.read_text() for file in files]
    for file in (target, *files):
        file.unlink()
    assert cli("report", "report.json", *ALL[1:]).status == 0
    assert [file.read_text() for file in files] == written


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"verdict": "fail"}, "it failed, but has no finding"),
        ({"scenario": {"steps": [{"step": "fly"}]}}, "scenario.step 1 (fly): step: must be one of"),
        ({"findings": [{"kind": "hang"}]}, "finding 1: the key 'step' is missing"),
    ],
)
def test_damaged_report_is_not_rendered(change, message, cli, tmp_path):
    data = json.loads(STORED.read_text())
    data["results"][0].update(change)
    (tmp_path / "saved.json").write_text(json.dumps(data))
    done = cli("report", "saved.json", "--html=page.html")
    assert (done.status, (tmp_path / "page.html").exists()) == (2, False)
    assert "saved.json: result 1 (chunk_buffer/" in done.err
    assert message in done.err


def test_replay_does_not_overwrite_its_scenario(cli, tmp_path):
    text = '{"format": 1, "target": "reference", "steps": []}'
    (tmp_path / "saved.json").write_text(text)
    assert cli("replay", "saved.json", "--json=saved.json").status == 2
    assert (tmp_path / "saved.json").read_text() == text


def test_clean_campaign_has_a_test_case(cli, loaders, tmp_path):
    assert (
        cli(
            "fuzz", f"{loaders}/sound.py:generator", "--seconds=1", "--seed=1", "--jobs=1", *ALL
        ).status
        == 0
    )
    suite = ElementTree.parse(tmp_path / "junit.xml").find("testsuite")
    assert (suite.get("tests"), [list(each) for each in suite.iter("testcase")]) == ("1", [[]])


def test_report_does_not_overwrite_its_input(cli, tmp_path):
    (tmp_path / "saved.json").write_text(STORED.read_text())
    assert cli("report", "saved.json", "--html=./saved.json").status == 2
    assert (tmp_path / "saved.json").read_text() == STORED.read_text()
