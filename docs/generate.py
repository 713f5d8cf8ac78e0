"""Writes the catalogue, the rules, the scoreboard and the README's counts. It runs no loader."""

import itertools
import re
from collections import defaultdict
from pathlib import Path

from loaderguard.core.severity import Severity
from loaderguard.files.baseline import Baseline
from loaderguard.findings import Finding, Kind, Rule
from loaderguard.judge.severity import severity_of
from loaderguard.regression import catalogue
from loaderguard.render.rules import entries

ROOT = Path(__file__).parents[1]
KNOWN = ROOT / "src/loaderguard/targets/known"
MADE_BY = "Made by `python docs/generate.py`."

CATALOGUE = """\
# The catalogue

A *regression* is one bug, with the scenarios that provoke it and a deliberately broken loader that
fails them. Its module gives the mechanism, marks an inferred cause, and says why if no release
shows it.
Select a family with `loaderguard check -k FAMILY`, or under pytest with `-m FAMILY`.

{counts}

They have {scenarios} scenarios. The last column names the releases that fail one, and
`tox -e history` checks that. A release need not be of the reported project. It does not count as
showing the bug if that had to be put back by an edit ({put_back}), or if it fails only through
another bug ({another}, model-labelled).
"""
RULES = """\
# Rules

Each bug breaks one rule, which its report names. `loaderguard explain RULE` prints the entry.
The headings are the [kinds](reference/findings.md#kinds) of bug.
"""
SCOREBOARD = """\
# Scoreboard

The bugs that `loaderguard check` finds in released loaders, by
[severity](reference/findings.md#severity). A row is one cause. The causes are model-labelled, and
stand in full in [the baselines](../src/loaderguard/targets/known), which `tox -m frameworks`
checks. Loaders differ in what they can be checked for, so the counts are no ranking.
"""

# The release fails the regression's scenario, but its cause is not the one that the title names.
THROUGH_ANOTHER_BUG = {
    "ctrl_c",
    "order_drawn_early",
    "receiver_outlives_workers",
    "same_iterator_new_epoch",
    "saved_at_the_end",
    "shutdown_only_asks",
    "smallest_look_ahead",
}
# The release that each baseline is of. A baseline that is not here is of the standard library.
RELEASES = {
    "accelerate": "accelerate 1.16.0",
    "allennlp": "AllenNLP 0.9.0",
    "grain": "Grain 0.2.19",
    "huggingface": "datasets 5.2.0",
    "keras": "Keras 3.16.0",
    "libtorch-chunk": "libtorch 2.13.0",
    "paddle": "Paddle 3.3.1",
    "paddle262": "Paddle 2.6.2",
    "spdl": "SPDL 0.8.0",
    "tf-data": "TensorFlow 2.22.0",
    "torch": "PyTorch 2.13.0",
    "torch101": "PyTorch 1.0.1",
    "torch160": "PyTorch 1.6.0",
    "torch170": "PyTorch 1.7.0",
    "torchdata-nodes": "TorchData 0.11.0",
    "torchdata-stateful": "TorchData 0.11.0",
    "webdataset": "WebDataset 1.0.2",
}


def table(heading, rows):
    lines = [heading, ["---"] * len(heading), *rows]
    escaped = ([str(cell).replace("|", "\\|") for cell in line] for line in lines)
    return "".join(f"| {' | '.join(line)} |\n" for line in escaped)


def page(*parts):
    return "\n".join([*parts, f"{MADE_BY}\n"])


def is_shown(regression):
    as_released = any(not shown.put_back for shown in regression.shown_on)
    return as_released and regression.name not in THROUGH_ANOTHER_BUG


def counts():
    documented = sum(bool(regression.link) for regression in catalogue())
    return (
        f"Of the {len(catalogue())} regressions, {documented} are of publicly documented bugs, "
        f"and {sum(map(is_shown, catalogue()))} are shown on a real release."
    )


def report_of(regression):
    if not regression.link:
        return "none"
    *_, owner, repository, sort, number = regression.link.split("/")
    mark = "@" if sort == "commit" else "#"
    return f"[{owner}/{repository}{mark}{number}]({regression.link})"


