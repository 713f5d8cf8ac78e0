"""Prints docs/scoreboard.md, from the reports of `loaderguard check --json`."""

import argparse
import json
from pathlib import Path

from loaderguard.regression import catalogue
from loaderguard.targets.built_in import built_in_targets

INTRODUCTION = """\
# Scoreboard

Released loaders against [the catalogue](catalogue.md). A cell gives the kinds of finding, `ok` if
every scenario that could be checked passes, and nothing if none could. A regression that shares
another's scenarios shares their findings, whatever their cause. Each
finding has its reason in [`src/loaderguard/targets/known`](../src/loaderguard/targets/known).

```sh
tox -m frameworks && python docs/generators/scoreboard.py .tox/*/report.json > docs/scoreboard.md
```
"""


def cell(results):
    verdicts = {result["verdict"] for result in results} - {"unsupported"}
    kinds = sorted({finding["kind"] for result in results for finding in result["findings"]})
    if kinds:
        return ", ".join(f"**{kind}**" for kind in kinds)
    if "inconclusive" in verdicts:
        return "?"
    return "ok" if verdicts else ""


def heading(report):
    return f"{report['target']} {report['versions'][built_in_targets()[report['target']].module]}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", nargs="+", type=Path)
    reports = [json.loads(report.read_text()) for report in parser.parse_args().reports]
    reports.sort(key=heading)
    print(INTRODUCTION)
    rows = [["Python", *(report["versions"]["python"] for report in reports)]]
    for title, verdicts in (("Passed", ["pass"]), ("Failed", ["fail", "known"])):
        counts = (
            sum(one["verdict"] in verdicts for one in report["results"]) for report in reports
        )
        rows.append([f"Scenarios {title.lower()}", *counts])
    for regression in catalogue():
        own = (
            [one for one in report["results"] if one["id"] in regression.ids] for report in reports
        )
        rows.append([f"`{regression.name}`", *map(cell, own)])
    for row in (["", *map(heading, reports)], ["---"] * (len(reports) + 1), *rows):
        print(f"| {' | '.join(map(str, row))} |")


if __name__ == "__main__":
    main()
