"""Runs the stand-alone script of every new finding in a report. Do so before baselining one."""

import argparse
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from common import CORES

from loaderguard.findings import Result, Verdict
from loaderguard.run.guard import Guard
from loaderguard.run.script_trial import script_fails
from loaderguard.targets import resolve


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=Path)
    parser.add_argument("--python", help="the interpreter that the report was made with")
    parser.add_argument("--tries", type=int, default=1, help="for an intermittent finding")
    parser.add_argument("-k", default="", help="only scenarios with this in their id")
    arguments = parser.parse_args()
    report = json.loads(arguments.report.read_text())
    results = [Result.from_json(each) for each in report["results"] if arguments.k in each["id"]]
    new = [
        replace(each, findings=[finding])
        for each in results
        if each.verdict is Verdict.FAIL
        for finding in each.findings
    ]
    target = resolve(report["target"], report["like"], arguments.python)
    with Guard(target) as guard, ThreadPoolExecutor(2 * CORES) as pool:
        shown = list(
            pool.map(
                lambda each: any(script_fails(each, guard) for _ in range(arguments.tries)), new
            )
        )
    for result, is_shown in zip(new, shown, strict=True):
        if not is_shown:
            print(f"NOT shown: {result.id}: {result.findings[0].kind}")
    print(f"{sum(shown)} of {len(new)} findings shown by their scripts")
    sys.exit(not all(shown))


if __name__ == "__main__":
    main()
