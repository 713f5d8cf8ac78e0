"""The harness's own speed, as ratios within one run."""

import argparse
import itertools
import json
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

from common import LOADERS, SAMPLE, like_reference, table

from loaderguard import steps
from loaderguard.property_tests.mixture import draw_from_all
from loaderguard.regression import scenarios_by_id
from loaderguard.run.session import Session
from loaderguard.scenario import Options, Scenario
from loaderguard.targets import resolve


def check(target, *options):
    with tempfile.NamedTemporaryFile() as report:
        started = time.monotonic()
        command = [sys.executable, "-m", "loaderguard", "check", *target, "--json", report.name]
        subprocess.run([*command, *options], stdout=subprocess.DEVNULL)
        with open(report.name) as file:
            verdicts = {result["id"]: result["verdict"] for result in json.load(file)["results"]}
    return time.monotonic() - started, verdicts


def warm_against_fresh(target):
    selection = ["--jobs=1", "-k", " or ".join(SAMPLE)]
    (warm, verdicts), (fresh, others) = (
        check(target, *selection),
        check(target, *selection, "--fresh"),
    )
    same = "the same" if verdicts == others else "DIFFERENT"
    return (
        f"{target[0]}, five regressions, one job",
        f"warm {warm:.0f} s",
        f"fresh {fresh:.0f} s, {same} verdicts",
        f"{fresh / warm:.1f}x",
    )


def deadlock_against_deadline():
    proved = hang("JoinsWithoutDraining", times=10, rule="deadlock")
    waited = hang("PollsForEver", times=10, rule="deadline")
    return (
        "A hang, stacks included",
        f"deadlock, slowest of ten {proved:.2f} s",
        f"polling, slowest of ten {waited:.2f} s",
        f"{waited / proved:.1f}x",
    )


def hang(loader, times, rule):
    scenario = scenarios_by_id()["chunk_buffer/teardown-after-partial-read[no-workers]"]
    with Session(resolve(f"{LOADERS}/faulty.py:{loader}")) as session:
        results = [session.judge(scenario, "benchmark") for _ in range(times)]
    found = [result.findings[0] for result in results]
    assert all(
        (finding.kind, finding.rule) == ("hang", rule) and finding.stacks for finding in found
    )
    return max(result.seconds for result in results)


def fuzzed_against_fresh():
    rates = []
    for fresh in (False, True):
        with Session(resolve("reference"), fresh=fresh) as session:
            drawn = itertools.islice(draw_from_all(session.capabilities, 0), 100)
            started = time.monotonic()
            results = [session.judge(scenario, "benchmark") for scenario in drawn]
            rates.append(len(results) / (time.monotonic() - started))
    return (
        "Fuzzed scenarios, one job",
        f"warm {rates[0]:.1f} a second",
        f"fresh {rates[1]:.1f} a second",
        f"{rates[0] / rates[1]:.1f}x",
    )


def cost(runs, epochs):
    """Seconds, and the supervisor's peak MiB."""
    listed = [steps.Iter(), steps.Next(3), steps.Break()] * epochs
    scenario = Scenario("growth", listed, Options(num_workers=2, persistent_workers=True))
    with like_reference() as session:
        session.judge(scenario, "warm-up")
        seconds = sum(session.judge(scenario, "benchmark").seconds for _ in range(runs))
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def growth():
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        base, *others = pool.map(cost, (20, 200, 20), (20, 20, 200))
    for what, other in zip(("scenarios", "steps"), others, strict=True):
        for unit, a, b in zip(("s", "MiB"), base, other, strict=True):
            yield f"Ten times the {what}", f"{a:.1f} {unit}", f"{b:.1f} {unit}", f"{b / a:.1f}x"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", nargs="?", default="reference", help="for warm against fresh")
    parser.add_argument("--python", default=sys.executable)
    arguments = parser.parse_args()
    rows = [deadlock_against_deadline(), fuzzed_against_fresh(), *growth()]
    rows.append(warm_against_fresh([arguments.target, "--python", arguments.python]))
    table(["What", "One", "The other", "Ratio"], rows)


if __name__ == "__main__":
    main()
