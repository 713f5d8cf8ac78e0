"""Compares this checkout with an earlier commit on one target: the time taken, and the verdicts."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import table

RELEASED = "cbd391b"
ROOT = Path(__file__).parents[1]


def install(commit, folder):
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "-q", f"git+file://{ROOT}@{commit}"], check=True)
    return folder / "bin/python"


def run(python, *arguments):
    """The seconds, the cells that describe the cost, and the report."""
    with tempfile.TemporaryDirectory() as folder:
        command = [python, "-m", "loaderguard", *arguments, "--json", "report.json"]
        started, used = time.monotonic(), cpu_seconds()
        subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL)
        seconds = time.monotonic() - started
        cost = f"{seconds:.0f} s", f"{cpu_seconds() - used:.0f} s", f"{os.getloadavg()[0]:.1f}"
        return seconds, cost, json.loads(Path(folder, "report.json").read_text())


def cpu_seconds():
    times = os.times()
    return times.children_user + times.children_system


def outcomes(report):
    return {
        result["id"]: (
            result["verdict"].replace("known", "fail"),
            sorted({finding["kind"] for finding in result["findings"]}),
        )
        for result in report["results"]
    }


def check(earlier, target, chosen, variations):
    base, cost, report = run(earlier, "check", *target, "-k", chosen)
    expected = outcomes(report)
    yield "check, earlier", *cost, "1.0x", f"{len(expected)} scenarios"
    shared = " or ".join(expected)
    for options in variations:
        seconds, cost, report = run(sys.executable, "check", *target, "-k", shared, *options)
        found = outcomes(report)
        different = [name for name in expected if found.get(name) != expected[name]]
        for name in different:
            print(name, *options, expected[name], found.get(name), file=sys.stderr)
        verdicts = f"{len(different)} verdicts differ"
        name = " ".join(["check", *options[:1]])
        yield name, *cost, f"{base / seconds:.1f}x", verdicts


def waits(python, target, baseline):
    """The seconds to the first bug in full, to the end with scripts, and against the baseline."""
    command = [python, "-m", "loaderguard", "check", *target]
    with tempfile.TemporaryDirectory() as folder:
        started = time.monotonic()
        with subprocess.Popen([*command, "--out=."], cwd=folder, stdout=subprocess.PIPE) as check:
            steps = [time.monotonic() for line in check.stdout if line.startswith(b"  steps ")]
        ended = time.monotonic()
        subprocess.run([*command, "--baseline", baseline], cwd=folder, stdout=subprocess.DEVNULL)
    return steps[0] - started, ended - started, time.monotonic() - ended


def compare_waits(earlier, target, baselines):
    before, now = map(waits, (earlier, sys.executable), (target, target), baselines)
    names = "The first bug in full", "The whole run, with scripts", "A run against its baseline"
    rows = zip(names, before, now, strict=True)
    table(
        ["", "Earlier", "Now", "Ratio"],
        ((name, f"{old:.0f} s", f"{new:.0f} s", f"{new / old:.2f}") for name, old, new in rows),
    )


def fuzz(earlier, target, seconds, seed, variations):
    base, budget = None, [f"--seconds={seconds}", f"--seed={seed}"]
    for python, options in [
        (earlier, []),
        *((sys.executable, variation) for variation in variations),
    ]:
        _, cost, report = run(python, "fuzz", *target, *budget, *options)
        name = "fuzz, earlier" if base is None else " ".join(["fuzz", *options[:1]])
        fuzzed = report["scenarios"]
        base = base or fuzzed
        outcome = f"{fuzzed} scenarios, {len(report['results'])} failures"
        yield name, *cost, f"{fuzzed / base:.1f}x", outcome


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", help="a name, a module or an absolute path")
    parser.add_argument("--like")
    parser.add_argument("--python", default=sys.executable, help="that has the target")
    parser.add_argument("-k", default="", help="only these scenarios")
    parser.add_argument("--commit", default=RELEASED)
    parser.add_argument("--earlier", metavar="EXE", help="an interpreter that has it installed")
    parser.add_argument("--wall-clock", action="store_true", help="also run with that option")
    parser.add_argument("--baseline", type=os.path.abspath, help="also run with this baseline")
    parser.add_argument("--fuzz", metavar="S", type=float, help="fuzz for this long instead")
    parser.add_argument(
        "--waits",
        nargs=2,
        type=os.path.abspath,
        metavar=("EARLIER_BASELINE", "BASELINE"),
        help="time each version's own default check instead",
    )
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    target = [arguments.target, "--python", os.path.abspath(arguments.python)]
    target += ["--like", arguments.like] if arguments.like else []
    known = ["--baseline", arguments.baseline] if arguments.baseline else []
    variations = [
        [],
        *([known] if known else []),
        *([["--wall-clock", *known]] if arguments.wall_clock else []),
    ]
    with tempfile.TemporaryDirectory() as folder:
        earlier = os.path.abspath(arguments.earlier or install(arguments.commit, Path(folder)))
        if arguments.waits:
            compare_waits(earlier, target, arguments.waits)
            return
        if arguments.fuzz:
            rows = list(fuzz(earlier, target, arguments.fuzz, arguments.seed, variations))
        else:
            rows = list(check(earlier, target, arguments.k, variations))
    table(["Run", "Time", "CPU", "Load", "Ratio", "Outcome"], rows)


if __name__ == "__main__":
    main()
