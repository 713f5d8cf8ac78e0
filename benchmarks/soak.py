"""Does the harness raise a false alarm or miss a bug, in thousands of runs or when starved?

Correct loaders run the catalogue round and round, and then each broken one runs its own scenario.
"""

import argparse
import collections
import itertools
import os
import sys
import tempfile
import time

from common import CORES, LOADERS, busy_processes, like_reference, process_pool, table, variants

from loaderguard import linux
from loaderguard.findings import Verdict
from loaderguard.regression import scenarios_by_id
from loaderguard.render.text import explain
from loaderguard.run.session import Session
from loaderguard.targets import resolve

PLAIN = ["generator", "ThreadAndQueue", "PollingThread", "ThreadPool", "ForkedOnPipes"]
HONEST = ["FillsACache", "CompilesInAThread", "LogsWhatItHandles", "pads_its_rows"]
HONEST += ["FillsItsLastBatch", "times_out_on_a_socket", "waits_for_a_timer"]
SOUND = [
    "reference",
    *(f"{LOADERS}/sound.py:{name}" for name in PLAIN),
    *(f"{LOADERS}/honest.py:{name}" for name in HONEST),
]


def run_correct(target, runs, part, parts):
    verdicts = collections.Counter()
    with Session(resolve(target)) as session:
        for name, scenario in itertools.islice(
            itertools.cycle(scenarios_by_id().items()), part, None, parts
        ):
            if verdicts.total() >= runs:
                return verdicts
            result = session.judge(scenario, name)
            if result.verdict is not Verdict.UNSUPPORTED:
                verdicts[result.verdict] += 1
            if result.verdict in (Verdict.FAIL, Verdict.INCONCLUSIVE):
                print(target, name, result.reason, explain(result), sep="\n", file=sys.stderr)
    return verdicts


def run_variant(number, times):
    regression, variant = variants()[number]
    scenario, caught = regression.scenario(variant.scenario), 0
    with like_reference(variant.target) as session:
        for _ in range(times):
            result = session.judge(scenario, regression.name)
            found = [
                (finding.kind, type(scenario.program[finding.step])) for finding in result.findings
            ]
            if found and found[0][0] is variant.kind and issubclass(found[0][1], variant.step):
                caught += 1
            else:
                print(variant.target, result.verdict, explain(result), sep="\n", file=sys.stderr)
    return caught


def measure(runs, times, busy):
    started, parts, cases = time.monotonic(), 5, len(variants())
    share = -(-runs // (len(SOUND) * parts))
    with busy_processes(busy * CORES), process_pool() as pool:
        sound = [
            pool.submit(run_correct, target, share, part, parts)
            for target in SOUND
            for part in range(parts)
        ]
        caught = sum(pool.map(run_variant, range(cases), itertools.repeat(times)))
        verdicts = sum((future.result() for future in sound), collections.Counter())
    return {
        "Busy processes a core": busy,
        "Pass": verdicts[Verdict.PASS],
        "Fail": verdicts[Verdict.FAIL],
        "Inconclusive": verdicts[Verdict.INCONCLUSIVE],
        "Variants caught": caught,
        "Variants missed": cases * times - caught,
        "Seconds": round(time.monotonic() - started),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2500, help="of correct loaders, for each load")
    parser.add_argument("--times", type=int, default=1, help="for each variant and each load")
    parser.add_argument("--busy", type=int, nargs="+", default=[0, 3], help="processes a core")
    arguments = parser.parse_args()
    linux.become_subreaper()
    shared_memory = linux.shared_memory()
    with tempfile.TemporaryDirectory() as tempfile.tempdir:
        rows = [measure(arguments.runs, arguments.times, busy) for busy in arguments.busy]
        left = {
            "processes": linux.descendants(os.getpid()),
            "folders": os.listdir(tempfile.tempdir),
            "shared-memory files": sorted(linux.shared_memory() - shared_memory),
        }
    table(list(rows[0]), (row.values() for row in rows))
    print("Left behind:", left)
    sys.exit(any(left.values()) or any(row["Fail"] or row["Variants missed"] for row in rows))


if __name__ == "__main__":
    main()
