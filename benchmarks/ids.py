"""Measures whether a bug keeps its id, whatever is selected and however loaded the machine is.

The first run has every scenario that `-k` selects. Each later one has a random part of those that
failed, another number of jobs and another time for shrinking, and every second one has busy loops
beside it. Two reports are taken for one bug if they share a symptom in a scenario.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from common import CORES, busy_processes


def bugs_in(*arguments):
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        check = ["loaderguard", "check", *arguments, "--no-baseline", f"--json={report}"]
        subprocess.run([sys.executable, "-m", *check], stdout=subprocess.DEVNULL)
        return json.loads(report.read_text())["bugs"]


def sightings(bug):
    return {(scenario, symptom) for scenario in bug["scenarios"] for symptom in bug["symptoms"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", default="not sweep", help="the scenarios of the first run")
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    arguments, target = parser.parse_known_args()
    rng = random.Random(arguments.seed)
    first = [bug for bug in bugs_in(*target, "-k", arguments.k) if bug["scenarios"]]
    ids = {bug["id"]: Counter([bug["id"]]) for bug in first}
    for run in range(1, arguments.runs):
        chosen = [rng.choice(bug["scenarios"]) for bug in first if rng.random() < 2 / 3]
        flags = [f"--jobs={rng.randint(1, 4)}", f"--shrink-seconds={rng.choice([0, 2, 10])}"]
        with busy_processes(CORES * (run % 2)):
            found = bugs_in(*target, "-k", " or ".join(chosen or first[0]["scenarios"]), *flags)
        for bug in found:
            for same in (one for one in first if sightings(one) & sightings(bug)):
                ids[same["id"]][bug["id"]] += 1
                if bug["id"] != same["id"]:
                    print(f"{same['id']} is {bug['id']} in {bug['scenarios']}", file=sys.stderr)
    for bug in first:
        print(dict(ids[bug["id"]]), bug["title"])
    steady = sum(len(seen) == 1 for seen in ids.values())
    print(f"{steady} of {len(ids)} bugs had one id in {arguments.runs} runs")


if __name__ == "__main__":
    main()