def catalogue_row(regression):
    module = regression.variants[0].loader.__module__.split(".")[1:]
    releases = regression.evidence if regression.shown_on else "none"
    if regression.name in THROUGH_ANOTHER_BUG:
        releases += ", through another bug"
    name = f"[`{regression.name}`](../{'/'.join(module)}.py)"
    return name, regression.title, report_of(regression), releases


def catalogue_page():
    not_shown = [one for one in catalogue() if one.shown_on and not is_shown(one)]
    another = sum(regression.name in THROUGH_ANOTHER_BUG for regression in not_shown)
    introduction = CATALOGUE.format(
        counts=counts(),
        scenarios=sum(len(regression.scenarios) for regression in catalogue()),
        put_back=len(not_shown) - another,
        another=another,
    )
    sections = (
        f"## {family}\n\n{family.summary}\n\n"
        + table(["Regression", "The bug", "Report", "Release"], map(catalogue_row, members))
        for family, members in itertools.groupby(catalogue(), lambda regression: regression.family)
    )
    return page(introduction, *sections)


def rules_page():
    def section(kind):
        rows = ([f"`{rule}`", *entry] for rule, entry in entries().items() if rule.kind is kind)
        return f"## {kind}\n\n" + table(["Rule", "Meaning", "Example", "Usual fix"], rows)

    return page(RULES, *map(section, Kind))


def severity_of_entry(entry):
    """A baseline stores no rule, but the symptom is the rule's name wherever that matters."""
    named = (rule for rule in Rule if f"{entry.kind}: {rule}" in entry.symptoms)
    finding = Finding(entry.kind, 0, "", rule=next(named, None))
    return severity_of(finding, entry.conditions, entry.one_of)


def cause_of(entry):
    """The reason's first sentence. An inherited bug shares the row of the loader underneath."""
    reason = " ".join(entry.reason.split())
    cause, is_inherited = re.subn(r"^From \w+'s loader: ", "", reason.partition(". ")[0])
    cause = cause[0].upper() + cause[1:] if is_inherited else cause
    if re.search(r"NOT CONFIRMED|No script has|script (does|did) not", reason):
        cause += " (no script has shown it)"
    cause = re.sub(r"\b([\w-]+/[\w.-]+)#(\d+)", r"[\g<0>](https://github.com/\1/issues/\2)", cause)
    return re.sub(r"(?<!`)\b__\w+__\b", r"`\g<0>`", cause.removesuffix("."))


def scoreboard_page():
    causes, loaders = defaultdict(list), []
    for path in sorted(KNOWN.glob("*.toml"), key=lambda path: path.stem):
        known = Baseline.load(path).entries
        for entry in known:
            causes[cause_of(entry).lower()].append((path.stem, entry))
        severities = [severity_of_entry(entry) for entry in known]
        release = RELEASES.get(path.stem, "The standard library")
        loaders.append([f"`{path.stem}`", release, *map(severities.count, Severity)])

    rows = defaultdict(list)
    for found in causes.values():
        severities = {severity_of_entry(entry) for _, entry in found}
        kinds = ", ".join(sorted({entry.kind for _, entry in found}))
        names = ", ".join(dict.fromkeys(name for name, _ in found))
        worst = next(severity for severity in Severity if severity in severities)
        rows[worst].append([kinds, cause_of(found[-1][1]), names])
    sections = (
        f"## {severity.capitalize()}\n\n" + table(["Kind", "Bug", "In"], sorted(rows[severity]))
        for severity in Severity
    )
    return page(SCOREBOARD, table(["Loader", "Release", *Severity], loaders), *sections)


def readme():
    pattern = r"Of the \d+ regressions, .*? on a real release\."
    return re.sub(pattern, counts(), (ROOT / "README.md").read_text())


PAGES = {
    "README.md": readme,
    "docs/catalogue.md": catalogue_page,
    "docs/rules.md": rules_page,
    "docs/scoreboard.md": scoreboard_page,
}

if __name__ == "__main__":
    for name, make in PAGES.items():
        (ROOT / name).write_text(make())
