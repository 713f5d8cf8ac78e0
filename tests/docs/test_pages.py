"""The manual's links lead somewhere, it names all that users type, and its pages are current."""

import dataclasses
import re
import runpy
import tomllib
from pathlib import Path

import pytest

from loaderguard import Contract
from loaderguard.files.bug import Bug
from loaderguard.findings import Kind
from loaderguard.scenario import Dataset, Options
from loaderguard.steps.base import STEP_TYPES
from loaderguard.sweeps import SWEEPS
from loaderguard.targets.built_in import built_in_targets

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
GENERATOR = runpy.run_path(str(ROOT / "docs/generate.py"))
REFERENCE = ROOT / "docs/reference"


def prose_of(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors_in(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def local_links_in(page):
    """Each link's file, and its anchor if it has one."""
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose_of(page)):
        path, _, anchor = link.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def names_in(text):
    code = " ".join(re.findall(r"`([^`\n]+)`", text))
    return set(re.findall(r"[\w-]+", code))


def fields_of(cls):
    return {field.name for field in dataclasses.fields(cls)}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    broken = [
        (file.name, anchor)
        for file, anchor in local_links_in(page)
        if not file.exists() or (anchor and anchor not in anchors_in(file))
    ]
    assert broken == []


def test_readme_links_every_page():
    linked = {file for file, _ in local_links_in(ROOT / "README.md")}
    assert set(ROOT.glob("docs/**/*.md")) - linked == set()


@pytest.mark.parametrize("name", GENERATOR["PAGES"])
def test_generated_page_is_current(name):
    assert (ROOT / name).read_text() == GENERATOR["PAGES"][name](), "run python docs/generate.py"


def test_readme_has_the_counts():
    assert GENERATOR["counts"]() in (ROOT / "README.md").read_text()


def test_regression_that_is_set_aside_names_a_release():
    with_a_release = {one.name for one in GENERATOR["catalogue"]() if one.shown_on}
    assert GENERATOR["THROUGH_ANOTHER_BUG"] - with_a_release == set()


def test_scoreboard_names_the_releases_that_are_pinned():
    files = [ROOT / "tox.ini", *ROOT.glob("tests/frameworks/requirements/*.txt")]
    pins = set(re.findall(r"==([\d.]+)", "".join(file.read_text() for file in files)))
    assert {release.split()[-1] for release in GENERATOR["RELEASES"].values()} - pins == set()
    without_one = {file.stem for file in GENERATOR["KNOWN"].glob("*.toml")} - {
        *GENERATOR["RELEASES"]
    }
    assert not any(built_in_targets()[name].requirement for name in without_one)


@pytest.mark.parametrize(
    ("page", "names"),
    [
        pytest.param("contract.md", fields_of(Contract), id="contract"),
        pytest.param("findings.md", set(Kind), id="kinds"),
        pytest.param(
            "findings.md",
            fields_of(Bug) - {"timeline", "reproduced", "tries", "occurrences"},
            id="bug",
        ),
        pytest.param("formats.md", fields_of(Dataset) | fields_of(Options), id="keys"),
        pytest.param("formats.md", set(STEP_TYPES) - {"inspect"}, id="steps"),
        pytest.param("sweeps.md", {sweep.name for sweep in SWEEPS}, id="sweeps"),
        pytest.param("targets.md", set(built_in_targets()), id="targets"),
    ],
)
def test_reference_has_every_name(page, names):
    assert names - names_in(prose_of(REFERENCE / page)) == set()


def test_reference_has_every_flag(cli):
    commands = re.findall(r"^    (\w+)  ", cli("--help").out, re.MULTILINE)
    usage = "".join(cli(command, "--help").out for command in commands)
    flags = set(re.findall(r"^  (?:-\w, )?(--[\w-]+)", usage, re.MULTILINE))
    documented = names_in(prose_of(REFERENCE / "commands.md") + prose_of(REFERENCE / "jobs.md"))
    assert {"check", "--fail-on"} <= {*commands, *flags}
    assert {*commands, *flags} - documented == {"--help"}


def test_example_of_settings_is_accepted(cli, tmp_path):
    text = re.search(r"```toml\n(.*?)```", (REFERENCE / "commands.md").read_text(), re.DOTALL)[1]
    settings = tomllib.loads(text)["tool"]["loaderguard"]
    (tmp_path / "pyproject.toml").write_text(text)
    (tmp_path / settings["baseline"]).write_text("format = 3\n")
    (tmp_path / settings["target"].partition(":")[0]).touch()
    done = cli("check", "-k", "no_such_scenario")
    assert (done.status, done.err) == (3, "")
